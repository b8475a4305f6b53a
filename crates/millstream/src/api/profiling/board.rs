//! What a board's own counters say of the work that `profile` simulates.

use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;
use std::sync::Arc;
use std::sync::mpsc::{Sender, channel};

use millstream_design_space::Work;
use millstream_drivers::kv260::Board;
use millstream_image::{Manifest, ProgramInfo};
use millstream_io::table::text_table;
use millstream_io::{Progress, check_cancelled};
use millstream_isa::{Arguments, Counters, Device, DeviceError, Entry, Unit};
use serde::Serialize;

use crate::{Error, Options, Result, TokenIds};

/// The core's first counter of cycles has the instructions that no other is left for.
const UNASSIGNED: &str = "other";

/// What the core counted in one call.
struct Call {
    counters: Counters,
    operators: Vec<(String, u64)>,
}

/// Keeps the counters of each call.
struct Counted {
    board: Board,
    programs: Vec<ProgramInfo>,
    /// The program whose instructions the core has assigned to operators, and each counter's operator.
    assigned: Option<(Entry, Vec<String>)>,
    calls: Sender<Call>,
}

impl Counted {
    /// Gives each counter's operator.
    fn assign_operators(&mut self, entry: Entry) -> std::result::Result<Vec<String>, DeviceError> {
        if let Some((_, labels)) = self.assigned.as_ref().filter(|(assigned, _)| *assigned == entry) {
            return Ok(labels.clone());
        }
        let program = self.programs.iter().find(|program| program.entry == entry);
        let mut labels = vec![UNASSIGNED.to_owned()];
        let counter_of = |index: usize| {
            let label =
                program.and_then(|program| program.origin(index)).map_or(UNASSIGNED, |origin| &origin.label);
            let known = labels.iter().position(|known| known == label).unwrap_or_else(|| {
                labels.push(label.to_owned());
                labels.len() - 1
            });
            u8::try_from(known).unwrap_or(0)
        };
        let counters = Vec::from_iter((0..entry.instructions as usize).map(counter_of));
        self.board.assign_operators(0, &counters)?;
        self.assigned = Some((entry, labels.clone()));
        Ok(labels)
    }
}

impl Device for Counted {
    fn write(&mut self, address: u64, bytes: &[u8]) -> std::result::Result<(), DeviceError> {
        self.board.write(address, bytes)
    }

    fn read(&mut self, address: u64, bytes: &mut [u8]) -> std::result::Result<(), DeviceError> {
        self.board.read(address, bytes)
    }

    fn run(&mut self, entry: Entry, arguments: &Arguments) -> std::result::Result<(), DeviceError> {
        let labels = self.assign_operators(entry)?;
        self.board.run(entry, arguments)?;
        let operators = labels.into_iter().zip(self.board.operator_cycles()?).collect();
        // The receiver outlives every run.
        let _ = self.calls.send(Call { counters: self.board.counters()?, operators });
        Ok(())
    }
}

#[derive(Clone, Debug, Serialize)]
struct OperatorCycles {
    name: String,
    cycles: u64,
}

/// Those that took any cycles in these calls, the longest first.
fn by_operator(calls: &[Call]) -> Vec<OperatorCycles> {
    let mut sums = BTreeMap::<&str, u64>::new();
    for (name, cycles) in calls.iter().flat_map(|call| &call.operators).filter(|(_, cycles)| *cycles > 0) {
        *sums.entry(name).or_default() += cycles;
    }
    let mut operators = Vec::from_iter(
        sums.into_iter().map(|(name, cycles)| OperatorCycles { name: name.to_owned(), cycles }),
    );
    operators.sort_by_key(|operator| std::cmp::Reverse(operator.cycles));
    operators
}

#[derive(Clone, Debug, Serialize)]
pub(super) struct Measured {
    device: &'static str,
    cycles: u64,
    calls: Vec<Counters>,
    operators: Vec<OperatorCycles>,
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
    let Manifest { machine, dram, programs, .. } = image.manifest();
    let board = options.devices.start_board(machine, &image.dram(), dram.writable_bytes())?;
    let ids = ids.unwrap_or_else(|| TokenIds::counted(work.positions(), image.vocabulary()));
    let (sender, calls) = channel();
    let counted = Counted { board, programs: programs.clone(), assigned: None, calls: sender };
    let mut session = options.recipe.session_on(model, image, Box::new(counted), &options.devices);
    session.limit_chunk(chunk);

    let (leading, timed) = ids.split_at(work.first_position());
    let mut progress = Progress::new("Reaching the position", leading.len() as u64);
    for chunk in leading.chunks(session.chunk()) {
        check_cancelled()?;
        session.feed_without_logits(chunk)?;
        progress.advance(chunk.len() as u64);
    }
    calls.try_iter().for_each(drop);
    session.feed(timed)?;
    let calls = Vec::from_iter(calls.try_iter());
    Ok(Measured {
        device: options.devices.kind().name(),
        cycles: calls.iter().map(|call| call.counters.cycles).sum(),
        calls: calls.iter().map(|call| call.counters).collect(),
        operators: by_operator(&calls),
    })
}

impl Measured {
    fn row(&self, name: &str, counter: impl Fn(&Counters) -> u64) -> Vec<String> {
        self.share(name, self.calls.iter().map(counter).sum())
    }

    fn share(&self, name: &str, count: u64) -> Vec<String> {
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
        let operators = self.operators.iter().map(|operator| self.share(&operator.name, operator.cycles));
        let operators = text_table(operators.collect(), &[0]);
        write!(
            out,
            "Counted by the {}: {} cycles\n{table}\nBy operator:\n{operators}",
            self.device, self.cycles
        )
    }
}
