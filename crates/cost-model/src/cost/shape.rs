//! How a vector instruction's rows and columns are laid on the lanes.

use millstream_isa::Machine;
use millstream_isa::op::SpecialFn;
use millstream_isa::operand::{Rows, Term32, VectorSource};

use super::sizes::{LANES, LINE, count};
use super::steps::{Steps, Walk};

/// Columns of a broadcast row that the vector unit keeps after reading them once.
const BROADCAST_COLS: u64 = 1024;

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
        if self.machine.experiments.row_packing { fitting.max(1) } else { 1 }
    }

    /// The rows and columns of a step. Rows narrower than the unit go side by side, in whole groups.
    fn packed(self) -> (u64, u64) {
        let lanes = self.machine.core.vector.lanes;
        (self.abreast((lanes / self.cols.max(1).next_multiple_of(LANES)).min(self.rows)), lanes)
    }

    /// Equal sources are read once.
    fn steps(self, walk: Walk, (rows, cols): (u64, u64), sources: &[VectorSource], latency: u64) -> Steps {
        let mut steps = Steps {
            walk,
            rows: self.rows.div_ceil(rows),
            row_steps: self.cols.div_ceil(cols),
            cycles: [1; 2],
            streamed: 0,
            broadcast: 0,
            columns: [None; 3],
            latency,
            elements: self.rows * self.cols,
        };
        for (place, source) in sources.iter().enumerate() {
            match *source {
                _ if sources[..place].contains(source) => {}
                VectorSource::Full(at) if at.stride == 0 && self.cols <= BROADCAST_COLS => {
                    steps.broadcast += 1
                }
                VectorSource::Full(_) => steps.streamed += 1,
                VectorSource::Column(at) => {
                    steps.columns[place] = Some((at.address.get(), rows * u64::from(at.stride)))
                }
                VectorSource::Constant(_) => {}
            }
        }
        steps
    }

    pub(super) fn map(self, sources: &[VectorSource], latency: u64) -> Steps {
        self.steps(Walk::Map, self.packed(), sources, latency)
    }

    /// A row's partial results form one chain, so however wide the unit is, its groups go one at a time.
    pub(super) fn chain(self, walk: Walk, sources: &[VectorSource], latency: u64) -> Steps {
        self.steps(walk, (self.abreast(self.machine.core.vector.lanes / LANES), LANES), sources, latency)
    }

    pub(super) fn special(self, source: VectorSource, function: SpecialFn) -> Steps {
        let latencies = &self.machine.core.latencies;
        let latency = match function {
            SpecialFn::Recip | SpecialFn::Rsqrt => latencies.inverse,
            SpecialFn::Exp => latencies.exp,
            SpecialFn::Log => latencies.log,
            SpecialFn::Sigmoid => latencies.sigmoid,
        };
        let (rows, cols) = self.packed();
        let lanes = self.machine.core.vector.special_lanes;
        let cycles = [cols, self.cols.saturating_sub(1) % cols + 1]
            .map(|cols| (rows * cols.div_ceil(lanes.min(LANES))).div_ceil((lanes / LANES).max(1)));
        Steps { cycles, ..self.steps(Walk::Map, (rows, cols), &[source], latency) }
    }

    /// One word of each row.
    pub(super) fn list(self, source: Rows) -> Steps {
        self.steps(Walk::List, (1, LANES), &[VectorSource::Column(source)], self.machine.core.latencies.copy)
    }

    /// Rows that do not start on lines go through a rotator of half the unit's width.
    pub(super) fn copy(self, dst: Rows, source: VectorSource) -> Steps {
        let latencies = &self.machine.core.latencies;
        let aligned = |at: Rows| (at.address.get() | u64::from(at.stride)).is_multiple_of(LINE);
        if aligned(dst) && !matches!(source, VectorSource::Full(src) if !aligned(src)) {
            return self.map(&[source], latencies.copy);
        }
        let cols = self.machine.core.vector.lanes / 2;
        let rows = self.abreast(cols / self.cols.max(1).next_multiple_of(LANES / 2));
        let steps = self.steps(Walk::Map, (rows, cols), &[source], latencies.copy);
        Steps { streamed: steps.streamed + steps.broadcast, broadcast: 0, ..steps }
    }
}
