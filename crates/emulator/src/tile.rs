//! The inner kernel of a matrix product: one tile of weights against a few rows of activations.

use millstream_isa::Format;
use millstream_isa::format::{BLOCK_STEPS, W4_LEVELS};

use crate::simd::{Simd, VECTOR_BYTES};

/// Blocks after which the low part of a [`Wide`] must be carried: each adds at most 2²² to it.
const BLOCKS_PER_CARRY: usize = 256;
/// How far ahead weights are prefetched. The hardware's own prefetcher stops at every page.
const PREFETCH_BYTES: usize = 4096;

/// Sixteen 48-bit sums, each `high × 2¹⁶ + low`.
#[derive(Clone, Copy)]
pub(crate) struct Wide<S: Simd> {
    high: S::V,
    low: S::V,
}

impl<S: Simd> Wide<S> {
    /// The same sums with `low` from 0 to 2¹⁶ − 1.
    #[inline(always)]
    fn carried(self, s: S) -> Self {
        Self { high: s.add(self.high, s.shr_signed(self.low, 16)), low: s.and(self.low, s.splat(0xffff)) }
    }

    /// `self × 256 + other`, for sums that are carried.
    #[inline(always)]
    pub(crate) fn join_bytes(self, s: S, other: Self) -> Self {
        Self { high: s.add(s.shl(self.high, 8), other.high), low: s.add(s.shl(self.low, 8), other.low) }
            .carried(s)
    }

    /// Rounds carried sums once: both 24-bit halves are exact in f32, so only their sum rounds.
    #[inline(always)]
    pub(crate) fn to_float(self, s: S) -> S::V {
        let upper = s.to_float(s.shr_signed(self.high, 8));
        let lower = s.to_float(s.or(s.shr(s.shl(self.high, 24), 8), self.low));
        s.float_add(s.float_mul(upper, s.splat_float(16_777_216.0)), lower)
    }
}

/// The codes of steps `4 × quarter` to `4 × quarter + 3` of a block, as halves.
///
/// # Safety
/// The block must be readable.
#[inline(always)]
pub(crate) unsafe fn codes<S: Simd>(s: S, format: Format, block: *const u8, quarter: usize) -> [S::V; 4] {
    let mut codes = [s.splat(0); 4];
    // SAFETY: every offset is below `format.block_bytes()`.
    unsafe {
        if format == Format::W4 {
            return s.look_up_nibbles(&W4_LEVELS, s.load(block.add(quarter * VECTOR_BYTES)));
        }
        for (nibble, code) in codes.iter_mut().enumerate() {
            let step = 4 * quarter + nibble;
            *code = match format.code_bits() {
                16 => s.load(block.add(step * VECTOR_BYTES)),
                8 => s.load_bytes_as_halves(block.add(step * VECTOR_BYTES / 2)),
                bits => {
                    let (top_bits, top_at) = (bits - 4, step * (bits - 4));
                    let top = s.load(block.add((4 + top_at / 16) * VECTOR_BYTES));
                    let top = s.halves_shl(top, (16 - top_bits - top_at % 16) as u32);
                    let top = s.and(s.halves_shr_signed(top, (16 - bits) as u32), s.splat(0xfff0_fff0));
                    let low = s.shr(s.load(block.add(quarter * VECTOR_BYTES)), 4 * nibble as u32);
                    s.or(top, s.and(low, s.splat(0x000f_000f)))
                }
            };
        }
    }
    codes
}

/// The carried sums of a tile's 16 rows with each of `ROWS` rows of activations.
///
/// `activations` holds, for each block, a line for each row. For `w16` they must be single bytes, so that in
/// every format a block's sum fits its lane.
///
/// # Safety
/// A tile of `blocks` blocks, and `blocks × ROWS` lines of activations, must be readable.
#[inline(always)]
pub(crate) unsafe fn sums<S: Simd, const ROWS: usize>(
    s: S,
    format: Format,
    tile: *const u8,
    blocks: usize,
    activations: *const u32,
) -> [Wide<S>; ROWS] {
    let mut totals = [Wide { high: s.splat(0), low: s.splat(0) }; ROWS];
    // A block's sum starts at 2¹⁵, so that flipping that bit leaves two signed halves which add up to it.
    // Multiplying by the group scale is then two more `dot_pairs`, and nothing needs 64-bit lanes.
    let bias = s.splat(0x8000);
    for block in 0..blocks {
        // SAFETY: the caller's promise.
        unsafe {
            let (weights, lines) =
                (tile.add(format.block_offset(block)), activations.add(block * ROWS * BLOCK_STEPS));
            for line in 0..format.code_bits() + usize::from(format.has_group_scales()) {
                s.prefetch(weights.wrapping_add(PREFETCH_BYTES + line * VECTOR_BYTES));
            }
            let mut block_sums = [bias; ROWS];
            macro_rules! quarters {
                ($($quarter:literal)+) => {$(
                    for (nibble, code) in codes(s, format, weights, $quarter).into_iter().enumerate() {
                        for (row, sum) in block_sums.iter_mut().enumerate() {
                            let pair = lines.add(row * BLOCK_STEPS + 4 * $quarter + nibble).read();
                            *sum = s.dot_pairs(*sum, code, s.splat(pair));
                        }
                    }
                )+};
            }
            // Unrolled by hand, so that the shifts that unpack the codes are constants.
            quarters!(0 1 2 3);
            let scale = match format.has_group_scales() {
                true => s.load_bytes_as_lanes(tile.add(format.scales_offset(block))),
                false => s.splat(1),
            };
            let (for_low, for_high) = (s.and(scale, s.splat(0xffff)), s.shl(scale, 16));
            for (total, sum) in totals.iter_mut().zip(block_sums) {
                total.low = s.dot_pairs(total.low, s.xor(sum, bias), for_low);
                total.high = s.dot_pairs(total.high, sum, for_high);
            }
        }
        if (block + 1) % BLOCKS_PER_CARRY == 0 || block + 1 == blocks {
            for total in &mut totals {
                *total = total.carried(s);
            }
        }
    }
    totals
}
