//! Seeded random operations and data, for testing a device against [`reference`](crate::reference).

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::format::TILE_ROWS;
use crate::op::*;
use crate::operand::{DramRows, Rows, Space, Term32, Term64, Tiles, VectorSource};
use crate::{Format, GROUP, LINE_BYTES, Op, Waits};

/// What a memory is filled with. Each kind exposes faults that the others hide.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Data {
    /// Any bits.
    Bits,
    /// Floats of similar size, whose sums depend on their order.
    Moderate,
    /// Zeros, infinities, NaN, the edges of the subnormals, and numbers whose sums and products tie.
    Edges,
    /// The extremes of int8 and int16, which fill accumulators.
    Extremes,
}

impl Data {
    /// Every kind.
    pub const ALL: [Self; 4] = [Self::Bits, Self::Moderate, Self::Edges, Self::Extremes];
}

const EDGES: [u32; 22] = [
    0x0000_0000,
    0x0000_0001,
    0x007f_ffff,
    0x0080_0000,
    0x0080_0001,
    0x00ff_ffff,
    0x0100_0000,
    0x3380_0000,
    0x3f00_0000,
    0x3f7f_ffff,
    0x3f80_0000,
    0x3f80_0001,
    0x3fc0_0000,
    0x4020_0000,
    0x42ae_ac50,
    0x42b1_7218,
    0x46ff_ff00,
    0x7e80_0000,
    0x7f7f_ffff,
    0x7f80_0000,
    0x7f80_0001,
    0x7fc0_0000,
];

/// Makes legal, resolved operations whose operands overlap only where the contract allows it.
pub struct Generator {
    rng: ChaCha8Rng,
    /// The next free byte of the scratchpad, of the image and of writable DRAM.
    free: [usize; 3],
}

const SCRATCHPAD: usize = 0;
const IMAGE: usize = 1;
const WRITABLE: usize = 2;

impl Generator {
    /// The size of the scratchpad, of the image and of writable DRAM that its operations need.
    pub const MEMORY_BYTES: usize = 1 << 19;

    /// The same seed gives the same operations and data.
    pub fn new(seed: u64) -> Self {
        Self { rng: ChaCha8Rng::seed_from_u64(seed), free: [0; 3] }
    }

    /// Fills a memory.
    pub fn fill(&mut self, memory: &mut [u8], data: Data) {
        for word in memory.as_chunks_mut().0 {
            *word = self.word(data).to_le_bytes();
        }
    }

    fn word(&mut self, data: Data) -> u32 {
        let bits: u32 = self.rng.random();
        match data {
            Data::Bits => bits,
            Data::Moderate => (bits & 0x83ff_ffff) + 0x3d80_0000,
            Data::Edges => EDGES[(bits >> 8) as usize % EDGES.len()] | bits << 31,
            Data::Extremes => {
                [0x8000_8000, 0x8000_8000, 0x8080_8080, 0x7fff_7fff, 0x7f7f_7f7f][bits as usize % 5]
            }
        }
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.rng.random_range(0..choices.len())]
    }

    /// Mostly small, often on a boundary, and now and then zero.
    fn count(&mut self, most: usize) -> usize {
        match self.rng.random_range(0..40) {
            0 => 0,
            1..8 => 1,
            8..16 => self.rng.random_range(1..=most).next_multiple_of(16).min(most),
            _ => self.rng.random_range(1..=most),
        }
    }

    fn reserve(&mut self, part: usize, rows: usize, row_bytes: usize, alignment: usize) -> (i64, u32) {
        let stride = row_bytes.next_multiple_of(alignment) + alignment * self.pick(&[0, 0, 1, 3]);
        let start = self.free[part].next_multiple_of(alignment) + alignment * self.rng.random_range(0..4);
        self.free[part] = start + rows * stride;
        ((start + if part == WRITABLE { Self::MEMORY_BYTES } else { 0 }) as i64, stride as u32)
    }

    fn rows(&mut self, rows: usize, row_bytes: usize, alignment: usize) -> Rows {
        let (address, stride) = self.reserve(SCRATCHPAD, rows, row_bytes, alignment);
        Rows { address: Term32::constant(address), stride }
    }

    fn floats(&mut self, rows: usize, cols: usize) -> Rows {
        self.rows(rows, 4 * cols, 4 * GROUP)
    }

    fn halves(&mut self, rows: usize, cols: usize) -> Rows {
        self.rows(rows, 2 * cols, LINE_BYTES)
    }

    fn dram(&mut self, part: usize, rows: usize, row_bytes: usize) -> DramRows {
        let (address, stride) = self.reserve(part, rows, row_bytes, LINE_BYTES);
        DramRows { address: Term64::constant(address), stride }
    }

    fn tiles(&mut self, part: usize, format: Format, rows: usize, cols: usize) -> Tiles {
        let DramRows { address, stride } = self.dram(part, rows.div_ceil(TILE_ROWS), format.tile_bytes(cols));
        Tiles { space: if part == SCRATCHPAD { Space::Scratchpad } else { Space::Dram }, address, stride }
    }

    fn source(&mut self, rows: usize, cols: usize, in_place: Option<Rows>) -> VectorSource {
        match (self.rng.random_range(0..8), in_place) {
            (0, _) => VectorSource::Constant(self.word(Data::Edges)),
            (1, _) => VectorSource::Constant(self.pick(&[1.0f32, 0.37]).to_bits()),
            (2, _) => VectorSource::Column(self.rows(rows, 4, 4)),
            (3, _) => VectorSource::Full(Rows { stride: 0, ..self.floats(1, cols) }),
            (4, Some(dst)) => VectorSource::Full(dst),
            _ => VectorSource::Full(self.floats(rows, cols)),
        }
    }

    /// An operation of one of the four units.
    pub fn operation(&mut self) -> Op {
        self.free = [0; 3];
        let (r, c) = (self.count(20), self.count(300));
        let (rows, cols) = (Term32::constant(r as i64), Term32::constant(c as i64));
        let dst = self.floats(r, c);
        let [a, b, third] = [(); 3].map(|()| self.source(r, c, Some(dst)));
        let apart = self.source(r, c, None);
        match self.rng.random_range(0..20) {
            0 => {
                let part = self.pick(&[IMAGE, WRITABLE]);
                Load { dst: self.rows(r, 4 * c, LINE_BYTES), src: self.dram(part, r, 4 * c), rows, cols }
                    .into()
            }
            1 => {
                Store { dst: self.dram(WRITABLE, r, 4 * c), src: self.rows(r, 4 * c, LINE_BYTES), rows, cols }
                    .into()
            }
            2..4 => Binary { function: self.pick(BinaryFn::ALL), dst, a, b, rows, cols }.into(),
            4 => MulAdd { dst, a, b, c: third, rows, cols }.into(),
            5..7 => Special { function: self.pick(SpecialFn::ALL), dst, src: a, rows, cols }.into(),
            7..9 => Reduce { function: self.pick(ReduceFn::ALL), dst: self.rows(r, 4, 4), a, b, rows, cols }
                .into(),
            9 => Quantize { dst: self.halves(r, c), src: a, step: b, rows, cols }.into(),
            10 => match (self.pick(ConvertFn::ALL), self.halves(r, c)) {
                (function @ ConvertFn::Narrow, halves) => {
                    Convert { function, dst: halves, src: dst, rows, cols }.into()
                }
                (function @ ConvertFn::Widen, halves) => {
                    Convert { function, dst, src: halves, rows, cols }.into()
                }
            },
            11 => {
                let unaligned = VectorSource::Full(self.rows(r, 4 * c, 4));
                Move { dst: self.rows(r, 4 * c, 4), src: self.pick(&[a, unaligned]), rows, cols }.into()
            }
            12 => {
                let last = Term32::constant(self.rng.random_range(-20..c as i64 + 20));
                let (width, repeat) = (self.pick(&[0, 1, 24, 100, u32::MAX]), self.pick(&[1, 1, 3]));
                Mask { dst, fill: apart, last, width, repeat, rows, cols }.into()
            }
            13 => TopK { dst, src: self.floats(r, c), count: self.count(c + 2) as u32, rows, cols }.into(),
            14 => {
                Find { dst: self.rows(1, 4 * c + 4, 4).address, src: self.rows(c, 4, 4), rows: cols }.into()
            }
            15 => {
                let (format, capacity) =
                    (self.pick(&[Format::W16, Format::C8, Format::C4]), r.max(1) + self.count(30));
                let part = self.pick(&[SCRATCHPAD, WRITABLE]);
                let (dst, src, scale) =
                    (self.tiles(part, format, capacity, c), self.halves(r, c), self.rows(r, 4, 4));
                let first = Term32::constant(self.rng.random_range(0..capacity as i64));
                Pack { format, dst, src, scale, first, capacity: capacity as u32, rows, cols }.into()
            }
            _ => self.matmul(r, c).into(),
        }
    }

    fn matmul(&mut self, rows: usize, inputs: usize) -> MatMul {
        let (format, outputs) = (self.pick(Format::ALL), self.count(150));
        let orientation =
            if format.has_group_scales() { Orientation::Plain } else { self.pick(Orientation::ALL) };
        let part = self.pick(&[SCRATCHPAD, IMAGE, IMAGE, WRITABLE]);
        let weights = match orientation {
            Orientation::Plain => self.tiles(part, format, outputs, inputs),
            Orientation::Transposed => self.tiles(part, format, inputs, outputs),
        };
        let (dst, src, step) =
            (self.rows(rows, 4 * outputs, LINE_BYTES), self.halves(rows, inputs), self.rows(rows, 4, 4));
        let [rows, inputs, outputs] = [rows, inputs, outputs].map(|count| Term32::constant(count as i64));
        MatMul { format, orientation, dst, src, step, weights, rows, inputs, outputs, fetch: Waits::NONE }
    }
}
