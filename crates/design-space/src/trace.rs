//! A timeline in the Trace Event format, which Perfetto opens. It is written as the simulation goes.

use std::io::{Result, Write};

use millstream_cost_model::{Component, Event};
use millstream_image::Origin;
use millstream_isa::Instruction;
use serde::Serialize;
use serde_json::json;

/// A "complete event" of the format, with times in microseconds.
#[derive(Serialize)]
struct Slice<'a> {
    ph: &'static str,
    pid: usize,
    tid: usize,
    name: Option<&'a str>,
    cat: &'a str,
    ts: f64,
    dur: f64,
    args: Details,
}

#[derive(Serialize)]
struct Details {
    layer: Option<usize>,
    instruction: usize,
    cycle: u64,
    cycles: u64,
}

pub(crate) struct Trace<'a> {
    out: &'a mut dyn Write,
    clock_mhz: u64,
    /// Loads overlap, but a track's slices may not, so each starts no sooner than the last one ended.
    ends: [u64; Component::ALL.len()],
    /// Gathers a slice, to write it in one piece.
    line: Vec<u8>,
    /// The first failure, which ends the writing.
    written: Result<()>,
}

impl<'a> Trace<'a> {
    pub(crate) fn new(out: &'a mut dyn Write, clock_mhz: u64) -> Self {
        let process = json!({"ph": "M", "pid": 1, "name": "process_name", "args": {"name": format!("Millstream, simulated at {clock_mhz} MHz")}});
        let tracks = Component::ALL.iter().filter(|&&component| component != Component::Sequencer);
        let tracks = tracks.map(|component| json!({"ph": "M", "pid": 1, "tid": component.number() + 1, "name": "thread_name", "args": {"name": component.name()}}));
        let header: String = tracks.map(|track| format!(",\n{track}")).collect();
        let written = write!(out, "{{\"displayTimeUnit\":\"ns\",\"traceEvents\":[\n{process}{header}");
        Self { out, clock_mhz, ends: [0; Component::ALL.len()], line: Vec::new(), written }
    }

    pub(crate) fn add(&mut self, event: Event, instruction: &Instruction, origin: Option<&Origin>) {
        let component = event.component.number();
        let end = event.end;
        let start = event.start.max(std::mem::replace(&mut self.ends[component], end));
        if self.written.is_ok() && start < end {
            // Perfetto rounds starts and lengths to nanoseconds separately, which could make neighbours overlap.
            let [start_ns, end_ns] = [start, end].map(|cycle| 1000 * cycle / self.clock_mhz);
            let slice = Slice {
                ph: "X",
                pid: 1,
                tid: component + 1,
                name: origin.map(|origin| origin.label.as_str()),
                cat: instruction.op.mnemonic(),
                ts: start_ns as f64 / 1e3,
                dur: (end_ns - start_ns) as f64 / 1e3,
                args: Details {
                    layer: origin.and_then(|origin| origin.layer),
                    instruction: event.index,
                    cycle: start,
                    cycles: end - start,
                },
            };
            self.written = self.write(&slice);
        }
    }

    fn write(&mut self, slice: &Slice) -> Result<()> {
        self.line.clear();
        self.line.extend(b",\n");
        serde_json::to_writer(&mut self.line, slice)?;
        self.out.write_all(&self.line)
    }

    /// Gives the first failure, so that long work does not go on for a reader who has left.
    pub(crate) fn check(&mut self) -> Result<()> {
        std::mem::replace(&mut self.written, Ok(()))
    }

    pub(crate) fn finish(self) -> Result<()> {
        self.written.and_then(|()| writeln!(self.out, "\n]}}"))
    }
}
