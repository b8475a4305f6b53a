//! The closed form of a vector instruction.

use millstream_isa::Machine;
use millstream_isa::machine::sizes::SIDE_RESULTS;

use crate::cost::{SideWork, Steps, Walk, by_pieces, column_bytes};

pub(crate) struct VectorOccupancy {
    /// From its first step until the unit can start another instruction, which takes a cycle.
    pub(crate) walk: f64,
    /// From the end of that cycle until it is complete.
    pub(crate) tail: f64,
    /// They are written one a cycle, after those of earlier instructions.
    pub(crate) results: f64,
    /// Cycles of all the scratchpad's ports.
    pub(crate) reads: f64,
    pub(crate) writes: f64,
}

impl VectorOccupancy {
    pub(super) fn of(machine: &Machine, steps: &Steps) -> Self {
        let latencies = &machine.core.latencies;
        let through_lanes = Steps::result_cycles(latencies) as f64;
        if steps.elements == 0 {
            return Self { walk: 1.0, tail: through_lanes, results: 1.0, reads: 0.0, writes: 0.0 };
        }
        let interleaving = steps.walk.interleaving();
        let (rows, passes) = (steps.rows as f64, steps.walk.passes() as f64);
        let row_steps = (steps.turns * interleaving.parts) as f64;
        let width = column_bytes(machine);
        let (first_columns, fresh) = (steps.column_reads(0, width), steps.mean_column_reads(width));
        let reads = row_steps * (rows * steps.streamed as f64 + steps.broadcast as f64)
            + first_columns as f64
            + (rows - 1.0) * fresh;
        let closing = steps.walk.closing_steps() as f64;
        let (results, writes) = match steps.walk {
            Walk::Reduce(_) => (rows * interleaving.parts as f64, rows),
            Walk::Map | Walk::Rank(_) | Walk::List => {
                (passes * rows * row_steps + closing, rows * row_steps + closing)
            }
        };
        let stepping = passes * stepping_cycles(machine, steps) + closing;
        let pause = steps.walk.closing_pause() as f64;
        let (walk, tail) = match steps.side {
            None => (stepping + pause, through_lanes),
            Some(side) => {
                let (walk, backlog) = beside_the_lanes(steps, side, stepping);
                let through_side = (SideWork::approach(latencies) + side.result_cycles(latencies)) as f64;
                // Only so many results are on their way at once, so by Little's law they take at least this long.
                let crowded = (results / SIDE_RESULTS as f64 - 1.0) * (through_side + pause + 1.0);
                (walk.max(crowded) + pause, backlog + through_side)
            }
        };
        Self {
            walk,
            tail,
            results,
            reads: passes * reads / machine.scratchpad_reads() as f64,
            writes: writes / machine.scratchpad_writes() as f64,
        }
    }

    /// How long the unit cannot start another.
    pub(crate) fn busy(&self) -> f64 {
        self.walk + 1.0
    }
}

/// One pass over all the rows, if nothing but its own reads and its adders hold a step back.
fn stepping_cycles(machine: &Machine, steps: &Steps) -> f64 {
    let interleaving = steps.walk.interleaving();
    let width = column_bytes(machine);
    let step = |reads: u64| reads.div_ceil(machine.scratchpad_reads()).max(1) as f64;
    let row = |reads: u64, columns: u64| {
        (steps.turns * interleaving.parts - 1) as f64 * step(reads) + step(reads + columns)
    };
    let fresh = steps.mean_column_reads(width);
    let [fewer, more] = [0, 1].map(|more| row(steps.step_reads(false), fresh as u64 + more));
    let later = fewer + fresh.fract() * (more - fewer);
    // A turn's first step makes its reads during the pause before it.
    let pause = |rows: u64, is_first: bool| {
        (interleaving.pause(rows) as f64 + 1.0 - step(steps.step_reads(is_first))).max(0.0)
    };
    let first_rows = steps.rows.min(interleaving.batch_rows);
    let pauses = pause(first_rows, true)
        + by_pieces(steps.rows - first_rows, interleaving.batch_rows, |rows| pause(rows, false));
    row(steps.step_reads(true), steps.column_reads(0, width))
        + (steps.rows - 1) as f64 * later
        + (steps.turns - 1) as f64 * pauses
}

/// The time that steps take if the side unit must keep up with them, and what that has left to do after the last.
fn beside_the_lanes(steps: &Steps, side: SideWork, stepping: f64) -> (f64, f64) {
    let row = steps.side_cycles() as f64;
    let rows = steps.rows as f64;
    match steps.walk {
        // Nothing comes before the first batch's last turn, and in that turn the rows come faster than the tree takes them.
        Walk::Reduce(interleaving) => {
            let last_rows = ((steps.rows - 1) % interleaving.batch_rows + 1) as f64;
            let row_turn = stepping.min(rows * steps.turns as f64 * interleaving.parts as f64)
                / (rows * steps.turns as f64);
            let first_turns = (steps.turns - 1) as f64 * interleaving.ring as f64;
            let end = (stepping + last_rows * (row - row_turn).max(0.0)).max(first_turns + rows * row);
            let walk = stepping.max((rows - last_rows) * row);
            (walk, end - walk)
        }
        Walk::Rank(_) => {
            let between = side.emptying_cycles() as f64 - 1.0;
            (stepping.max(rows * steps.walk.passes() as f64 * (row + between) - between), 0.0)
        }
        Walk::Map | Walk::List => (stepping.max(rows * row), 0.0),
    }
}
