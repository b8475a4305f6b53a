//! What a board's own counters say of the work that `profile` simulates.

use std::fmt;
use std::path::Path;
use std::sync::mpsc::{Sender, channel};

use millstream_design_space::Work;
use millstream_drivers::kv260::Board;
use millstream_image::Manifest;
use millstream_io::Progress;
use millstream_isa::{Arguments, Counters, Device, DeviceError, Entry, Unit};
use serde_json::{Value, json};

use crate::cli::flags::RunFlags;
use crate::cli::ids::{self, Ids};
use crate::{Device as DeviceKind, Error, Result};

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

pub struct Measured {
    kind: DeviceKind,
    calls: Vec<Counters>,
}

/// Runs the work on the board, after the tokens that lead up to it. They come from the file of ids, if there is one.
pub fn measure(run: &RunFlags, model: &Path, work: Work, file: Option<&Path>) -> Result<Measured> {
    let (before, positions) = match work {
        Work::Decode(position) => (position, work.positions()),
        Work::Prefill(..) => (0, work.positions()),
        Work::Round(_) => {
            return Err(Error::refusal(
                "a round of speculation is only simulated; drop --speculate or --device".to_owned(),
            ));
        }
    };
    let image = run.image(model, positions)?;
    let (sender, calls) = channel();
    let Manifest { machine, dram, .. } = image.manifest();
    let board = run.device.devices().start_board(machine, &image.dram(), dram.writable_bytes())?;
    let mut ids =
        file.map(Ids::read).transpose()?.map_or_else(|| ids::counted(&image, positions), |file| file.ids);
    ids.truncate(positions);
    let mut session = run.session_on(image, Box::new(Counted(board, sender)))?;
    let (leading, timed) = ids.split_at(before.min(ids.len()));
    let mut progress = Progress::new("Reaching the position", before as u64);
    for chunk in leading.chunks(session.chunk()) {
        session.skim(chunk)?;
        progress.advance(chunk.len() as u64);
    }
    calls.try_iter().for_each(drop);
    session.feed(timed)?;
    Ok(Measured { kind: run.device.devices().kind(), calls: calls.try_iter().collect() })
}

impl Measured {
    fn sum(&self, counter: impl Fn(&Counters) -> u64) -> u64 {
        self.calls.iter().map(counter).sum()
    }

    pub fn json(&self) -> Value {
        json!({"device": self.kind.name(), "cycles": self.sum(|call| call.cycles), "calls": self.calls})
    }
}

impl fmt::Display for Measured {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let cycles = self.sum(|call| call.cycles);
        write!(formatter, "Counted by the {}: {cycles} cycles", self.kind.name())?;
        let busy = Unit::ALL
            .map(|unit| (format!("{} busy", unit.name()), self.sum(|call| call.busy[unit as usize])));
        let others = [
            ("multiplying", self.sum(|call| call.multiplying)),
            ("read port", self.sum(|call| call.read_beats)),
            ("write port", self.sum(|call| call.write_beats)),
            ("stream buffer full", self.sum(|call| call.stream_full)),
        ];
        for (name, count) in busy.iter().map(|(name, count)| (name.as_str(), *count)).chain(others) {
            write!(
                formatter,
                "\n{name:<20}{count:>12}{:>7.1}%",
                100.0 * count as f64 / cycles.max(1) as f64
            )?;
        }
        Ok(())
    }
}
