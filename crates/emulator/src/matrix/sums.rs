//! The inner kernel: exact sums of products in 32-bit lanes, for a few rows at a time.

use millstream_isa::LINE_BYTES;

use super::FEW_ROWS;
use super::codes::{Codes, Known};
use super::unpack::{self, Block, Panel, each_step};
use crate::prefetch::Prefetcher;
use crate::simd::Simd;

/// The most blocks in a panel of byte codes. Each moves a [`Total`] at most 2²³ away from its estimate.
pub(super) const MOST_BLOCKS: usize = 128;
/// The same for `w16`, where each moves it at most 255 × 2²⁰ + 2¹⁶.
pub(super) const MOST_WIDE_BLOCKS: usize = 8;

/// Sixteen 48-bit sums. Each is the one number within 2³¹ of `estimate × 2¹⁶` whose low 32 bits are `wrapped`.
#[derive(Clone, Copy)]
pub(super) struct Total<S: Simd> {
    estimate: S::V,
    wrapped: S::V,
}

impl<S: Simd> Total<S> {
    #[inline(always)]
    pub(super) fn zero(s: S) -> Self {
        Self { estimate: s.splat(0), wrapped: s.splat(0) }
    }

    /// The same sums, with their top 32 bits for an estimate.
    #[inline(always)]
    pub(super) fn corrected(self, s: S) -> Self {
        let error = s.sub(self.wrapped, s.shl(self.estimate, 16));
        Self { estimate: s.add(self.estimate, s.shr_signed(error, 16)), ..self }
    }

    /// Rounds once: both 24-bit halves are exact in f32, so only their sum rounds.
    #[inline(always)]
    pub(super) fn to_float(self, s: S) -> S::V {
        let upper = s.to_float(s.shr_signed(self.corrected(s).estimate, 8));
        let lower = s.to_float(s.and(self.wrapped, s.splat(0x00ff_ffff)));
        s.float_add(s.float_mul(upper, s.splat_float(16_777_216.0)), lower)
    }
}

/// Rows of activations, with a line for each block.
#[derive(Clone, Copy)]
pub(super) struct Activations {
    pub(super) first: *const u8,
    pub(super) stride: usize,
}

impl Activations {
    #[inline(always)]
    fn lines<const ROWS: usize>(self, block: usize) -> [*const u8; ROWS] {
        std::array::from_fn(|row| self.first.wrapping_add(row * self.stride + block * LINE_BYTES))
    }
}

/// Adds a panel's products with each of so many rows of activations to that row's total, in runs of as many rows as
/// the registers hold. The totals of each tile start [`FEW_ROWS`] after those of the one before.
///
/// # Safety
/// The panel must be readable, with no more blocks than its codes allow, and so must the rows.
#[inline(always)]
pub(super) unsafe fn add_panel<S: Simd, C: Known>(
    s: S,
    panel: &Panel<S>,
    (mut activations, mut rows): (Activations, usize),
    mut totals: &mut [Total<S>],
    shared_prefetcher: &mut Prefetcher,
) {
    let mut prefetcher = *shared_prefetcher;
    macro_rules! runs {
        ($($run:literal if $longest:pat),+) => {$(
            if const { matches!(C::CODES.longest_run::<S>(), $longest) } {
                while rows >= $run {
                    // SAFETY: the caller's promise.
                    unsafe { add_run::<S, C, $run>(s, panel, activations, totals, &mut prefetcher) };
                    activations.first = activations.first.wrapping_add($run * activations.stride);
                    (totals, rows) = (&mut totals[$run..], rows - $run);
                }
            }
        )+};
    }
    runs!(8 if 8, 6 if 6, 4 if 4.., 3 if 3.., 2 if 2.., 1 if 1..);
    *shared_prefetcher = prefetcher;
}

/// The tiles of a panel take turns block by block, so that all their streams keep flowing.
#[inline(always)]
unsafe fn add_run<S: Simd, C: Known, const ROWS: usize>(
    s: S,
    panel: &Panel<S>,
    activations: Activations,
    totals: &mut [Total<S>],
    prefetcher: &mut Prefetcher,
) {
    let tiles = if ROWS > FEW_ROWS { 1 } else { panel.tiles };
    for (number, block) in panel.blocks.clone().enumerate() {
        let lines = activations.lines::<ROWS>(number);
        for turn in 0..tiles {
            let tile = panel.tile.wrapping_add(turn * panel.spacing);
            let totals = totals[turn * FEW_ROWS..].first_chunk_mut().expect("each row has a total");
            // SAFETY: the caller's promise.
            unsafe {
                let stored = Block::<S, C>::of(s, tile, block);
                if const { C::CODES.is_wide() } {
                    add_wide_block(s, stored, &lines, totals, prefetcher);
                    continue;
                }
                let sums = block_sums(s, stored, &lines, prefetcher);
                let scales = match C::CODES {
                    Codes::Stored(_) => unpack::scales::<S, C>(s, tile, block),
                    Codes::Widened { .. } => panel.scales.add(block).read(),
                };
                if const { C::CODES.has_shifts() } {
                    add_shifted(s, sums, scales, totals);
                } else {
                    add_scaled(s, sums, scales, totals);
                }
            }
        }
    }
}

/// The first step replaces the sums.
#[inline(always)]
unsafe fn add_step<S: Simd, const ROWS: usize, const STEP: usize>(
    s: S,
    sums: &mut [S::V; ROWS],
    step: S::V,
    lines: &[*const u8; ROWS],
) {
    for (sum, &line) in sums.iter_mut().zip(lines) {
        // SAFETY: the caller's promise.
        *sum = unsafe {
            if const { STEP == 0 } { s.first_step(step, line) } else { s.dot_step::<STEP>(*sum, step, line) }
        };
    }
}

/// A block's 32 products of a byte and an int16 fit a lane.
#[inline(always)]
unsafe fn block_sums<S: Simd, C: Known, const ROWS: usize>(
    s: S,
    stored: Block<S, C>,
    lines: &[*const u8; ROWS],
    prefetcher: &mut Prefetcher,
) -> [S::V; ROWS] {
    let mut sums = [s.splat(0); ROWS];
    // One row's sum would be a single chain of dependent additions, so its odd steps get a second.
    let mut odd = s.splat(0);
    // SAFETY: the caller's promise.
    unsafe {
        each_step!(C::LAYOUT, |STEP| {
            prefetcher.at_step(STEP, const { C::CODES.most_rounds() });
            let step = s.arrange(stored.codes(s, STEP));
            if const { ROWS == 1 && S::IS_SLOW_TO_ACCUMULATE && !STEP.is_multiple_of(2) } {
                odd = s.dot_step::<STEP>(odd, step, lines[0]);
            } else {
                add_step::<S, ROWS, STEP>(s, &mut sums, step, lines);
            }
        });
    }
    sums[0] = s.add(sums[0], odd);
    sums
}

/// The estimate takes only the high half of each sum.
#[inline(always)]
fn add_scaled<S: Simd, const ROWS: usize>(
    s: S,
    sums: [S::V; ROWS],
    scales: S::V,
    totals: &mut [Total<S>; ROWS],
) {
    for (total, sum) in totals.iter_mut().zip(sums) {
        total.wrapped = s.add(total.wrapped, s.mul(sum, scales));
    }
    let for_high_half = s.shl(scales, 16);
    for (total, sum) in totals.iter_mut().zip(sums) {
        total.estimate = s.dot_pairs(total.estimate, sum, for_high_half);
    }
}

/// The same for scales that are powers of two, as floats. The sums have 24 bits, so their floats are exact.
#[inline(always)]
fn add_shifted<S: Simd, const ROWS: usize>(
    s: S,
    sums: [S::V; ROWS],
    powers: S::V,
    totals: &mut [Total<S>; ROWS],
) {
    let (scales, for_estimate) = (s.round_to_int(powers), s.float_mul(powers, s.splat_float(1.0 / 65_536.0)));
    for (total, sum) in totals.iter_mut().zip(sums) {
        total.wrapped = s.add(total.wrapped, s.mul(sum, scales));
        total.estimate = s.add(total.estimate, s.round_to_int(s.float_mul(s.to_float(sum), for_estimate)));
    }
}

/// Two products of int16s could already overflow a lane. So one sum takes the whole codes, wrapping around, and another
/// their high bytes, for the estimate.
#[inline(always)]
unsafe fn add_wide_block<S: Simd, C: Known, const ROWS: usize>(
    s: S,
    stored: Block<S, C>,
    lines: &[*const u8; ROWS],
    totals: &mut [Total<S>; ROWS],
    prefetcher: &mut Prefetcher,
) {
    let [mut wrapped, mut high] = [[s.splat(0); ROWS]; 2];
    // SAFETY: the caller's promise.
    unsafe {
        each_step!(C::LAYOUT, |STEP| {
            prefetcher.at_step(STEP, const { C::CODES.most_rounds() });
            let step = s.arrange(stored.codes(s, STEP));
            add_step::<S, ROWS, STEP>(s, &mut wrapped, step, lines);
            add_step::<S, ROWS, STEP>(s, &mut high, s.halves_shr_signed(step, 8), lines);
        });
    }
    for (row, total) in totals.iter_mut().enumerate() {
        total.wrapped = s.add(total.wrapped, wrapped[row]);
        total.estimate = s.add(total.estimate, s.shr_signed(high[row], 8));
    }
}
