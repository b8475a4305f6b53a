//! Turns a block of any format into steps of 16-bit codes.

use std::mem::MaybeUninit;
use std::ops::Range;

use millstream_isa::Format;
use millstream_isa::format::{BLOCK_STEPS, Coding, Plane};

use crate::simd::{Simd, VECTOR_BYTES};

/// Blocks that are unpacked at once. They must stay in the nearest cache.
pub(super) const UNPACKED_BLOCKS: usize = 12;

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
                let words = [s.load(block.wrapping_add(low_line)), s.load(block.wrapping_add(top_line))];
                let bytes = join_planes(s, words, low_bit as u32 % 8, top_bit as u32, top.bits as u32);
                let leading = if in_high_byte { bytes } else { s.halves_shl(bytes, 8) };
                s.halves_shr_signed(leading, 16 - format.code_bits() as u32)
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

/// The codes of a step and of the next but one, at the top of each half's two bytes. Their low bits already lie a byte
/// apart, so both are joined for the price of one. `low_bit` and `top_bit` are where the first starts in its words.
#[inline(always)]
fn join_planes<S: Simd>(s: S, [low, top]: [S::V; 2], low_bit: u32, top_bit: u32, top_bits: u32) -> S::V {
    let apart = if top_bit < 8 {
        s.select(0x00ff_00ff, top, s.shl(top, 8 - 2 * top_bits))
    } else {
        s.select(0x00ff_00ff, s.shr(top, 8), s.shr(top, 2 * top_bits))
    };
    let low = if low_bit == 0 { s.shl(low, 4 - top_bits) } else { s.shr(low, top_bits) };
    s.select((0xff00 >> top_bits & 0xff) * 0x0101_0101, s.shl(apart, 8 - top_bits - top_bit % 8), low)
}

/// Consecutive blocks of a tile.
pub(super) struct Panel<S: Simd> {
    pub(super) tile: *const u8,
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
    ) -> Panel<S> {
        for half in 0..tiles.next_multiple_of(2) {
            // A last half with no tile meets activations of zero, so any tile will do.
            let from = columns.wrapping_add(half.min(tiles - 1) * stride);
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
