//! A timeline in the Trace Event format, which Perfetto opens. It is written as the simulation goes.

use std::io::{Result, Write};

use millstream_cost_model::{Event, Lane};
use millstream_image::Origin;
use millstream_isa::Instruction;
use serde_json::json;

pub(crate) struct Trace<'a> {
    out: &'a mut dyn Write,
    clock_mhz: u64,
    /// Loads overlap, but a track's slices may not, so each starts no sooner than the last one ended.
    ends: [u64; Lane::ALL.len()],
    /// The first failure, which ends the writing.
    written: Result<()>,
}

impl<'a> Trace<'a> {
    pub(crate) fn new(out: &'a mut dyn Write, clock_mhz: u64) -> Self {
        let process = json!({"ph": "M", "pid": 1, "name": "process_name", "args": {"name": format!("Millstream, simulated at {clock_mhz} MHz")}});
        let tracks = Lane::ALL.iter().filter(|&&lane| lane != Lane::Sequencer);
        let tracks = tracks.map(|lane| json!({"ph": "M", "pid": 1, "tid": lane.number() + 1, "name": "thread_name", "args": {"name": lane.name()}}));
        let header: String = tracks.map(|track| format!(",\n{track}")).collect();
        let written = write!(out, "{{\"displayTimeUnit\":\"ns\",\"traceEvents\":[\n{process}{header}");
        Self { out, clock_mhz, ends: [0; Lane::ALL.len()], written }
    }

    pub(crate) fn add(&mut self, event: Event, instruction: &Instruction, origin: Option<&Origin>) {
        let (lane, end) = (event.lane.number(), event.end);
        let start = event.start.max(std::mem::replace(&mut self.ends[lane], end));
        if self.written.is_ok() && start < end {
            // Perfetto rounds starts and lengths to nanoseconds separately, which could make neighbours overlap.
            let [start_ns, end_ns] = [start, end].map(|cycle| 1000 * cycle / self.clock_mhz);
            let slice = json!({
                "ph": "X",
                "pid": 1,
                "tid": lane + 1,
                "name": origin.map(|origin| &origin.label),
                "cat": instruction.op.mnemonic(),
                "ts": start_ns as f64 / 1e3,
                "dur": (end_ns - start_ns) as f64 / 1e3,
                "args": {"layer": origin.and_then(|origin| origin.layer), "instruction": event.index, "cycle": start, "cycles": end - start},
            });
            self.written = write!(self.out, ",\n{slice}");
        }
    }

    pub(crate) fn finish(self) -> Result<()> {
        self.written.and_then(|()| writeln!(self.out, "\n]}}"))
    }
}
