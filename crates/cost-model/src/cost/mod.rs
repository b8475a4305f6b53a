//! What each instruction asks of its unit, before any waiting.

mod loop_nest;
mod matmul;
mod pieces;
mod product;
mod room;

use std::hash::{Hash, Hasher};

use millstream_isa::format::TILE_ROWS;
use millstream_isa::machine::SramPort;
use millstream_isa::op::SpecialFn;
use millstream_isa::operand::{DramRows, Rows, Space, Term32, VectorSource};
use millstream_isa::{DramLayout, GROUP, LINE_BYTES, MAX_COUNT, Machine, Op, Waits};

pub(crate) use self::loop_nest::{LoopNest, Work};
pub use self::matmul::pinned_share;
pub(crate) use self::pieces::by_pieces;
pub(crate) use self::product::{Product, activation_reads, weight_reads, write_cycles};
pub(crate) use self::room::{Amounts, LEAST_DRAIN_GROUPS, drain_room, stream_room};
use crate::{Component, Traffic};

pub(crate) const LINE: u64 = LINE_BYTES as u64;
pub(crate) const LANES: u64 = GROUP as u64;
pub(crate) const TILE: u64 = TILE_ROWS as u64;
/// Columns of a broadcast row that the vector unit keeps after reading them once.
const BROADCAST_COLS: u64 = 1024;

/// A count of a resolved operation. One that a device would refuse is brought into range, so that it too has a cost.
fn count(term: Term32) -> u64 {
    term.offset.clamp(0, MAX_COUNT as i64) as u64
}

/// Equal runs of whole lines, `count` to a pass.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Runs {
    pub(crate) in_dram: bool,
    pub(crate) address: u64,
    pub(crate) stride: u64,
    pub(crate) bytes: u64,
    pub(crate) count: u64,
    pub(crate) passes: u64,
    /// How much further on each pass starts.
    pub(crate) pass_stride: u64,
    /// How often all the passes are made again from the first.
    pub(crate) repeats: u64,
    /// How many times as much the other engines read meanwhile.
    pub(crate) other_copies: f64,
    /// The share that SRAM holds.
    pub(crate) pinned: f64,
}

impl Hash for Runs {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (self.bytes, self.count, self.passes, self.repeats).hash(state);
    }
}

impl Runs {
    pub(crate) fn contiguous(bytes: u64) -> Self {
        Self { in_dram: true, bytes, count: 1, passes: 1, ..Self::default() }
    }

    fn rows(at: DramRows, rows: Term32, cols: Term32, machine: &Machine) -> Self {
        let address = at.address.get();
        let bytes = (4 * count(cols)).next_multiple_of(LINE);
        if machine.experiments.whole_blocks {
            let block = machine.core.vector.lanes * port_bytes(machine);
            return Self { address, ..Self::contiguous((count(rows) * bytes).next_multiple_of(block)) };
        }
        Self { address, stride: at.stride.into(), count: count(rows), ..Self::contiguous(bytes) }
    }

    pub(crate) fn total_runs(&self) -> u64 {
        self.count * self.passes * (1 + self.repeats)
    }

    pub(crate) fn total_bytes(&self) -> u64 {
        self.bytes * self.total_runs()
    }

    /// The most that one request reads: a burst of DRAM, or one access to the scratchpad.
    #[inline]
    pub(crate) fn piece_bytes(&self, machine: &Machine) -> u64 {
        let burst = machine.core.port.burst_bytes;
        if self.in_dram { burst } else { burst.min(port_bytes(machine)) }
    }

    /// What DRAM carries for each of these bytes.
    pub(crate) fn bus_share(&self) -> f64 {
        if self.in_dram { (1.0 + self.other_copies) * (1.0 - self.pinned) } else { 0.0 }
    }

    /// The share that comes through SRAM's own port.
    pub(crate) fn beside_port(&self, machine: &Machine) -> f64 {
        match machine.experiments.sram_port {
            SramPort::Own => self.pinned,
            SramPort::Shared => 0.0,
        }
    }

    fn dram_bytes(&self) -> u64 {
        (self.total_bytes() as f64 * self.bus_share()).round() as u64
    }
}

/// What a vector instruction does with a row.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Walk {
    /// Writes a result for each step.
    Map,
    /// Writes one at the end.
    Reduce,
    /// Passes over it so many times, and then once more to mark it.
    Rank(u64),
    /// Takes one step, and after the last row one more.
    List,
}

/// A vector instruction as steps of the unit. Narrow rows that go side by side count as one.
#[derive(Clone, Copy, Debug, PartialEq, Hash)]
pub(crate) struct Steps {
    pub(crate) walk: Walk,
    pub(crate) rows: u64,
    pub(crate) row_steps: u64,
    /// The least cycles of a step, and of a row's last.
    pub(crate) cycles: [u64; 2],
    /// Operands that every step reads, and those that only the first row's do.
    pub(crate) streamed: u64,
    pub(crate) broadcast: u64,
    /// The address and the stride of operands with a word for each row.
    pub(crate) columns: [Option<(u64, u64)>; 3],
    pub(crate) latency: u64,
    pub(crate) elements: u64,
}

/// A `store`, or a `pack` with the bytes of its blocks. Each run is a row.
#[derive(Clone, Copy, Debug, PartialEq, Hash)]
pub(crate) struct Stored {
    pub(crate) runs: Runs,
    pub(crate) block_bytes: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Hash)]
pub(crate) enum Cost {
    /// It needs no unit.
    Sequencer,
    Load(Runs),
    Matrix {
        fetch: Runs,
        fetch_waits: Waits,
        product: Product,
    },
    Vector(Steps),
    Store(Stored),
}

/// The width of a scratchpad port.
pub(crate) fn port_bytes(machine: &Machine) -> u64 {
    4 * machine.core.vector.lanes
}

/// What the store unit sends in a cycle. On chip, each group of lanes has a write port's width.
pub(crate) fn store_beat_bytes(machine: &Machine, in_dram: bool) -> u64 {
    let ports = if in_dram { 1 } else { machine.core.vector.lanes / LANES };
    port_bytes(machine).min(ports * machine.core.port.write_bytes_per_cycle)
}

impl Cost {
    /// Those in whose queues it goes.
    pub(crate) fn components(&self) -> &'static [Component] {
        match self {
            Self::Sequencer => &[],
            Self::Load(_) => &[Component::LOAD],
            Self::Matrix { .. } => &[Component::MATRIX, Component::Fetch],
            Self::Vector(_) => &[Component::VECTOR],
            Self::Store(_) => &[Component::STORE],
        }
    }

    /// Keeps of each address only what a unit's own timing depends on. Runs are cut into bursts from their starts, so
    /// that is just where a column lies within a read of the scratchpad.
    pub(crate) fn drop_addresses(&mut self, machine: &Machine) {
        match self {
            Self::Sequencer => {}
            Self::Load(runs) | Self::Matrix { fetch: runs, .. } | Self::Store(Stored { runs, .. }) => {
                *runs = Runs { address: 0, stride: 0, pass_stride: 0, ..*runs };
            }
            Self::Vector(steps) => {
                for (address, _) in steps.columns.iter_mut().flatten() {
                    *address %= port_bytes(machine).next_power_of_two();
                }
            }
        }
    }

    /// What it reads from DRAM or writes to it.
    pub(crate) fn dram_bytes(&self) -> u64 {
        match self {
            Self::Sequencer | Self::Vector(_) => 0,
            Self::Load(runs) | Self::Matrix { fetch: runs, .. } | Self::Store(Stored { runs, .. }) => {
                runs.dram_bytes()
            }
        }
    }

    /// All that one issue adds to an instruction's account, except for time.
    pub(crate) fn traffic(&self, machine: &Machine) -> Traffic {
        let one = Traffic { issued: 1, ..Traffic::default() };
        match self {
            Self::Sequencer => one,
            Self::Load(runs) => Traffic { dram_read_bytes: runs.dram_bytes(), ..one },
            Self::Store(stored) => Traffic { dram_write_bytes: stored.runs.dram_bytes(), ..one },
            Self::Matrix { fetch, product, .. } => Traffic {
                dram_read_bytes: fetch.dram_bytes(),
                products: product.multiplications,
                matrix_steps: product.multiplier_cycles(machine),
                ..one
            },
            Self::Vector(steps) => {
                let row = steps.row_steps.saturating_sub(1) * steps.cycles[0]
                    + steps.row_steps.min(1) * steps.cycles[1];
                Traffic { elements: steps.elements, vector_steps: steps.rows * row, ..one }
            }
        }
    }
}

/// The cost of a resolved operation.
pub(crate) fn cost(op: &Op, machine: &Machine, dram: DramLayout) -> Cost {
    let latencies = &machine.core.latencies;
    let shape = |rows: Term32, cols: Term32| Shape { machine, rows: count(rows), cols: count(cols) };
    match *op {
        Op::Sync(_) | Op::Bound(_) | Op::Loop(_) | Op::Scalar(_) | Op::Read(_) => Cost::Sequencer,
        Op::Load(op) => Cost::Load(Runs::rows(op.src, op.rows, op.cols, machine)),
        Op::Store(op) => {
            Cost::Store(Stored { runs: Runs::rows(op.dst, op.rows, op.cols, machine), block_bytes: None })
        }
        Op::Pack(op) => {
            // A row has a few bytes in every line of its tile.
            let runs = Runs {
                in_dram: op.dst.space == Space::Dram,
                address: op.dst.address.get().wrapping_add(count(op.first) / TILE * u64::from(op.dst.stride)),
                bytes: if count(op.cols) == 0 {
                    0
                } else {
                    op.format.tile_bytes(count(op.cols) as usize) as u64
                },
                count: count(op.rows),
                passes: 1,
                ..Runs::default()
            };
            Cost::Store(Stored { runs, block_bytes: Some(op.format.block_bytes() as u64) })
        }
        Op::MatMul(op) => {
            let (fetch, product) = matmul::lay_out(&op, machine, dram);
            Cost::Matrix { fetch, fetch_waits: op.fetch, product }
        }
        Op::Binary(op) => shape(op.rows, op.cols).map(&[op.a, op.b], latencies.arithmetic),
        Op::MulAdd(op) => shape(op.rows, op.cols).map(&[op.a, op.b, op.c], latencies.arithmetic),
        Op::Quantize(op) => shape(op.rows, op.cols).map(&[op.src, op.step], latencies.arithmetic),
        Op::Convert(op) => shape(op.rows, op.cols).map(&[VectorSource::Full(op.src)], latencies.copy),
        Op::Mask(op) => shape(op.rows, op.cols).map(&[op.fill], latencies.copy),
        Op::Special(op) => shape(op.rows, op.cols).special(op.src, op.function),
        Op::Move(op) => shape(op.rows, op.cols).copy(op.dst, op.src),
        Op::Reduce(op) => shape(op.rows, op.cols).chain(Walk::Reduce, &[op.a, op.b], latencies.reduce),
        Op::TopK(op) => {
            let walk = Walk::Rank(count(op.cols).min(op.count.into()));
            shape(op.rows, op.cols).chain(walk, &[VectorSource::Full(op.src)], latencies.arithmetic)
        }
        Op::Find(op) => {
            let shape = shape(op.rows, Term32::constant(1));
            Cost::Vector(shape.steps(Walk::List, (1, LANES), &[VectorSource::Column(op.src)], latencies.copy))
        }
    }
}

/// The shape of a vector instruction.
#[derive(Clone, Copy)]
struct Shape<'a> {
    machine: &'a Machine,
    rows: u64,
    cols: u64,
}

impl Shape<'_> {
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

    fn map(self, sources: &[VectorSource], latency: u64) -> Cost {
        Cost::Vector(self.steps(Walk::Map, self.packed(), sources, latency))
    }

    /// A row's partial results form one chain, so however wide the unit is, its groups go one at a time.
    fn chain(self, walk: Walk, sources: &[VectorSource], latency: u64) -> Cost {
        Cost::Vector(self.steps(
            walk,
            (self.abreast(self.machine.core.vector.lanes / LANES), LANES),
            sources,
            latency,
        ))
    }

    fn special(self, source: VectorSource, function: SpecialFn) -> Cost {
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
        Cost::Vector(Steps { cycles, ..self.steps(Walk::Map, (rows, cols), &[source], latency) })
    }

    /// Rows that do not start on lines go through a rotator of half the unit's width.
    fn copy(self, dst: Rows, source: VectorSource) -> Cost {
        let latencies = &self.machine.core.latencies;
        let aligned = |at: Rows| (at.address.get() | u64::from(at.stride)).is_multiple_of(LINE);
        if aligned(dst) && !matches!(source, VectorSource::Full(src) if !aligned(src)) {
            return self.map(&[source], latencies.copy);
        }
        let cols = self.machine.core.vector.lanes / 2;
        let rows = self.abreast(cols / self.cols.max(1).next_multiple_of(LANES / 2));
        let steps = self.steps(Walk::Map, (rows, cols), &[source], latencies.copy);
        Cost::Vector(Steps { streamed: steps.streamed + steps.broadcast, broadcast: 0, ..steps })
    }
}
