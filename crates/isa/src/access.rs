//! What each instruction reads and writes. Devices check these; the race checker orders them.

use arrayvec::ArrayVec;

use crate::format::TILE_ROWS;
use crate::op::{ConvertFn, MatMul, Orientation};
use crate::operand::{DramRows, Rows, Space, Term32, Tiles, VectorSource};
use crate::{DramLayout, FaultCode, GROUP, LINE_BYTES, MAX_COUNT, MAX_INPUTS, Op, Rule, Violation};

const WORD: u64 = 4;
const LINE: u64 = LINE_BYTES as u64;

/// Evenly spaced runs of bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Region {
    /// The memory that they are in.
    pub space: Space,
    /// The first byte.
    pub start: u64,
    /// Number of runs.
    pub rows: u64,
    /// Length of each run.
    pub row_bytes: u64,
    /// From one run to the next.
    pub stride: u64,
}

impl Region {
    /// One past the last byte.
    pub fn end(&self) -> u64 {
        self.start.saturating_add(self.rows.saturating_sub(1) * self.stride).saturating_add(self.row_bytes)
    }

    /// Bytes in all runs together.
    pub fn bytes(&self) -> u64 {
        self.rows * self.row_bytes
    }

    /// False only if the regions share no byte. Runs that interleave at one stride are told apart.
    pub fn may_overlap(&self, other: &Self) -> bool {
        if self.space != other.space || self.start >= other.end() || other.start >= self.end() {
            return false;
        }
        if self.stride != other.stride || self.stride == 0 {
            return true;
        }
        let (first, second) = if self.start <= other.start { (self, other) } else { (other, self) };
        let phase = (second.start - first.start) % self.stride;
        phase < first.row_bytes || second.row_bytes > self.stride - phase
    }
}

/// What is done to a region.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Use {
    /// Read by the instruction's unit.
    Read,
    /// Read into the stream buffer, ahead of a matrix product.
    Fetch,
    /// Written, wholly or in part.
    Write,
}

/// One operand's use of memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Access {
    /// Where.
    pub region: Region,
    /// How.
    pub usage: Use,
    /// The start and the stride are multiples of this.
    pub alignment: u64,
}

/// The sizes of a device's memories.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// Bytes of scratchpad.
    pub scratchpad_bytes: u64,
    /// The parts of DRAM.
    pub dram: DramLayout,
}

/// Collects the accesses of an instruction of `rows × cols` elements.
struct Collector {
    list: ArrayVec<Access, 4>,
    rows: u64,
    cols: u64,
}

/// A count, limited so that sums and products of a faulty one cannot overflow.
fn limited(count: Term32) -> u64 {
    count.offset.clamp(0, MAX_COUNT as i64) as u64
}

impl Collector {
    #[inline]
    fn new(rows: Term32, cols: Term32) -> Self {
        Self { list: ArrayVec::new(), rows: limited(rows), cols: limited(cols) }
    }

    #[inline]
    fn scratchpad(mut self, usage: Use, at: Rows, row_bytes: u64, alignment: u64) -> Self {
        let (start, stride) = (at.address.get(), at.stride.into());
        let region = Region { space: Space::Scratchpad, start, rows: self.rows, row_bytes, stride };
        self.list.push(Access { region, usage, alignment });
        self
    }

    /// Rows of elements that start on a group.
    #[inline]
    fn elements(self, usage: Use, at: Rows, element_bytes: u64) -> Self {
        let row_bytes = self.cols * element_bytes;
        self.scratchpad(usage, at, row_bytes, GROUP as u64 * element_bytes)
    }

    #[inline]
    fn words(self, usage: Use, at: Rows, alignment: u64) -> Self {
        let row_bytes = self.cols * WORD;
        self.scratchpad(usage, at, row_bytes, alignment)
    }

    #[inline]
    fn column(self, usage: Use, at: Rows) -> Self {
        self.scratchpad(usage, at, WORD, WORD)
    }

    #[inline]
    fn source(self, source: VectorSource) -> Self {
        match source {
            VectorSource::Full(at) => self.elements(Use::Read, at, WORD),
            VectorSource::Column(at) => self.column(Use::Read, at),
            VectorSource::Constant(_) => self,
        }
    }

    #[inline]
    fn dram(self, usage: Use, DramRows { address, stride }: DramRows) -> Self {
        let (rows, row_bytes) = (self.rows, self.cols * WORD);
        self.lines(usage, Tiles { space: Space::Dram, address, stride }, rows, row_bytes)
    }

    #[inline]
    fn lines(mut self, usage: Use, at: Tiles, rows: u64, row_bytes: u64) -> Self {
        let region =
            Region { space: at.space, start: at.address.get(), rows, row_bytes, stride: at.stride.into() };
        self.list.push(Access { region, usage, alignment: LINE });
        self
    }
}

impl MatMul {
    /// Rows and columns of the stored matrix that the product covers.
    pub fn stored_shape(&self) -> (usize, usize) {
        let (inputs, outputs) = (limited(self.inputs) as usize, limited(self.outputs) as usize);
        match self.orientation {
            Orientation::Plain => (outputs, inputs),
            Orientation::Transposed => (inputs, outputs),
        }
    }
}

impl Op {
    /// The counts of a resolved operation. If one is zero, the operation touches no memory.
    #[inline]
    fn counts(&self) -> [Term32; 3] {
        let one = Term32::constant(1);
        match self {
            Op::Sync(_) | Op::Scalar(_) | Op::Bound(_) | Op::Loop(_) | Op::Read(_) => [one; 3],
            Op::MatMul(op) => [op.rows, op.outputs, op.inputs],
            Op::Find(op) => [op.rows, one, one],
            Op::Load(op) => [op.rows, op.cols, one],
            Op::Binary(op) => [op.rows, op.cols, one],
            Op::MulAdd(op) => [op.rows, op.cols, one],
            Op::Special(op) => [op.rows, op.cols, one],
            Op::Reduce(op) => [op.rows, op.cols, one],
            Op::Quantize(op) => [op.rows, op.cols, one],
            Op::Convert(op) => [op.rows, op.cols, one],
            Op::Move(op) => [op.rows, op.cols, one],
            Op::Mask(op) => [op.rows, op.cols, one],
            Op::TopK(op) => [op.rows, op.cols, one],
            Op::Store(op) => [op.rows, op.cols, one],
            Op::Pack(op) => [op.rows, op.cols, one],
        }
    }

    /// Whether a resolved operation has a count of zero. It still takes its turn and honours its waits.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.counts().iter().any(|count| count.offset == 0)
    }

    /// The memory that a resolved operation uses unless it [is empty](Self::is_empty). The list has the same
    /// operands in the same order whatever the registers held, and each region grows with the counts.
    #[inline]
    pub fn accesses(&self) -> ArrayVec<Access, 4> {
        use Use::{Fetch, Read, Write};
        let [rows, cols, _] = self.counts();
        let uses = Collector::new(rows, cols);
        let uses = match *self {
            Op::Sync(_) | Op::Scalar(_) | Op::Bound(_) | Op::Loop(_) => uses,
            Op::Read(op) => uses.column(Read, Rows { address: op.src, stride: 0 }),
            Op::Load(op) => uses.words(Write, op.dst, LINE).dram(Read, op.src),
            Op::Store(op) => uses.dram(Write, op.dst).words(Read, op.src, LINE),
            Op::MatMul(op) => {
                let (rows, cols) = op.stored_shape();
                uses.words(Write, op.dst, LINE)
                    .scratchpad(Read, op.src, 2 * limited(op.inputs), LINE)
                    .column(Read, op.step)
                    .lines(
                        Fetch,
                        op.weights,
                        rows.div_ceil(TILE_ROWS) as u64,
                        op.format.tile_bytes(cols) as u64,
                    )
            }
            Op::Binary(op) => uses.elements(Write, op.dst, WORD).source(op.a).source(op.b),
            Op::MulAdd(op) => uses.elements(Write, op.dst, WORD).source(op.a).source(op.b).source(op.c),
            Op::Special(op) => uses.elements(Write, op.dst, WORD).source(op.src),
            Op::Reduce(op) => uses.column(Write, op.dst).source(op.a).source(op.b),
            Op::Quantize(op) => uses.elements(Write, op.dst, 2).source(op.src).source(op.step),
            Op::Convert(op) => match op.function {
                ConvertFn::Narrow => uses.elements(Write, op.dst, 2).elements(Read, op.src, WORD),
                ConvertFn::Widen => uses.elements(Write, op.dst, WORD).elements(Read, op.src, 2),
            },
            Op::Move(op) => match op.src {
                VectorSource::Full(src) => uses.words(Write, op.dst, WORD).words(Read, src, WORD),
                VectorSource::Column(_) | VectorSource::Constant(_) => {
                    uses.words(Write, op.dst, WORD).source(op.src)
                }
            },
            Op::Mask(op) => uses.elements(Write, op.dst, WORD).source(op.fill),
            Op::TopK(op) => uses.elements(Write, op.dst, WORD).elements(Read, op.src, WORD),
            Op::Find(op) => {
                let list = Rows { address: op.dst, stride: 0 };
                let uses =
                    Collector { rows: 1, ..uses }.scratchpad(Write, list, WORD * (limited(rows) + 1), WORD);
                Collector { rows: limited(rows), ..uses }.column(Read, op.src)
            }
            Op::Pack(op) => {
                let tiles = u64::from(op.capacity).min(MAX_COUNT + 1).div_ceil(TILE_ROWS as u64);
                let tile_bytes = op.format.tile_bytes(limited(cols) as usize) as u64;
                uses.lines(Write, op.dst, tiles, tile_bytes).elements(Read, op.src, 2).column(Read, op.scale)
            }
        };
        uses.list
    }

    /// The names of the operands that make the [accesses](Self::accesses), in their order.
    pub fn accessing_operands(&self) -> ArrayVec<&'static str, 4> {
        let with = |sources: &[(&'static str, VectorSource)]| {
            let in_memory = sources.iter().filter(|(_, source)| !matches!(source, VectorSource::Constant(_)));
            std::iter::once("dst").chain(in_memory.map(|&(name, _)| name)).collect()
        };
        match *self {
            Op::Sync(_) | Op::Scalar(_) | Op::Bound(_) | Op::Loop(_) => ArrayVec::new(),
            Op::Read(_) => ArrayVec::from_iter(["src"]),
            Op::Load(_) | Op::Store(_) | Op::Convert(_) | Op::TopK(_) | Op::Find(_) => {
                ArrayVec::from_iter(["dst", "src"])
            }
            Op::MatMul(_) => ArrayVec::from(["dst", "src", "step", "weights"]),
            Op::Pack(_) => ArrayVec::from_iter(["dst", "src", "scale"]),
            Op::Binary(op) => with(&[("a", op.a), ("b", op.b)]),
            Op::MulAdd(op) => with(&[("a", op.a), ("b", op.b), ("c", op.c)]),
            Op::Special(op) => with(&[("src", op.src)]),
            Op::Reduce(op) => with(&[("a", op.a), ("b", op.b)]),
            Op::Quantize(op) => with(&[("src", op.src), ("step", op.step)]),
            Op::Move(op) => with(&[("src", op.src)]),
            Op::Mask(op) => with(&[("fill", op.fill)]),
        }
    }

    /// The elements that a resolved operation works on; for a `matmul`, its products. It must have passed its checks.
    #[inline]
    pub fn elements(&self) -> u64 {
        self.counts().iter().map(|count| count.get()).product()
    }

    /// The checks that a device makes before it starts a resolved operation.
    #[inline]
    pub fn check(&self, limits: &Limits) -> Result<(), FaultCode> {
        self.check_fields().map_err(|violation| violation.rule.code())?;
        if self.is_empty() {
            return Ok(());
        }
        let accesses = self.accesses();
        let codes = accesses.iter().filter_map(|access| Some(access.broken_rule(limits)?.code()));
        codes.min().map_or(Ok(()), Err)
    }

    /// Why a resolved operation fails its [checks](Self::check), if it does.
    #[cold]
    pub fn violation(&self, limits: &Limits) -> Option<Violation> {
        self.check_fields().err().or_else(|| {
            let operands =
                self.accessing_operands().into_iter().zip(self.accesses()).filter(|_| !self.is_empty());
            let violations = operands.filter_map(|(operand, access)| {
                Some(Violation { operand, rule: access.broken_rule(limits)? })
            });
            violations.min_by_key(|violation| violation.rule.code())
        })
    }

    #[inline]
    fn check_fields(&self) -> Result<(), Violation> {
        const MOST: i64 = MAX_COUNT as i64;
        let scaled = |format| Err(Violation { operand: "format", rule: Rule::GroupScales(format) });
        let mut cols_name = "cols";
        if let Op::MatMul(op) = self {
            if op.orientation == Orientation::Transposed && op.format.has_group_scales() {
                return scaled(op.format);
            }
            Violation::check_range("inputs", op.inputs.offset, 0, MAX_INPUTS as i64)?;
            cols_name = "outputs";
        } else if let Op::Pack(op) = self {
            if op.format.has_group_scales() {
                return scaled(op.format);
            }
            let capacity = i64::from(op.capacity);
            Violation::check_range("capacity", capacity, 1, MOST + 1)?;
            Violation::check_range("first", op.first.offset, 0, capacity - 1)?;
            Violation::check_range("rows", op.rows.offset, 0, capacity)?;
        } else if let Op::Mask(op) = self {
            if op.repeat == 0 {
                return Err(Violation { operand: "repeat", rule: Rule::Zero });
            }
            Violation::check_range("last", op.last.offset, i32::MIN.into(), i32::MAX.into())?;
        }
        let [rows, cols, _] = self.counts();
        Violation::check_range("rows", rows.offset, 0, MOST)?;
        Violation::check_range(cols_name, cols.offset, 0, MOST)
    }
}

impl Access {
    #[inline(always)]
    fn broken_rule(&self, limits: &Limits) -> Option<Rule> {
        let Self { region, usage, alignment } = *self;
        let Region { start, stride, row_bytes, .. } = region;
        if (start | stride) & (alignment - 1) != 0 {
            return Some(match start & (alignment - 1) {
                0 => Rule::Stride { stride, alignment },
                _ => Rule::Address { address: start, alignment },
            });
        }
        if usage == Use::Write && region.rows > 1 && stride < row_bytes {
            return Some(Rule::RowsOverlap { stride, row_bytes });
        }
        let end = region.end();
        if region.space == Space::Scratchpad {
            let bytes = limits.scratchpad_bytes;
            return (end > bytes).then_some(Rule::OutsideScratchpad { start, end, bytes });
        }
        // The two parts are separate allocations in most devices.
        let DramLayout { read_only_bytes: boundary, total_bytes: bytes } = limits.dram;
        if end > bytes {
            Some(Rule::OutsideDram { start, end, bytes })
        } else if start < boundary && end > boundary {
            Some(Rule::SpansParts { start, end, boundary })
        } else {
            (start < boundary && usage == Use::Write).then_some(Rule::ReadOnly { start, boundary })
        }
    }
}
