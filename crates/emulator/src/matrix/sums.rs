//! The inner kernel: exact sums of products in 32-bit lanes, for a few rows at a time.

use millstream_isa::format::BLOCK_STEPS;
use millstream_isa::{Format, LINE_BYTES};

use super::unpack::{self, Panel, each_step};
use crate::simd::{Simd, prefetch};

/// The most blocks in a panel of byte codes. Each adds at most 2²² to the low part of a [`Total`].
pub(super) const MOST_BLOCKS: usize = 64;
/// The same for `w16`, where the low bytes of each add up to 255 × 2²⁰ to a lane.
pub(super) const MOST_WIDE_BLOCKS: usize = 8;

/// Sixteen 48-bit sums, each `high × 2¹⁶ + low`. Between panels, `low` is from 0 to 2¹⁶ − 1.
#[derive(Clone, Copy)]
pub(super) struct Total<S: Simd> {
    high: S::V,
    low: S::V,
}

impl<S: Simd> Total<S> {
    #[inline(always)]
    pub(super) fn zero(s: S) -> Self {
        Self { high: s.splat(0), low: s.splat(0) }
    }

    #[inline(always)]
    fn carried(self, s: S) -> Self {
        Self { high: s.add(self.high, s.shr_signed(self.low, 16)), low: s.and(self.low, s.splat(0xffff)) }
    }

    /// Rounds once: both 24-bit halves are exact in f32, so only their sum rounds.
    #[inline(always)]
    pub(super) fn to_float(self, s: S) -> S::V {
        let upper = s.to_float(s.shr_signed(self.high, 8));
        let lower = s.to_float(s.select(0x00ff_0000, s.shl(self.high, 16), self.low));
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

/// Asks for later weights at an even pace. A burst of requests would stall the arithmetic behind it.
#[derive(Clone, Copy)]
pub(super) struct Stream {
    pub(super) next: *const u8,
    /// Bytes to go on by at each request: at most a line.
    pub(super) pace: usize,
}

impl Stream {
    #[inline(always)]
    fn request(&mut self) {
        prefetch(self.next);
        self.next = self.next.wrapping_add(self.pace);
    }
}

/// How a panel holds its codes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Codes {
    Stored(Format),
    /// Laid out as `w16`, though they fit a byte.
    Widened,
}

impl Codes {
    #[inline(always)]
    fn layout(self) -> Format {
        match self {
            Self::Stored(format) => format,
            Self::Widened => Format::W16,
        }
    }

    /// How many requests a block makes of a [`Stream`] for so many rows. One run's are enough to keep up.
    #[inline(always)]
    pub(super) fn requests<S: Simd>(self, rows: usize) -> usize {
        let runs = match self {
            Self::Stored(Format::W16) => rows.div_ceil(S::MATRIX_ROWS / 2),
            _ => rows / S::MATRIX_ROWS + (rows % S::MATRIX_ROWS).count_ones() as usize,
        };
        runs * self.requests_per_run()
    }

    #[inline(always)]
    fn requests_per_run(self) -> usize {
        match self {
            Self::Stored(format) => format.code_bits() + 1,
            Self::Widened => Format::W8.code_bits() + 1,
        }
    }
}

/// Adds a panel's products with each row of activations to that row's total, in runs of as many rows as
/// the registers hold.
///
/// # Safety
/// The panel must be readable, with no more blocks than its codes allow, and so must a row for each total.
#[inline(always)]
pub(super) unsafe fn add_panel<S: Simd>(
    s: S,
    codes: Codes,
    panel: &Panel<S>,
    mut activations: Activations,
    mut totals: &mut [Total<S>],
    shared_stream: &mut Stream,
) {
    let mut stream = *shared_stream;
    macro_rules! runs {
        ($most:expr, [$($rows:literal)+], |$run:ident| $add:expr) => {$(
            while $rows <= $most && totals.len() >= $rows {
                let $run;
                ($run, totals) = totals.split_first_chunk_mut::<$rows>().expect("there are enough");
                // SAFETY: the caller's promise.
                unsafe { $add };
                activations.first = activations.first.wrapping_add($rows * activations.stride);
            }
        )+};
    }
    if codes == Codes::Stored(Format::W16) {
        runs!(S::MATRIX_ROWS / 2, [4 3 2 1], |run| add_wide(s, panel, activations, run, &mut stream));
    } else {
        runs!(S::MATRIX_ROWS, [8 4 2 1], |run| add_scaled(s, codes, panel, activations, run, &mut stream));
    }
    *shared_stream = stream;
}

#[inline(always)]
unsafe fn add_step<S: Simd, const ROWS: usize, const STEP: usize>(
    s: S,
    sums: &mut [S::V; ROWS],
    step: S::V,
    lines: &[*const u8; ROWS],
) {
    for row in 0..ROWS {
        // SAFETY: the caller's promise.
        sums[row] = unsafe { s.dot_step::<STEP>(sums[row], step, lines[row]) };
    }
}

/// A block's 32 products of a byte and an int16 fit a lane. That sum starts at 2¹⁵, so that flipping that bit leaves
/// two signed halves which add up to it. Multiplying by the group scale is then two more `dot_pairs`.
#[inline(always)]
unsafe fn add_scaled<S: Simd, const ROWS: usize>(
    s: S,
    codes: Codes,
    panel: &Panel<S>,
    activations: Activations,
    totals: &mut [Total<S>; ROWS],
    stream: &mut Stream,
) {
    let (format, bias, requests) = (codes.layout(), s.splat(0x8000), codes.requests_per_run());
    let mut running = *totals;
    for (number, block) in panel.blocks.clone().enumerate() {
        let mut sums = [bias; ROWS];
        // One row's sum would be a single chain of dependent additions, so its odd steps get a second.
        let mut odd = s.splat(0);
        // SAFETY: the caller's promise.
        let scales = unsafe {
            let stored = panel.tile.add(format.block_offset(block));
            let lines = activations.lines::<ROWS>(number);
            each_step!(|STEP| {
                if (STEP * requests) % BLOCK_STEPS < requests {
                    stream.request();
                }
                let step = s.arrange(unpack::codes(s, format, stored, STEP));
                if ROWS == 1 && !STEP.is_multiple_of(2) {
                    odd = s.dot_step::<STEP>(odd, step, lines[0]);
                } else {
                    add_step::<S, ROWS, STEP>(s, &mut sums, step, &lines);
                }
            });
            match codes {
                Codes::Stored(format) => unpack::scales(s, format, panel.tile, block),
                Codes::Widened => panel.scales.add(block).read(),
            }
        };
        if ROWS == 1 {
            sums[0] = s.add(sums[0], odd);
        }
        let (for_low, for_high) = (s.and(scales, s.splat(0xffff)), s.shl(scales, 16));
        for (total, sum) in running.iter_mut().zip(sums) {
            total.high = s.dot_pairs(total.high, sum, for_high);
            total.low = s.dot_pairs(total.low, s.xor(sum, bias), for_low);
        }
    }
    for (total, running) in totals.iter_mut().zip(running) {
        *total = running.carried(s);
    }
}

/// Two products of int16s could already overflow a lane. So one sum takes the codes' high bytes, and another the whole
/// codes, wrapping around. The first gives the top of the exact sum so nearly that the rest, which the second gives,
/// fits a lane.
#[inline(always)]
unsafe fn add_wide<S: Simd, const ROWS: usize>(
    s: S,
    panel: &Panel<S>,
    activations: Activations,
    totals: &mut [Total<S>; ROWS],
    stream: &mut Stream,
) {
    let [mut wrapped, mut high] = [[s.splat(0); ROWS]; 2];
    for (number, block) in panel.blocks.clone().enumerate() {
        stream.request();
        // SAFETY: the caller's promise.
        unsafe {
            let stored = panel.tile.add(Format::W16.block_offset(block));
            let lines = activations.lines::<ROWS>(number);
            each_step!(|STEP| {
                stream.request();
                let step = s.arrange(unpack::codes(s, Format::W16, stored, STEP));
                add_step::<S, ROWS, STEP>(s, &mut wrapped, step, &lines);
                add_step::<S, ROWS, STEP>(s, &mut high, s.halves_shr_signed(step, 8), &lines);
            });
        }
    }
    for (row, total) in totals.iter_mut().enumerate() {
        let top = s.shr_signed(high[row], 8);
        let rest = s.sub(wrapped[row], s.shl(top, 16));
        *total = Total { high: s.add(total.high, top), low: s.add(total.low, rest) }.carried(s);
    }
}
