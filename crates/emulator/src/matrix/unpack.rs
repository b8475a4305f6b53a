//! Turns a block of any format into steps of 16-bit codes.

use std::mem::MaybeUninit;
use std::ops::Range;

use millstream_isa::Format;
use millstream_isa::format::{BLOCK_STEPS, Coding, Plane};

use super::FEW_ROWS;
use crate::prefetch::Prefetcher;
use crate::simd::{Field, Simd, VECTOR_BYTES};

/// Blocks that are unpacked at once. They must stay in the nearest cache.
pub(super) const UNPACKED_BLOCKS: usize = 12;
/// The rounds of prefetching that transposing a block makes: one for each half.
pub(super) const TRANSPOSING_ROUNDS: usize = 2;

/// From how many rows on it pays to unpack a format's codes only once. A comb never has so many.
#[inline(always)]
pub(super) fn rows_to_widen<S: Simd>(format: Format) -> usize {
    let [bytes, levels, planes] = S::ROWS_TO_WIDEN;
    let rows = match format.geometry().coding {
        Coding::Bytes => bytes,
        Coding::Levels(_) => levels,
        Coding::Planes => planes,
    };
    rows.max(FEW_ROWS + 1)
}

/// Runs a statement for each step of a block. Unrolled by hand, so that shifts are constants and steps are registers.
macro_rules! each_step {
    (|$step:ident| $body:expr) => {
        each_step!($step, $body, 0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15)
    };
    ($step:ident, $body:expr, $($number:literal)+) => {{$({
        const $step: usize = $number;
        $body;
    })+}};
}
pub(super) use each_step;

/// The codes of one step of a block, as halves.
///
/// # Safety
/// The block must be readable up to that step.
#[inline(always)]
pub(super) unsafe fn codes<S: Simd>(s: S, format: Format, block: *const u8, step: usize) -> S::V {
    let (low_line, low_bit) = Plane::LOW.locate(step);
    // SAFETY: the caller's promise.
    unsafe {
        match format.geometry().coding {
            Coding::Bytes if format.is_wide() => s.load(block.wrapping_add(step * VECTOR_BYTES)),
            Coding::Bytes => s.load_bytes_as_halves(block.wrapping_add(step * VECTOR_BYTES / 2)),
            Coding::Levels(levels) => {
                s.look_up_nibble(levels, s.load(block.wrapping_add(low_line)), low_bit / Plane::LOW.bits)
            }
            Coding::Planes => {
                let (top, in_high_byte) = (format.top_plane(), low_bit >= 8);
                let (top_line, top_bit) = top.locate(if in_high_byte { step - 2 } else { step });
                let tops =
                    spread_tops(s, s.load(block.wrapping_add(top_line)), top_bit as u32, top.bits as u32);
                let fields = [
                    Field {
                        bytes: s.load(block.wrapping_add(low_line)),
                        lowest: low_bit as u32 % 8,
                        bits: 4,
                    },
                    Field { bytes: tops, lowest: top_bit as u32 % 8, bits: top.bits as u32 },
                ];
                s.join_fields(fields, in_high_byte)
            }
        }
    }
}

/// A block's group scales, as lanes.
///
/// # Safety
/// The tile must be readable up to that block.
#[inline(always)]
pub(super) unsafe fn scales<S: Simd>(s: S, format: Format, tile: *const u8, block: usize) -> S::V {
    match format.has_group_scales() {
        // SAFETY: the caller's promise.
        true => unsafe { s.load_bytes_as_lanes(tile.add(format.scales_offset(block))) },
        false => s.splat(1),
    }
}

/// The low bits of a step and of the next but one lie a byte apart. This moves their top bits as far apart, so that both
/// are joined for the price of one. `top_bit` is where the first's start in their words.
#[inline(always)]
fn spread_tops<S: Simd>(s: S, top: S::V, top_bit: u32, top_bits: u32) -> S::V {
    if top_bit < 8 {
        s.select(0x00ff_00ff, top, s.shl(top, 8 - 2 * top_bits))
    } else {
        s.select(0x00ff_00ff, s.shr(top, 8), s.shr(top, 2 * top_bits))
    }
}

/// The same consecutive blocks of one tile, or of the few that a comb reads side by side.
pub(super) struct Panel<S: Simd> {
    pub(super) tile: *const u8,
    pub(super) tiles: usize,
    /// Bytes from one tile to the next.
    pub(super) spacing: usize,
    pub(super) blocks: Range<usize>,
    /// For widened codes, each block's scales as lanes.
    pub(super) scales: *const S::V,
}

/// Room for a panel that has been unpacked: the start of a `w16` tile, and each block's scales.
#[repr(C)]
pub(super) struct Unpacked<S: Simd> {
    /// Where a tile has its row scales.
    unused: MaybeUninit<S::V>,
    blocks: [MaybeUninit<[S::V; BLOCK_STEPS]>; UNPACKED_BLOCKS],
    scales: [MaybeUninit<S::V>; UNPACKED_BLOCKS],
}

impl<S: Simd> Unpacked<S> {
    #[inline(always)]
    pub(super) fn new() -> Self {
        Self {
            unused: MaybeUninit::uninit(),
            blocks: [const { MaybeUninit::uninit() }; UNPACKED_BLOCKS],
            scales: [const { MaybeUninit::uninit() }; UNPACKED_BLOCKS],
        }
    }

    fn panel(&self, blocks: usize) -> Panel<S> {
        Panel {
            tile: std::ptr::from_ref(self).cast(),
            tiles: 1,
            spacing: 0,
            blocks: 0..blocks,
            scales: self.scales.as_ptr().cast(),
        }
    }

    /// # Safety
    /// The panel must be readable.
    #[inline(always)]
    pub(super) unsafe fn widen(&mut self, s: S, format: Format, panel: &Panel<S>) -> Panel<S> {
        for (number, block) in panel.blocks.clone().enumerate() {
            let steps = self.blocks[number].as_mut_ptr().cast::<S::V>();
            // SAFETY: the caller's promise.
            unsafe {
                let stored = panel.tile.add(format.block_offset(block));
                each_step!(|STEP| steps.add(STEP).write(codes(s, format, stored, STEP)));
                self.scales[number].write(scales(s, format, panel.tile, block));
            }
        }
        self.panel(panel.blocks.len())
    }

    /// Turns 16 columns of each of some tiles to face the plain way. `columns` is where the first tile has them.
    ///
    /// # Safety
    /// Half a block must be readable there, and likewise in the others.
    #[inline(always)]
    pub(super) unsafe fn transpose(
        &mut self,
        s: S,
        format: Format,
        columns: *const u8,
        stride: usize,
        tiles: usize,
        prefetcher: &mut Prefetcher,
    ) -> Panel<S> {
        for half in 0..tiles.next_multiple_of(2) {
            // A last half with no tile meets activations of zero, so any tile will do.
            let from = columns.wrapping_add(half.min(tiles - 1) * stride);
            prefetcher.round();
            let mut steps = [s.splat(0); BLOCK_STEPS / 2];
            for (number, step) in steps.iter_mut().enumerate() {
                // SAFETY: the caller's promise.
                *step = unsafe { codes(s, format, from, number) };
            }
            let halves = self.blocks[half / 2].as_mut_ptr().cast::<[S::V; BLOCK_STEPS / 2]>();
            // SAFETY: a block has two halves.
            unsafe { halves.add(half % 2).write(s.transpose_steps(steps)) };
            if !format.is_wide() {
                self.scales[half / 2].write(s.splat(1));
            }
        }
        self.panel(tiles.div_ceil(2))
    }
}
