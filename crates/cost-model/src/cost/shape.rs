//! How a vector instruction's rows and columns are laid on the lanes.

use millstream_isa::Machine;
use millstream_isa::machine::sizes::BROADCAST_COLS;
use millstream_isa::op::{ReduceFn, SpecialFn};
use millstream_isa::operand::{Rows, Term32, VectorSource};

use super::sizes::{LANES, LINE, count};
use super::steps::{Interleaving, SideWork, Steps, Walk};

/// What a slice's own halving tree takes of a row, where rows go side by side.
const SLICE_HALVING_CYCLES: u64 = 4;

/// The shape of a vector instruction.
#[derive(Clone, Copy)]
pub(super) struct Shape<'a> {
    machine: &'a Machine,
    rows: u64,
    cols: u64,
}

impl<'a> Shape<'a> {
    pub(super) fn new(machine: &'a Machine, rows: Term32, cols: Term32) -> Self {
        Self { machine, rows: count(rows), cols: count(cols) }
    }

    /// As many of the rows that would fit side by side as the machine puts there.
    fn abreast(self, fitting: u64) -> u64 {
        if self.machine.packs_rows() { fitting.min(self.rows).max(1) } else { 1 }
    }

    /// The rows and columns of a step. Rows narrower than the unit go side by side, in whole groups.
    fn packed(self) -> (u64, u64) {
        let lanes = self.machine.core.vector.lanes;
        (self.abreast(lanes / self.cols.max(1).next_multiple_of(LANES)), lanes)
    }

    /// Equal sources are read once.
    fn steps(self, walk: Walk, (rows, cols): (u64, u64), sources: &[VectorSource]) -> Steps {
        let mut steps = Steps {
            walk,
            rows: self.rows.div_ceil(rows),
            turns: self.cols.div_ceil(cols),
            side: None,
            streamed: 0,
            broadcast: 0,
            columns: [None; 3],
            elements: self.rows * self.cols,
        };
        for (place, source) in sources.iter().enumerate() {
            match *source {
                _ if sources[..place].contains(source) => {}
                VectorSource::Full(at) if at.stride == 0 && self.cols <= BROADCAST_COLS => {
                    steps.broadcast += 1
                }
                VectorSource::Full(_) => steps.streamed += 1,
                VectorSource::Column(_) if matches!(walk, Walk::Reduce(_)) => steps.streamed += 1,
                VectorSource::Column(at) => {
                    steps.columns[place] = Some((at.address.get(), rows * u64::from(at.stride)))
                }
                VectorSource::Constant(_) => {}
            }
        }
        steps
    }

    pub(super) fn map(self, sources: &[VectorSource]) -> Steps {
        self.steps(Walk::Map, self.packed(), sources)
    }

    pub(super) fn convert(self, source: Rows, widens: bool) -> Steps {
        let steps = self.map(&[VectorSource::Full(source)]);
        if widens { unbuffered(steps) } else { steps }
    }

    /// A row's partial results form one chain. It runs through all the slices, or if rows go side by side, each has its own.
    pub(super) fn reduce(self, sources: &[VectorSource], function: ReduceFn) -> Steps {
        let core = &self.machine.core;
        let adder = core.latencies.f32_add;
        let (slices, batch_rows, halving) = match self.machine.packs_rows() {
            true => (1, adder, SLICE_HALVING_CYCLES),
            false => (core.slices(), core.interleaved_rows(), core.halving_cycles()),
        };
        let interleaving = Interleaving {
            batch_rows,
            parts: core.group_steps(),
            ring: slices * adder,
            skew: (slices - 1) * adder,
        };
        let side = SideWork {
            way: (0, function as u8),
            cycles: [1, halving],
            latency: 1 + core.latencies.halving(),
        };
        let step = (self.abreast(core.vector.lanes / LANES), slices * LANES);
        Steps { side: Some(side), ..self.steps(Walk::Reduce(interleaving), step, sources) }
    }

    pub(super) fn special(self, source: VectorSource, function: SpecialFn) -> Steps {
        let latencies = &self.machine.core.latencies;
        let latency = match function {
            SpecialFn::Recip | SpecialFn::Rsqrt => latencies.inverse(),
            SpecialFn::Exp => latencies.exp(),
            SpecialFn::Log => latencies.log(),
            SpecialFn::Sigmoid => latencies.sigmoid(),
        };
        self.through_special_lanes(Walk::Map, source, (1, function as u8), latency)
    }

    pub(super) fn rank(self, source: Rows, marks: u64) -> Steps {
        let walk = Walk::Rank(marks.min(self.cols));
        self.through_special_lanes(walk, VectorSource::Full(source), (2, 0), self.machine.core.latencies.rank)
    }

    /// The unit of `topk` is as wide as the special-function lanes.
    fn through_special_lanes(self, walk: Walk, source: VectorSource, way: (u8, u8), latency: u64) -> Steps {
        let core = &self.machine.core;
        let (rows, cols) = if self.machine.packs_rows() { self.packed() } else { (1, core.side_cols()) };
        let lanes = core.vector.special_lanes;
        let cycles = [cols, self.cols.saturating_sub(1) % cols + 1]
            .map(|cols| (rows * cols.div_ceil(lanes.min(LANES))).div_ceil((lanes / LANES).max(1)));
        let side = Some(SideWork { way, cycles, latency: 1 + latency });
        Steps { side, ..unbuffered(self.steps(walk, (rows, cols), &[source])) }
    }

    /// One word of each row.
    pub(super) fn list(self, source: Rows) -> Steps {
        self.steps(Walk::List, (1, LANES), &[VectorSource::Column(source)])
    }

    /// Rows that do not start on lines move a word a step, or if rows go side by side, through a rotator of half the
    /// unit's width.
    pub(super) fn copy(self, dst: Rows, source: VectorSource) -> Steps {
        let aligned = |at: Rows| (at.address.get() | u64::from(at.stride)).is_multiple_of(LINE);
        if aligned(dst) && !matches!(source, VectorSource::Full(src) if !aligned(src)) {
            return self.map(&[source]);
        }
        let cols = if self.machine.packs_rows() { self.machine.core.vector.lanes / 2 } else { 1 };
        let rows = self.abreast(cols / self.cols.max(1).next_multiple_of(LANES / 2));
        unbuffered(self.steps(Walk::Map, (rows, cols), &[source]))
    }
}

/// Only steps that take whole reads of f32 can keep a broadcast row.
fn unbuffered(steps: Steps) -> Steps {
    Steps { streamed: steps.streamed + steps.broadcast, broadcast: 0, ..steps }
}
