//! What each instruction asks of its unit, before any waiting.

use millstream_isa::format::TILE_ROWS;
use millstream_isa::op::{MatMul, Orientation, ScalarFn};
use millstream_isa::operand::{DramRows, Rows, Short, Source, Space};
use millstream_isa::{Format, GROUP, LINE_BYTES, Machine, Op, Waits};

use crate::latency;

const LINE: u64 = LINE_BYTES as u64;
const LANES: u64 = GROUP as u64;
const GROUP_BYTES: u64 = 4 * LANES;
const PAGE_BYTES: u64 = 4096;
/// Groups of a broadcast row that the vector unit keeps after reading them once.
const BROADCAST_GROUPS: u64 = 32;

/// Equal runs of whole lines, `count` to a pass.
#[derive(Clone, Copy, Debug, Default)]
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
}

impl Runs {
    fn rows(at: DramRows, rows: Short, cols: Short) -> Self {
        let (bytes, stride) = ((4 * cols.get()).next_multiple_of(LINE), at.stride.into());
        Self {
            in_dram: true,
            address: at.address.get(),
            stride,
            bytes,
            count: rows.get(),
            passes: 1,
            ..Self::default()
        }
    }

    pub(crate) fn total_bytes(&self) -> u64 {
        self.bytes * self.count * self.passes * (1 + self.repeats)
    }

    pub(crate) fn dram_bytes(&self) -> u64 {
        if self.in_dram { self.total_bytes() } else { 0 }
    }
}

/// A product, as the tiles that reach the array.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Product {
    pub(crate) format: Format,
    pub(crate) tiles: u64,
    /// The stream's bytes for each of them.
    pub(crate) tile_bytes: u64,
    pub(crate) blocks: u64,
    pub(crate) rows: u64,
    pub(crate) products: u64,
}

/// Cycles of the vector unit, with the scratchpad accesses that are spread over them.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Steps {
    pub(crate) cycles: u64,
    pub(crate) reads: u64,
    pub(crate) writes: u64,
    pub(crate) latency: u64,
    pub(crate) elements: u64,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Cost {
    /// Cycles until the next instruction.
    Sequencer(u64),
    Load(Runs),
    Matrix {
        fetch: Runs,
        fetch_waits: Waits,
        product: Product,
    },
    Vector(Steps),
    /// With the scratchpad reads that each run needs.
    Store(Runs, u64),
}

/// The width of a scratchpad port.
pub(crate) fn port_bytes(machine: &Machine) -> u64 {
    4 * machine.vector.lanes
}

/// The longest burst from an address. AXI lets none cross a 4 KiB page, so that cuts it short, unless the
/// machine's bursts are longer than a page.
#[inline]
pub(crate) fn longest_burst(machine: &Machine, address: u64) -> u64 {
    let (burst, page) = (machine.memory.burst_bytes, machine.memory.burst_bytes.max(PAGE_BYTES));
    burst.min(page - (address & (page - 1)))
}

/// The cost of a resolved operation that has passed its checks.
pub(crate) fn cost(op: &Op, machine: &Machine) -> Cost {
    let vector = |rows: Short, cols: Short| Vector { machine, rows: rows.get(), cols: cols.get() };
    match *op {
        Op::Sync(_) | Op::Bound(_) | Op::Loop(_) => Cost::Sequencer(latency::ISSUE),
        Op::Scalar(op) => {
            Cost::Sequencer(latency::ISSUE + if op.function == ScalarFn::Mul { latency::MULTIPLY } else { 0 })
        }
        Op::Read(_) => Cost::Sequencer(latency::ISSUE + latency::READ),
        Op::Load(op) => Cost::Load(Runs::rows(op.src, op.rows, op.cols)),
        Op::Store(op) => Cost::Store(
            Runs::rows(op.dst, op.rows, op.cols),
            (4 * op.cols.get()).div_ceil(port_bytes(machine)),
        ),
        Op::Pack(op) => {
            // A row has a few bytes in every line of its tile.
            let bytes = if op.cols.get() == 0 { 0 } else { op.format.tile_bytes(op.cols.index()) as u64 };
            let address = op.dst.tile(op.first.index() / TILE_ROWS) as u64;
            let runs = Runs {
                in_dram: op.dst.space == Space::Dram,
                address,
                bytes,
                count: op.rows.get(),
                passes: 1,
                ..Runs::default()
            };
            Cost::Store(runs, 1 + (2 * op.cols.get()).div_ceil(port_bytes(machine)))
        }
        Op::MatMul(op) => product(&op, machine),
        Op::Binary(op) => vector(op.rows, op.cols).map(&[op.a, op.b], latency::ARITHMETIC).into(),
        Op::MulAdd(op) => vector(op.rows, op.cols).map(&[op.a, op.b, op.c], latency::ARITHMETIC).into(),
        Op::Quantize(op) => vector(op.rows, op.cols).map(&[op.src, op.step], latency::ARITHMETIC).into(),
        Op::Convert(op) => vector(op.rows, op.cols).map(&[Source::Full(op.src)], latency::ARITHMETIC).into(),
        Op::Mask(op) => vector(op.rows, op.cols).map(&[op.fill], latency::MOVE).into(),
        Op::Special(op) => {
            let (shape, lanes) = (vector(op.rows, op.cols), machine.vector.special_lanes);
            let cycles =
                (shape.rows * shape.cols.div_ceil(lanes.min(LANES))).div_ceil((lanes / LANES).max(1));
            shape.map(&[op.src], latency::SPECIAL).at_least(cycles).into()
        }
        Op::Reduce(op) => {
            let shape = vector(op.rows, op.cols);
            // A row's partial sums form one chain, so however wide the unit is, its groups go one at a time.
            let steps = shape
                .map(&[op.a, op.b], latency::REDUCE)
                .at_least(shape.groups().min(shape.rows * shape.groups()));
            Steps { writes: shape.rows.div_ceil(machine.vector.lanes / LANES).min(steps.writes), ..steps }
                .into()
        }
        Op::Move(op) => {
            let steps = vector(op.rows, op.cols).map(&[op.src], latency::MOVE);
            let aligned = |at: Rows| (at.address.get() | u64::from(at.stride)).is_multiple_of(GROUP_BYTES);
            let rotated = !aligned(op.dst) || matches!(op.src, Source::Full(src) if !aligned(src));
            steps.at_least(if rotated { 2 * steps.cycles } else { 0 }).into()
        }
        Op::TopK(op) => {
            // A pass finds each row's next greatest, and a last one writes the marks.
            let (pass, count) = (
                vector(op.rows, op.cols).map(&[Source::Full(op.src)], latency::MOVE),
                op.cols.get().min(op.count.into()),
            );
            let cycles = (count + 1) * pass.cycles + count * latency::ARITHMETIC * pass.cycles.min(1);
            Steps { cycles, reads: (count + 1) * pass.reads, ..pass }.into()
        }
        Op::Find(op) => {
            let rows = op.rows.get();
            let reads = vector(op.rows, Short::constant(1)).reads(Source::Column(op.src));
            Steps {
                cycles: rows + rows.min(1),
                reads,
                writes: rows.min(1),
                latency: latency::MOVE,
                elements: rows,
            }
            .into()
        }
    }
}

fn product(op: &MatMul, machine: &Machine) -> Cost {
    let (rows, inputs, outputs) = (op.rows.get(), op.inputs.get(), op.outputs.get());
    let (tiles, batches) =
        (outputs.div_ceil(TILE_ROWS as u64), rows.div_ceil(machine.matrix.accumulator_rows) * inputs.min(1));
    let stored = Runs {
        in_dram: op.weights.space == Space::Dram,
        address: op.weights.address.get(),
        stride: op.weights.stride.into(),
        repeats: batches.saturating_sub(1),
        ..Runs::default()
    };
    let (fetch, tile_bytes) = match op.orientation {
        Orientation::Plain => {
            let bytes = op.format.tile_bytes(inputs as usize) as u64;
            (Runs { bytes, count: tiles, passes: batches.min(1), ..stored }, bytes)
        }
        // Each tile of outputs takes half a block from every stored tile.
        Orientation::Transposed => {
            let (bytes, count) = (op.format.block_bytes() as u64 / 2, inputs.div_ceil(TILE_ROWS as u64));
            let (address, passes) =
                (stored.address + op.format.block_offset(0) as u64, tiles * batches.min(1));
            (Runs { address, bytes, count, passes, pass_stride: bytes, ..stored }, bytes * count)
        }
    };
    let tiles = if fetch.total_bytes() == 0 { 0 } else { tiles };
    let product = Product {
        format: op.format,
        tiles,
        tile_bytes,
        blocks: inputs.div_ceil(LANES),
        rows,
        products: rows * inputs * outputs,
    };
    Cost::Matrix { fetch, fetch_waits: op.fetch, product }
}

/// The shape of a vector instruction.
#[derive(Clone, Copy)]
struct Vector<'a> {
    machine: &'a Machine,
    rows: u64,
    cols: u64,
}

impl Vector<'_> {
    fn groups(self) -> u64 {
        self.cols.div_ceil(LANES)
    }

    /// Rows narrower than the unit are packed across its lanes, a group at a time.
    fn steps(self) -> u64 {
        (self.rows * self.groups()).div_ceil(self.machine.vector.lanes / LANES)
    }

    fn reads(self, source: Source) -> u64 {
        match source {
            Source::Full(at) if at.stride == 0 && self.groups() <= BROADCAST_GROUPS => {
                Self { rows: self.rows.min(1), ..self }.steps()
            }
            Source::Full(_) => self.steps(),
            Source::Column(at) => (self.rows * u64::from(at.stride).min(GROUP_BYTES))
                .div_ceil(port_bytes(self.machine))
                .max(1)
                .min(self.steps()),
            Source::Constant(_) => 0,
        }
    }

    /// A step for each width of the unit, or as many as its reads take. Equal sources are read once.
    fn map(self, sources: &[Source], latency: u64) -> Steps {
        let distinct =
            sources.iter().enumerate().filter(|&(place, source)| !sources[..place].contains(source));
        let reads: u64 = distinct.map(|(_, &source)| self.reads(source)).sum();
        let cycles = self.steps().max(reads.div_ceil(self.machine.scratchpad.read_ports));
        Steps { cycles, reads, writes: self.steps(), latency, elements: self.rows * self.cols }
    }
}

impl Steps {
    fn at_least(self, cycles: u64) -> Self {
        Self { cycles: self.cycles.max(cycles), ..self }
    }
}

impl From<Steps> for Cost {
    fn from(steps: Steps) -> Self {
        Self::Vector(steps)
    }
}
