//! The closed form of a vector instruction.

use millstream_isa::Machine;

use crate::cost::{Steps, Walk, port_bytes};

pub(crate) struct VectorOccupancy {
    /// From the first step to the last.
    pub(crate) walk: f64,
    /// All else.
    pub(crate) tail: f64,
    /// Cycles of all the scratchpad's ports.
    pub(crate) reads: f64,
    pub(crate) writes: f64,
}

impl VectorOccupancy {
    pub(super) fn of(machine: &Machine, steps: &Steps) -> Self {
        if steps.elements == 0 {
            return Self { walk: 0.0, tail: 1.0, reads: 0.0, writes: 0.0 };
        }
        let latencies = &machine.core.latencies;
        let ports = machine.scratchpad_reads();
        let width = port_bytes(machine);
        let rows = steps.rows as f64;
        let row_steps = steps.row_steps as f64;
        let step = |reads: u64, last: bool| {
            (reads.div_ceil(ports).max(1) - 1 + steps.cycles[usize::from(last)]) as f64
        };
        let pass = |reads: u64, columns: u64| {
            let cycles = (row_steps - 1.0) * step(reads, false) + step(reads, true);
            cycles + step(reads + columns, false) - step(reads, false)
        };
        let first_columns = steps.column_reads(0, width);
        let fresh = steps.mean_column_reads(width);
        let first = pass(steps.step_reads(true), first_columns);
        let [fewer, more] = [0, 1].map(|more| pass(steps.step_reads(false), fresh as u64 + more));
        let later = fewer + fresh.fract() * (more - fewer);
        let reads = row_steps * (rows * steps.streamed as f64 + steps.broadcast as f64)
            + first_columns as f64
            + (rows - 1.0) * fresh;
        let closing = steps.walk.closing_steps() as f64;
        let one_pass = first + (rows - 1.0) * later.max(steps.walk.row_interval(latencies) as f64) + closing;
        let (walk, passes, writes) = match steps.walk {
            Walk::Map | Walk::List => (one_pass, 1.0, rows * row_steps + closing),
            Walk::Reduce => (one_pass, 1.0, rows),
            Walk::Rank(marks) => {
                let passes = marks as f64 + 1.0;
                let between = steps.walk.pause(latencies, true) as f64;
                let row = passes * first + (marks * steps.walk.pause(latencies, false)) as f64 + between;
                (rows * row - between, passes, rows * row_steps)
            }
        };
        Self {
            walk,
            // The unit takes a cycle to start, and one to complete.
            tail: (steps.result_cycles(latencies) + 2) as f64,
            reads: passes * reads / ports as f64,
            writes: writes / machine.scratchpad_writes() as f64,
        }
    }
}
