//! The inner kernel of a matrix product: one tile of weights against a few rows of activations.

use millstream_isa::Format;
use millstream_isa::format::{BLOCK_STEPS, Coding, Plane};

use crate::simd::{Simd, VECTOR_BYTES, prefetch};

/// Blocks after which the low part of a [`Wide`] must be carried: each adds at most 2²² to it.
const BLOCKS_PER_CARRY: usize = 256;
/// The same for `w16`, where each adds less than 2²⁸.
const WIDE_BLOCKS_PER_CARRY: usize = 4;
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

    /// Rounds carried sums once: both 24-bit halves are exact in f32, so only their sum rounds.
    #[inline(always)]
    pub(crate) fn to_float(self, s: S) -> S::V {
        let upper = s.to_float(s.shr_signed(self.high, 8));
        let lower = s.to_float(s.or(s.shr(s.shl(self.high, 24), 8), self.low));
        s.float_add(s.float_mul(upper, s.splat_float(16_777_216.0)), lower)
    }
}

/// The codes of one step of a block, as halves.
///
/// # Safety
/// The block must be readable up to that step.
#[inline(always)]
pub(crate) unsafe fn codes<S: Simd>(s: S, format: Format, block: *const u8, step: usize) -> S::V {
    // SAFETY: the caller's promise.
    unsafe {
        let (low_line, low_bit) = Plane::LOW.locate(step);
        match format.geometry().coding {
            Coding::Bytes if format.is_wide() => s.load(block.add(step * VECTOR_BYTES)),
            Coding::Bytes => s.load_bytes_as_halves(block.add(step * VECTOR_BYTES / 2)),
            Coding::Levels(levels) => {
                s.look_up_nibble(levels, s.load(block.add(low_line)), low_bit / Plane::LOW.bits)
            }
            Coding::Planes => {
                const LOW_MASK: u32 = ((1 << Plane::LOW.bits) - 1) * 0x0001_0001;
                let plane = format.top_plane();
                let (top_line, top_bit) = plane.locate(step);
                let top = s.halves_shl(s.load(block.add(top_line)), (16 - plane.bits - top_bit) as u32);
                let top =
                    s.and(s.halves_shr_signed(top, (16 - format.code_bits()) as u32), s.splat(!LOW_MASK));
                let low = s.shr(s.load(block.add(low_line)), low_bit as u32);
                s.or(top, s.and(low, s.splat(LOW_MASK)))
            }
        }
    }
}

/// Adds one block's products to a sum for each row of activations.
#[inline(always)]
unsafe fn add_block<S: Simd, const ROWS: usize>(
    s: S,
    format: Format,
    (tile, activations): (*const u8, *const u32),
    block: usize,
    sums: &mut [S::V; ROWS],
) {
    // SAFETY: the promise of the kernel's caller.
    unsafe {
        let (weights, lines) =
            (tile.add(format.block_offset(block)), activations.add(block * ROWS * BLOCK_STEPS));
        for line in 0..format.code_bits() + usize::from(format.has_group_scales()) {
            prefetch(weights.wrapping_add(PREFETCH_BYTES + line * VECTOR_BYTES));
        }
        // One row's sum would be a single chain of dependent additions, so its odd steps get a second.
        let mut odd = s.splat(0);
        macro_rules! steps {
            ($($step:literal)+) => {$(
                let step = codes(s, format, weights, $step);
                for (row, sum) in sums.iter_mut().enumerate() {
                    let sum = if ROWS == 1 && $step % 2 == 1 { &mut odd } else { sum };
                    *sum = s.dot_pairs(*sum, step, s.splat(lines.add(row * BLOCK_STEPS + $step).read()));
                }
            )+};
        }
        // Unrolled by hand, so that the shifts that unpack the codes are constants.
        steps!(0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15);
        if ROWS == 1 {
            sums[0] = s.add(sums[0], odd);
        }
    }
}

/// The carried sums of a tile's 16 rows with each of `ROWS` rows of activations.
///
/// `activations` holds, for each block, a line for each row. For `w16`, rows come in pairs, of the signed high
/// bytes and the unsigned low bytes of a real row, and only the first half of the results is used.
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
    let run = if format.is_wide() { WIDE_BLOCKS_PER_CARRY } else { BLOCKS_PER_CARRY };
    let mut first = 0;
    while first < blocks {
        let run = first..blocks.min(first + run);
        first = run.end;
        if format.is_wide() {
            let mut sums = [s.splat(0); ROWS];
            for block in run {
                // SAFETY: the caller's promise.
                unsafe { add_block(s, format, (tile, activations), block, &mut sums) };
            }
            for (total, &[high, low]) in totals.iter_mut().zip(sums.as_chunks().0) {
                total.high = s.add(total.high, s.shr_signed(high, 8));
                total.low = s.add(s.add(total.low, low), s.shr(s.shl(high, 24), 16));
            }
        } else {
            for block in run {
                // SAFETY: the caller's promise.
                unsafe { add_scaled_block(s, format, (tile, activations), block, &mut totals) };
            }
        }
        for total in &mut totals {
            *total = total.carried(s);
        }
    }
    totals
}

/// Adds one block's products, times their group scales.
#[inline(always)]
unsafe fn add_scaled_block<S: Simd, const ROWS: usize>(
    s: S,
    format: Format,
    (tile, activations): (*const u8, *const u32),
    block: usize,
    totals: &mut [Wide<S>; ROWS],
) {
    // A block's sum starts at 2¹⁵, so that flipping that bit leaves two signed halves which add up to it.
    // Multiplying by the group scale is then two more `dot_pairs`, and nothing needs 64-bit lanes.
    let bias = s.splat(0x8000);
    let mut sums = [bias; ROWS];
    // SAFETY: the promise of the kernel's caller.
    let scale = unsafe {
        add_block(s, format, (tile, activations), block, &mut sums);
        if format.has_group_scales() {
            s.load_bytes_as_lanes(tile.add(format.scales_offset(block)))
        } else {
            s.splat(1)
        }
    };
    let (for_low, for_high) = (s.and(scale, s.splat(0xffff)), s.shl(scale, 16));
    for (total, sum) in totals.iter_mut().zip(sums) {
        total.low = s.dot_pairs(total.low, s.xor(sum, bias), for_low);
        total.high = s.dot_pairs(total.high, sum, for_high);
    }
}
