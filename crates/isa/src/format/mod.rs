//! Packed matrices: the weight formats and where each bit lies.
//!
//! A tile holds 16 rows. It starts with a line of their f32 row scales. Then come blocks of 32 columns, and
//! in formats with group scales, a line before every fourth block with the 16 scales of each of those four.
//! A block is 16 steps of 32 lanes: lane `2 × row + p` of step `s` is column `2s + p`. One step is one
//! pairwise multiply-add for a SIMD unit, and a tile is one sequential stream for the hardware.

pub mod trellis;

use serde::{Deserialize, Serialize};

use crate::table::choice;
use crate::{GROUP, LINE_BYTES};

/// Rows in a tile.
pub const TILE_ROWS: usize = 16;
/// Steps in a block.
pub const BLOCK_STEPS: usize = GROUP / 2;
/// Blocks that share a line of group scales.
pub const BLOCKS_PER_SPAN: usize = LINE_BYTES / TILE_ROWS;

/// The codes of `w4` by index. They are a Lloyd–Max fit to trained weights under the scale search of
/// `millstream-quantize`, which sends a group's largest weight to the negative end.
pub const W4_LEVELS: [i8; 16] = [-127, -98, -77, -59, -45, -32, -20, -9, 2, 12, 24, 36, 49, 65, 84, 109];
/// The codes of `w2` by index. The last three are those of a ternary weight.
pub const W2_LEVELS: [i8; 4] = [-2, -1, 0, 1];
/// Twice the numbers of FP4 (E2M1), by their bits.
pub const MXFP4_LEVELS: [i8; 16] = [0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12];
/// The greatest shift of a group. One more, and that group's own products could pass 48 bits.
pub const MAX_SHIFT: u8 = 23;

choice! {
    /// How a matrix's codes are stored.
    Format: 3 {
        /// int16 codes, with no group scales.
        W16 = "w16" since 1,
        /// int8 codes.
        W8 = "w8" since 1,
        /// 6-bit signed codes.
        W6 = "w6" since 1,
        /// 5-bit signed codes.
        W5 = "w5" since 1,
        /// 4-bit indices into a table of int8 codes.
        W4 = "w4" since 1,
        /// int8 codes with no group scales, for 8-bit caches.
        C8 = "c8" since 1,
        /// A trellis code of 3 bits, over 16 levels.
        W3 = "w3" since 2,
        /// 2-bit indices into four levels, which hold ternary weights exactly.
        W2 = "w2" since 2,
        /// The 4-bit numbers of MXFP4, with a shift for a group scale.
        Mxfp4 = "mxfp4" since 2,
        /// The codes of `w4` with no group scales, for 4-bit caches.
        C4 = "c4" since 2,
        /// A trellis code of 4 bits, over 32 levels.
        T4 = "t4" since 2,
        /// A trellis code of 2 bits, over 8 levels.
        T2 = "t2" since 2,
    }
}

/// What a format's stored bits stand for, and how they lie in a block.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Coding {
    /// Signed integers of whole bytes, in the order of steps and lanes.
    Bytes,
    /// Signed integers, split between the [low plane](Format::low_plane) and a [top one](Format::top_plane).
    Planes,
    /// Indices of these levels, in the low plane.
    Levels(&'static [i8]),
    /// A [trellis code](trellis) over these levels, which are twice as many as a code's bits could index.
    Trellis(&'static [i8]),
}

/// What the byte stands for that scales each 32 codes of a row.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GroupScales {
    /// There is no such byte.
    None,
    /// A signed factor.
    Factors,
    /// Two to its power, or zero if it is above [`MAX_SHIFT`].
    Shifts,
}

/// A row of the table of formats. All else that is known of a format's layout, in the RTL too, derives from it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Geometry {
    /// Stored bits for each code, and so the lines in a block.
    pub code_bits: usize,
    /// How each 32 codes of a row are scaled.
    pub group_scales: GroupScales,
    /// What the bits stand for.
    pub coding: Coding,
}

/// Some bits of each code in a block, packed into the 16-bit words of whole lines. A word belongs to one lane
/// and holds consecutive steps from its low bits up.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Plane {
    /// How many bits of a code it holds.
    pub bits: usize,
    /// The lowest of them. A plane has a line for each bit, so this is also its first line.
    pub shift: usize,
}

impl Plane {
    /// Where the line that holds a step starts in its block, and the bit at which the step starts in each word.
    #[inline(always)]
    pub const fn locate(self, step: usize) -> (usize, usize) {
        let bit = step * self.bits;
        ((self.shift + bit / 16) * LINE_BYTES, bit % 16)
    }

    #[inline(always)]
    fn get(self, block: &[u8], step: usize, lane: usize) -> i16 {
        let (line, bit) = self.locate(step);
        let word = i16::from_le_bytes(block[line..].as_chunks().0[lane]);
        (word >> bit & ((1 << self.bits) - 1)) << self.shift
    }

    #[inline(always)]
    fn set(self, block: &mut [u8], step: usize, lane: usize, code: i16) {
        let (line, bit) = self.locate(step);
        let (byte, mask) = (&mut block[line + 2 * lane + bit / 8], (1u8 << self.bits) - 1);
        *byte = *byte & !(mask << (bit % 8)) | ((code >> self.shift) as u8 & mask) << (bit % 8);
    }
}

impl Format {
    /// The table of formats.
    #[inline(always)]
    pub const fn geometry(self) -> Geometry {
        use GroupScales::{Factors, None, Shifts};
        let (code_bits, group_scales, coding) = match self {
            Self::W16 => (16, None, Coding::Bytes),
            Self::W8 => (8, Factors, Coding::Bytes),
            Self::W6 => (6, Factors, Coding::Planes),
            Self::W5 => (5, Factors, Coding::Planes),
            Self::W4 => (4, Factors, Coding::Levels(&W4_LEVELS)),
            Self::C8 => (8, None, Coding::Bytes),
            Self::W3 => (3, Factors, Coding::Trellis(&trellis::W3_LEVELS)),
            Self::W2 => (2, Factors, Coding::Levels(&W2_LEVELS)),
            Self::Mxfp4 => (4, Shifts, Coding::Levels(&MXFP4_LEVELS)),
            Self::C4 => (4, None, Coding::Levels(&W4_LEVELS)),
            Self::T4 => (4, Factors, Coding::Trellis(&trellis::T4_LEVELS)),
            Self::T2 => (2, Factors, Coding::Trellis(&trellis::T2_LEVELS)),
        };
        Geometry { code_bits, group_scales, coding }
    }

    /// Stored bits for each code.
    #[inline(always)]
    pub const fn code_bits(self) -> usize {
        self.geometry().code_bits
    }

    /// Whether each 32 codes of a row have a scale.
    #[inline(always)]
    pub const fn has_group_scales(self) -> bool {
        !matches!(self.geometry().group_scales, GroupScales::None)
    }

    /// Whether those scales are stored as shifts.
    #[inline(always)]
    pub const fn has_shifts(self) -> bool {
        matches!(self.geometry().group_scales, GroupScales::Shifts)
    }

    /// Whether a code's level depends on the codes before it in its group.
    #[inline(always)]
    pub const fn is_trellis(self) -> bool {
        matches!(self.geometry().coding, Coding::Trellis(_))
    }

    /// Whether a code is more than a byte.
    #[inline(always)]
    pub const fn is_wide(self) -> bool {
        self.code_bits() > 8
    }

    /// The passes of a multiplier that a code takes: one for each byte.
    pub const fn multiplier_passes(self) -> u64 {
        self.code_bits().div_ceil(8) as u64
    }

    /// The levels that its codes index, if they do.
    #[inline(always)]
    pub const fn levels(self) -> Option<&'static [i8]> {
        match self.geometry().coding {
            Coding::Levels(levels) | Coding::Trellis(levels) => Some(levels),
            Coding::Bytes | Coding::Planes => None,
        }
    }

    /// The first plane of a format that has planes: up to four bits of each code.
    #[inline(always)]
    pub const fn low_plane(self) -> Plane {
        Plane { bits: if self.code_bits() < 4 { self.code_bits() } else { 4 }, shift: 0 }
    }

    /// The plane after the low one. It has no bits in a format that is not split.
    #[inline(always)]
    pub const fn top_plane(self) -> Plane {
        let shift = self.low_plane().bits;
        let bits = match self.geometry().coding {
            Coding::Planes => self.code_bits() - shift,
            Coding::Bytes | Coding::Levels(_) | Coding::Trellis(_) => 0,
        };
        Plane { bits, shift }
    }

    /// The lines of a block that have bits of its first 16 columns. As many have bits of the others.
    #[inline(always)]
    pub const fn half_block_lines(self) -> usize {
        if self.is_trellis() { self.code_bits() / 2 + 1 } else { self.code_bits().div_ceil(2) }
    }

    /// Stored bits for each weight, with its share of a group scale and without the row scale.
    pub const fn bits_per_weight(self) -> f64 {
        self.code_bits() as f64 + if self.has_group_scales() { 8.0 / GROUP as f64 } else { 0.0 }
    }

    /// Bytes of codes in a block.
    #[inline(always)]
    pub const fn block_bytes(self) -> usize {
        self.code_bits() * LINE_BYTES
    }

    /// Bytes in a tile of `cols` columns.
    #[inline(always)]
    pub const fn tile_bytes(self, cols: usize) -> usize {
        let blocks = cols.div_ceil(GROUP);
        let scale_lines = if self.has_group_scales() { blocks.div_ceil(BLOCKS_PER_SPAN) } else { 0 };
        (1 + scale_lines) * LINE_BYTES + blocks * self.block_bytes()
    }

    /// Bytes in a matrix whose tiles follow each other.
    pub const fn matrix_bytes(self, rows: usize, cols: usize) -> u64 {
        rows.div_ceil(TILE_ROWS) as u64 * self.tile_bytes(cols) as u64
    }

    /// Where a block's codes start in its tile.
    #[inline(always)]
    pub const fn block_offset(self, block: usize) -> usize {
        self.tile_bytes((block + 1) * GROUP) - self.block_bytes()
    }

    /// Where a block's 16 group scales start in its tile.
    #[inline(always)]
    pub const fn scales_offset(self, block: usize) -> usize {
        let within = block % BLOCKS_PER_SPAN;
        self.block_offset(block - within) - LINE_BYTES + within * TILE_ROWS
    }

    /// The code at a row and column of a tile. In a format with levels it is the level.
    pub fn code(self, tile: &[u8], row: usize, col: usize) -> i16 {
        let block = &tile[self.block_offset(col / GROUP)..];
        let (step, lane) = (col % GROUP / 2, 2 * row + col % 2);
        let element = step * 2 * TILE_ROWS + lane;
        match self.geometry().coding {
            Coding::Bytes if self.is_wide() => i16::from_le_bytes(block.as_chunks().0[element]),
            Coding::Bytes => (block[element] as i8).into(),
            Coding::Planes => {
                let bits = self.low_plane().get(block, step, lane) | self.top_plane().get(block, step, lane);
                bits << (16 - self.code_bits()) >> (16 - self.code_bits())
            }
            Coding::Levels(levels) => levels[self.low_plane().get(block, step, lane) as usize].into(),
            Coding::Trellis(levels) => {
                let scale = tile[self.scales_offset(col / GROUP) + row];
                levels[trellis::index(self.code_bits(), block, row, col % GROUP, scale)].into()
            }
        }
    }

    /// Stores the low bits of `code` at a row and column of a tile. For plain levels it is the index, and in
    /// a trellis it is a [`trellis::code`].
    #[inline(always)]
    pub fn set_code(self, tile: &mut [u8], row: usize, col: usize, code: i16) {
        let block = &mut tile[self.block_offset(col / GROUP)..];
        let (step, lane) = (col % GROUP / 2, 2 * row + col % 2);
        let element = step * 2 * TILE_ROWS + lane;
        match self.geometry().coding {
            Coding::Bytes if self.is_wide() => block[2 * element..][..2].copy_from_slice(&code.to_le_bytes()),
            Coding::Bytes => block[element] = code as u8,
            Coding::Planes => {
                self.low_plane().set(block, step, lane, code);
                self.top_plane().set(block, step, lane, code);
            }
            Coding::Levels(_) => self.low_plane().set(block, step, lane, code),
            Coding::Trellis(_) => trellis::set(self.code_bits(), block, row, col % GROUP, code),
        }
    }

    /// What `pack` stores for an int16: the nearest code that the format has, and of two such the greater.
    #[inline(always)]
    pub fn packed_code(self, value: i16) -> i16 {
        let is_passed = |pair: &&[i8]| 2 * i32::from(value) >= i32::from(pair[0]) + i32::from(pair[1]);
        match self.levels() {
            Some(levels) => levels.windows(2).filter(is_passed).count() as i16,
            None if self.is_wide() => value,
            None => value.clamp(-127, 127),
        }
    }

    /// The scale of a row's codes in a block; 1 in a format without group scales.
    pub fn group_scale(self, tile: &[u8], row: usize, block: usize) -> i32 {
        let byte = || tile[self.scales_offset(block) + row];
        match self.geometry().group_scales {
            GroupScales::None => 1,
            GroupScales::Factors => (byte() as i8).into(),
            GroupScales::Shifts if byte() <= MAX_SHIFT => 1 << byte(),
            GroupScales::Shifts => 0,
        }
    }

    /// Stores a scale that [`Self::group_scale`] can give.
    #[inline(always)]
    pub fn set_group_scale(self, tile: &mut [u8], row: usize, block: usize, scale: i32) {
        match self.geometry().group_scales {
            GroupScales::None => {}
            GroupScales::Factors => tile[self.scales_offset(block) + row] = scale as u8,
            GroupScales::Shifts => tile[self.scales_offset(block) + row] = scale.trailing_zeros() as u8,
        }
    }
}

/// The scale of a whole row of a tile.
pub fn row_scale(tile: &[u8], row: usize) -> f32 {
    f32::from_le_bytes(tile.as_chunks().0[row])
}

/// Sets the scale of a whole row of a tile.
pub fn set_row_scale(tile: &mut [u8], row: usize, scale: f32) {
    tile.as_chunks_mut().0[row] = scale.to_le_bytes();
}

impl std::fmt::Display for Format {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.pad(self.name())
    }
}

impl Serialize for Format {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.name())
    }
}

impl<'de> Deserialize<'de> for Format {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let name = String::deserialize(deserializer)?;
        crate::field::Field::parse(&name)
            .map_err(|expected| serde::de::Error::custom(format!("expected {expected}")))
    }
}
