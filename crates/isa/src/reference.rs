//! The definition of every instruction, in plain scalar code. Devices must give exactly these bytes.

use crate::access::Limits;
use crate::arith::{self, add, mul};
use crate::format::{self, TILE_ROWS};
use crate::op::{ConvertFn, Find, Mask, MatMul, Orientation, Pack, TopK};
use crate::operand::{Rows, Space, Term32, VectorSource};
use crate::{DramLayout, GROUP, Op};

/// The width of a product's sums.
const SUM_BITS: u32 = 48;

/// A device's memories.
pub struct MemoryView<'a> {
    /// The read-only start of DRAM.
    pub read_only: &'a [u8],
    /// The rest of DRAM.
    pub writable: &'a mut [u8],
    /// The scratchpad.
    pub scratchpad: &'a mut [u8],
}

impl MemoryView<'_> {
    /// The sizes that operations are checked against.
    pub fn limits(&self) -> Limits {
        let read_only_bytes = self.read_only.len() as u64;
        let dram = DramLayout { read_only_bytes, total_bytes: read_only_bytes + self.writable.len() as u64 };
        Limits { scratchpad_bytes: self.scratchpad.len() as u64, dram }
    }

    /// The bytes from an address to the end of its part of memory.
    pub fn from(&self, space: Space, address: usize) -> &[u8] {
        match (space, address.checked_sub(self.read_only.len())) {
            (Space::Scratchpad, _) => &self.scratchpad[address..],
            (Space::Dram, None) => &self.read_only[address..],
            (Space::Dram, Some(offset)) => &self.writable[offset..],
        }
    }

    /// As [`Self::from`], for an address that is writable.
    pub fn from_mut(&mut self, space: Space, address: usize) -> &mut [u8] {
        match space {
            Space::Scratchpad => &mut self.scratchpad[address..],
            Space::Dram => &mut self.writable[address - self.read_only.len()..],
        }
    }

    /// The word at a scratchpad address.
    pub fn word(&self, address: usize) -> u32 {
        u32::from_le_bytes(self.element(address, 0))
    }

    fn element<const BYTES: usize>(&self, row: usize, col: usize) -> [u8; BYTES] {
        self.scratchpad[row..].as_chunks().0[col]
    }

    fn set<const BYTES: usize>(&mut self, row: usize, col: usize, bytes: [u8; BYTES]) {
        self.scratchpad[row..].as_chunks_mut().0[col] = bytes;
    }

    fn float(&self, source: VectorSource, row: usize, col: usize) -> f32 {
        match source {
            VectorSource::Full(at) => f32::from_le_bytes(self.element(at.row(row), col)),
            VectorSource::Column(at) => f32::from_le_bytes(self.element(at.row(row), 0)),
            VectorSource::Constant(bits) => f32::from_bits(bits),
        }
    }

    fn int16(&self, at: Rows, row: usize, col: usize) -> i16 {
        i16::from_le_bytes(self.element(at.row(row), col))
    }

    /// Writes `value(memory, row, col)` to each element of `dst`.
    fn each<const BYTES: usize>(
        &mut self,
        (dst, rows, cols): (Rows, Term32, Term32),
        value: impl Fn(&Self, usize, usize) -> [u8; BYTES],
    ) {
        for row in 0..rows.index() {
            for col in 0..cols.index() {
                self.set(dst.row(row), col, value(self, row, col));
            }
        }
    }

    /// Carries out a resolved operation that has passed [`Op::check`]. Sequencer operations do nothing here.
    pub fn execute(&mut self, op: &Op) {
        if op.is_empty() {
            return;
        }
        match *op {
            Op::Sync(_) | Op::Scalar(_) | Op::Bound(_) | Op::Loop(_) | Op::Read(_) => {}
            Op::Load(op) => self.each::<4>((op.dst, op.rows, op.cols), |memory, row, col| {
                memory.from(Space::Dram, op.src.row(row)).as_chunks().0[col]
            }),
            Op::Store(op) => {
                for row in 0..op.rows.index() {
                    let bytes = self.scratchpad[op.src.row(row)..][..4 * op.cols.index()].to_vec();
                    self.from_mut(Space::Dram, op.dst.row(row))[..bytes.len()].copy_from_slice(&bytes);
                }
            }
            Op::MatMul(op) => self.each((op.dst, op.rows, op.outputs), |memory, row, output| {
                memory.product(&op, row, output).to_le_bytes()
            }),
            Op::Binary(op) => self.each((op.dst, op.rows, op.cols), |memory, row, col| {
                op.function.apply(memory.float(op.a, row, col), memory.float(op.b, row, col)).to_le_bytes()
            }),
            Op::MulAdd(op) => self.each((op.dst, op.rows, op.cols), |memory, row, col| {
                let [a, b, c] = [op.a, op.b, op.c].map(|source| memory.float(source, row, col));
                add(mul(a, b), c).to_le_bytes()
            }),
            Op::Special(op) => self.each((op.dst, op.rows, op.cols), |memory, row, col| {
                op.function.apply(memory.float(op.src, row, col)).to_le_bytes()
            }),
            Op::Reduce(op) => self.each((op.dst, op.rows, Term32::constant(1)), |memory, row, _| {
                let product = |col| mul(memory.float(op.a, row, col), memory.float(op.b, row, col));
                op.function.apply((0..op.cols.index()).map(product)).to_le_bytes()
            }),
            Op::Quantize(op) => self.each((op.dst, op.rows, op.cols), |memory, row, col| {
                arith::quantize(memory.float(op.src, row, col), memory.float(op.step, row, col)).to_le_bytes()
            }),
            Op::Convert(op) => match op.function {
                ConvertFn::Narrow => self.each((op.dst, op.rows, op.cols), |memory, row, col| {
                    arith::narrow(memory.float(VectorSource::Full(op.src), row, col)).to_le_bytes()
                }),
                ConvertFn::Widen => self.each((op.dst, op.rows, op.cols), |memory, row, col| {
                    arith::widen(memory.int16(op.src, row, col) as u16).to_le_bytes()
                }),
            },
            Op::Move(op) => {
                self.each((op.dst, op.rows, op.cols), |memory, row, col| {
                    memory.float(op.src, row, col).to_le_bytes()
                });
            }
            Op::Mask(op) => self.each((op.dst, op.rows, op.cols), |memory, row, col| {
                let source = if op.band(row).contains(&col) { VectorSource::Full(op.dst) } else { op.fill };
                memory.float(source, row, col).to_le_bytes()
            }),
            Op::TopK(op) => self.top_k(&op),
            Op::Find(op) => self.find(&op),
            Op::Pack(op) => self.pack(&op),
        }
    }

    fn product(&self, op: &MatMul, row: usize, output: usize) -> f32 {
        let tile = |stored_row: usize| self.from(op.weights.space, op.weights.tile(stored_row / TILE_ROWS));
        let weight = |stored_row: usize, col: usize| {
            let (tile, within) = (tile(stored_row), stored_row % TILE_ROWS);
            i64::from(op.format.code(tile, within, col))
                * i64::from(op.format.group_scale(tile, within, col / GROUP))
        };
        let activations =
            (0..op.inputs.index()).map(|input| (input, i64::from(self.int16(op.src, row, input))));
        let (sum, row_scale): (i64, _) = match op.orientation {
            Orientation::Plain => (
                activations.map(|(input, x)| x * weight(output, input)).sum(),
                format::row_scale(tile(output), output % TILE_ROWS),
            ),
            Orientation::Transposed => (activations.map(|(input, x)| x * weight(input, output)).sum(), 1.0),
        };
        let sum = sum << (i64::BITS - SUM_BITS) >> (i64::BITS - SUM_BITS);
        arith::scale_sum(sum, row_scale, self.float(VectorSource::Column(op.step), row, 0))
    }

    fn top_k(&mut self, op: &TopK) {
        for row in 0..op.rows.index() {
            let mut order: Vec<usize> = (0..op.cols.index()).collect();
            // The sort is stable, so ties keep the lower column first.
            order.sort_by_cached_key(|&col| {
                std::cmp::Reverse(arith::rank(self.float(VectorSource::Full(op.src), row, col)))
            });
            for (place, col) in order.into_iter().enumerate() {
                self.set(op.dst.row(row), col, f32::from(place < op.count as usize).to_le_bytes());
            }
        }
    }

    fn find(&mut self, op: &Find) {
        let found: Vec<usize> = (0..op.rows.index()).filter(|&row| self.word(op.src.row(row)) != 0).collect();
        for (place, word) in std::iter::once(found.len()).chain(found).enumerate() {
            self.set(op.dst.index(), place, (word as u32).to_le_bytes());
        }
    }

    fn pack(&mut self, op: &Pack) {
        for row in 0..op.rows.index() {
            let slot = (op.first.index() + row) % op.capacity as usize;
            let (tile, within) = (op.dst.tile(slot / TILE_ROWS), slot % TILE_ROWS);
            let scale = self.float(VectorSource::Column(op.scale), row, 0);
            format::set_row_scale(self.from_mut(op.dst.space, tile), within, scale);
            for col in 0..op.cols.index().next_multiple_of(GROUP) {
                let code = if col < op.cols.index() { self.int16(op.src, row, col) } else { 0 };
                let code = op.format.packed_code(code);
                op.format.set_code(self.from_mut(op.dst.space, tile), within, col, code);
            }
        }
    }
}

impl Mask {
    /// The columns that a row keeps, for an operation that has passed its checks.
    pub fn band(&self, row: usize) -> std::ops::Range<usize> {
        let end = self.last.offset + (row / self.repeat as usize) as i64 + 1;
        let within_row = |col: i64| col.clamp(0, self.cols.offset) as usize;
        within_row(end - i64::from(self.width))..within_row(end)
    }
}
