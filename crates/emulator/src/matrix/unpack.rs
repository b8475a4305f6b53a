//! Turns a block of any format into steps of 16-bit codes.

use std::marker::PhantomData;
use std::mem::MaybeUninit;
use std::ops::Range;

use millstream_isa::format::{BLOCK_STEPS, Coding, MAX_SHIFT, trellis};
use millstream_isa::{Format, LINE_BYTES};

use super::codes::Known;
use crate::prefetch::Prefetcher;
use crate::simd::{Field, Simd, VECTOR_BYTES};

/// Blocks that are unpacked at once. They must stay in the nearest cache.
pub(super) const UNPACKED_BLOCKS: usize = 12;
/// The rounds of prefetching that transposing a block makes: one for each half.
pub(super) const TRANSPOSING_ROUNDS: usize = 2;

/// For each format, two tables that a nibble can index. A nibble has two codes of two bits, and there is a table for
/// each. Otherwise the second has the levels from the sixteenth on, and fewer levels than that repeat.
const NIBBLE_TABLES: [[[i8; 16]; 2]; Format::ALL.len()] = {
    let (mut tables, mut at) = ([[[0; 16]; 2]; Format::ALL.len()], 0);
    while at < 32 * tables.len() {
        let (format, table, nibble) = (at / 32, at / 16 % 2, at % 16);
        if let Some(levels) = Format::ALL[format].levels() {
            let index = if levels.len() == 4 { nibble >> (2 * table) } else { 16 * table + nibble };
            tables[format][table][nibble] = levels[index % levels.len()];
        }
        at += 1;
    }
    tables
};

/// Runs a statement for each step of a block. Unrolled by hand, so that shifts are constants and steps are registers.
/// Steps that one look-up unpacks together come close together, and step 0 comes first.
macro_rules! each_step {
    ($format:expr, |$step:ident| $body:expr) => {
        if const { $format.is_trellis() } {
            each_step!($step, $body, 0 4 2 6 1 5 3 7 8 12 10 14 9 13 11 15)
        } else {
            each_step!($step, $body, 0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15)
        }
    };
    ($step:ident, $body:expr, $($number:literal)+) => {{$({
        const $step: usize = $number;
        $body;
    })+}};
}
pub(super) use each_step;

/// A block of stored codes.
#[derive(Clone, Copy)]
pub(super) struct Block<S: Simd, C> {
    first: *const u8,
    /// For a trellis code, the low four bits of each index: of the even steps and of the odd ones, in each half-block.
    nibbles: [[S::V; 2]; 2],
    codes: PhantomData<C>,
}

impl<S: Simd, C: Known> Block<S, C> {
    /// # Safety
    /// The tile must be readable up to the end of that block.
    #[inline(always)]
    pub(super) unsafe fn of(s: S, tile: *const u8, block: usize) -> Self {
        let mut stored = Self::at(s, tile.wrapping_add(C::LAYOUT.block_offset(block)));
        if const { C::LAYOUT.is_trellis() } {
            // SAFETY: the caller's promise.
            unsafe {
                let [first, second] = subsets(s, s.load(stored.first), scales::<S, C>(s, tile, block));
                stored.nibbles =
                    [interleave(s, first, stored.ranks(s, 0)), interleave(s, second, stored.ranks(s, 1))];
            }
        }
        stored
    }

    /// The steps from `first` on, in a format that is no trellis code.
    #[inline(always)]
    fn at(s: S, first: *const u8) -> Self {
        Self { first, nibbles: [[s.splat(0); 2]; 2], codes: PhantomData }
    }

    /// The codes of one step, as halves.
    ///
    /// # Safety
    /// The block must be readable up to that step.
    #[inline(always)]
    pub(super) unsafe fn codes(&self, s: S, step: usize) -> S::V {
        // SAFETY: the caller's promise.
        unsafe {
            if const { C::LAYOUT.is_wide() } {
                s.load(self.first.wrapping_add(step * VECTOR_BYTES))
            } else if const { matches!(C::LAYOUT.geometry().coding, Coding::Bytes) } {
                s.load_bytes_as_halves(self.first.wrapping_add(step * VECTOR_BYTES / 2))
            } else if const { matches!(C::LAYOUT.geometry().coding, Coding::Planes) } {
                self.plane_codes(s, step)
            } else if const { C::LAYOUT.is_trellis() } {
                self.trellis_codes(s, step)
            } else {
                let (line, bit) = const { C::LAYOUT.low_plane() }.locate(step);
                let table = &NIBBLE_TABLES[C::LAYOUT as usize][bit % 4 / 2];
                s.look_up_nibble(table, s.load(self.first.wrapping_add(line)), bit / 4)
            }
        }
    }

    #[inline(always)]
    unsafe fn plane_codes(&self, s: S, step: usize) -> S::V {
        let (low, top) = const { (C::LAYOUT.low_plane(), C::LAYOUT.top_plane()) };
        let (low_line, low_bit) = low.locate(step);
        let in_high_byte = low_bit >= 8;
        let (top_line, top_bit) = top.locate(if in_high_byte { step - 2 } else { step });
        // SAFETY: the caller's promise.
        let (lows, tops) =
            unsafe { (s.load(self.first.wrapping_add(low_line)), s.load(self.first.wrapping_add(top_line))) };
        let tops = spread_tops(s, tops, top_bit as u32, top.bits as u32);
        let fields = [
            Field { bytes: lows, lowest: low_bit as u32 % 8, bits: 4 },
            Field { bytes: tops, lowest: top_bit as u32 % 8, bits: top.bits as u32 },
        ];
        s.join_fields(fields, in_high_byte)
    }

    /// Two bits of the rank of each step in one half of a trellis code. A rank of one bit comes with a stray one, which a
    /// repeated table ignores.
    #[inline(always)]
    unsafe fn ranks(&self, s: S, half: usize) -> S::V {
        // SAFETY: the caller's promise.
        unsafe {
            match trellis::pair_line(C::LAYOUT.code_bits(), half) {
                Some(line) => s.load(self.first.wrapping_add(line * LINE_BYTES)),
                None => s.shr(self.last_line(s), half as u32),
            }
        }
    }

    #[inline(always)]
    unsafe fn last_line(&self, s: S) -> S::V {
        // SAFETY: the caller's promise.
        unsafe { s.load(self.first.wrapping_add(C::LAYOUT.block_bytes() - LINE_BYTES)) }
    }

    #[inline(always)]
    unsafe fn trellis_codes(&self, s: S, step: usize) -> S::V {
        let (half, within) = (step / (BLOCK_STEPS / 2), step % (BLOCK_STEPS / 2));
        let (nibbles, tables) = (self.nibbles[half][within % 2], &NIBBLE_TABLES[C::LAYOUT as usize]);
        if const { C::LAYOUT.code_bits() == 4 } {
            // SAFETY: the caller's promise.
            let bytes = unsafe { self.last_line(s) };
            let choice = Field { bytes, lowest: (2 * within + half) as u32 % 8, bits: 1 };
            s.look_up_in_either(tables, choice, nibbles, within / 2)
        } else {
            s.look_up_nibble(&tables[0], nibbles, within / 2)
        }
    }
}

/// Joins fields of two bits into nibbles, by swapping the odd fields of `low` with the even ones of `high`.
#[inline(always)]
fn interleave<S: Simd>(s: S, low: S::V, high: S::V) -> [S::V; 2] {
    let swapped = s.and(s.xor(s.shr(low, 2), high), s.splat(0x3333_3333));
    [s.xor(low, s.shl(swapped, 2)), s.xor(high, swapped)]
}

/// [`trellis::subset`] at the even places of each row's path, and at the odd ones.
#[inline(always)]
fn subsets<S: Simd>(s: S, path: S::V, scales: S::V) -> [S::V; 2] {
    let start = s.and(scales, s.splat(7));
    let one_back = s.or(s.shl(path, 1), s.shr(start, 2));
    let parity = s.xor(s.or(s.shl(path, 2), s.shr(start, 1)), s.or(s.shl(path, 3), start));
    // A path bit has the one before it just below, which is the subset's low bit.
    let high_bits = s.splat(0xaaaa_aaaa);
    [s.xor(one_back, s.and(s.shl(parity, 1), high_bits)), s.xor(path, s.and(parity, high_bits))]
}

/// A block's group scales, as lanes. Shifts give their powers of two as floats.
///
/// # Safety
/// The tile must be readable up to that block.
#[inline(always)]
pub(super) unsafe fn scales<S: Simd, C: Known>(s: S, tile: *const u8, block: usize) -> S::V {
    if const { !C::LAYOUT.has_group_scales() } {
        return s.splat(1);
    }
    // SAFETY: the caller's promise.
    let bytes = unsafe { s.load_bytes_as_lanes(tile.add(C::LAYOUT.scales_offset(block))) };
    if const { !C::LAYOUT.has_shifts() } {
        return bytes;
    }
    let shifts = s.and(bytes, s.splat(0xff));
    let powers = s.add(s.shl(shifts, f32::MANTISSA_DIGITS - 1), s.splat_float(1.0));
    s.if_greater(shifts, s.splat(MAX_SHIFT.into()), s.splat(0), powers)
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
    pub(super) unsafe fn widen<C: Known>(&mut self, s: S, panel: &Panel<S>) -> Panel<S> {
        for (number, block) in panel.blocks.clone().enumerate() {
            let steps = self.blocks[number].as_mut_ptr().cast::<S::V>();
            // SAFETY: the caller's promise.
            unsafe {
                let stored = Block::<S, C>::of(s, panel.tile, block);
                each_step!(C::LAYOUT, |STEP| steps.add(STEP).write(stored.codes(s, STEP)));
                self.scales[number].write(scales::<S, C>(s, panel.tile, block));
            }
        }
        self.panel(panel.blocks.len())
    }

    /// Turns 16 columns of each of some tiles to face the plain way. `columns` is where the first tile has them.
    ///
    /// # Safety
    /// Half a block must be readable there, and likewise in the others.
    #[inline(always)]
    pub(super) unsafe fn transpose<C: Known>(
        &mut self,
        s: S,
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
                *step = unsafe { Block::<S, C>::at(s, from).codes(s, number) };
            }
            let halves = self.blocks[half / 2].as_mut_ptr().cast::<[S::V; BLOCK_STEPS / 2]>();
            // SAFETY: a block has two halves.
            unsafe { halves.add(half % 2).write(s.transpose_steps(steps)) };
            if !C::LAYOUT.is_wide() {
                self.scales[half / 2].write(s.splat(1));
            }
        }
        self.panel(tiles.div_ceil(2))
    }
}
