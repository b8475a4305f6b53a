//! What a board's own counters say of the work that `profile` simulates.

use std::fmt;
use std::path::Path;
use std::sync::Arc;
use std::sync::mpsc::{Sender, channel};

use millstream_design_space::Work;
use millstream_drivers::kv260::Board;
use millstream_image::Manifest;
use millstream_io::table::text_table;
use millstream_io::{Progress, check_cancelled};
use millstream_isa::{Arguments, Counters, Device, DeviceError, Entry, Unit};
use serde::Serialize;

use crate::{Error, Options, Result, TokenIds};

/// Keeps the counters of each call.
struct Counted(Board, Sender<Counters>);

impl Device for Counted {
    fn write(&mut self, address: u64, bytes: &[u8]) -> std::result::Result<(), DeviceError> {
        self.0.write(address, bytes)
    }

    fn read(&mut self, address: u64, bytes: &mut [u8]) -> std::result::Result<(), DeviceError> {
        self.0.read(address, bytes)
    }

    fn run(&mut self, entry: Entry, arguments: &Arguments) -> std::result::Result<(), DeviceError> {
        self.0.run(entry, arguments)?;
        // The receiver outlives every run.
        let _ = self.1.send(self.0.counters()?);
        Ok(())
    }
}

#[derive(Clone, Debug, Serialize)]
pub(super) struct Measured {
    device: &'static str,
    cycles: u64,
    calls: Vec<Counters>,
}

/// Runs the work on the board, after the tokens that lead up to it. Without `ids`, they count up from 100.
pub(super) fn measure(
    model: &Path,
    work: Work,
    ids: Option<Vec<u32>>,
    options: &Options,
) -> Result<Measured> {
    let chunk = match work {
        Work::Decode(_) => usize::MAX,
        Work::Prefill { chunk, .. } => chunk,
        Work::Round(_) => {
            return Err(Error::refusal(
                "a round of speculation is only simulated; drop the `speculate` option or the `device` option",
            ));
        }
    };
    let image = Arc::new(options.recipe.image(model, work.positions(), &options.devices.threads)?);
    let Manifest { machine, dram, .. } = image.manifest();
    let board = options.devices.start_board(machine, &image.dram(), dram.writable_bytes())?;
    let ids = ids.unwrap_or_else(|| TokenIds::counted(work.positions(), image.vocabulary()));
    let (sender, counters) = channel();
    let mut session =
        options.recipe.session_on(model, image, Box::new(Counted(board, sender)), &options.devices);
    session.limit_chunk(chunk);

    let (leading, timed) = ids.split_at(work.first_position());
    let mut progress = Progress::new("Reaching the position", leading.len() as u64);
    for chunk in leading.chunks(session.chunk()) {
        check_cancelled()?;
        session.feed_without_logits(chunk)?;
        progress.advance(chunk.len() as u64);
    }
    counters.try_iter().for_each(drop);
    session.feed(timed)?;
    let calls: Vec<Counters> = counters.try_iter().collect();
    Ok(Measured {
        device: options.devices.kind().name(),
        cycles: calls.iter().map(|call| call.cycles).sum(),
        calls,
    })
}

impl Measured {
    fn row(&self, name: &str, counter: impl Fn(&Counters) -> u64) -> Vec<String> {
        let count: u64 = self.calls.iter().map(counter).sum();
        vec![
            name.to_owned(),
            count.to_string(),
            format!("{:.1}%", 100.0 * count as f64 / self.cycles.max(1) as f64),
        ]
    }
}

impl fmt::Display for Measured {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let busy =
            Unit::ALL.map(|unit| self.row(&format!("{} busy", unit.name()), |call| call.busy[unit as usize]));
        let others = [
            self.row("multiplying", |call| call.multiplying),
            self.row("read port", |call| call.read_beats),
            self.row("write port", |call| call.write_beats),
            self.row("stream buffer full", |call| call.stream_full),
        ];
        let table = text_table(busy.into_iter().chain(others).collect(), &[0]);
        write!(out, "Counted by the {}: {} cycles\n{table}", self.device, self.cycles)
    }
}
