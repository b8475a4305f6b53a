//! Packed matrices: the weight formats and where each bit lies.
//!
//! A tile holds 16 rows. It starts with a line of their f32 row scales. Then come blocks of 32 columns, and
//! in formats with group scales, a line before every fourth block with the 16 scales of each of those four.
//! A block is 16 steps of 32 lanes: lane `2 × row + p` of step `s` is column `2s + p`. One step is one
//! pairwise multiply-add for a SIMD unit, and a tile is one sequential stream for the hardware.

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
    }
}

/// What a format's stored bits stand for, and how they lie in a block.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Coding {
    /// Signed integers of whole bytes, in the order of steps and lanes.
    Bytes,
    /// Signed integers, split between the [low plane](Plane::LOW) and a [top one](Format::top_plane).
    Planes,
    /// Indices of these levels, in the low plane.
    Levels(&'static [i8; 16]),
}

/// A row of the table of formats. All else that is known of a format's layout, in the RTL too, derives from it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Geometry {
    /// Stored bits for each code, and so the lines in a block.
    pub code_bits: usize,
    /// Whether each 32 codes of a row have a signed 8-bit scale.
    pub group_scales: bool,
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
    /// The first plane of every format whose codes are not whole bytes.
    pub const LOW: Self = Self { bits: 4, shift: 0 };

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
        let (code_bits, group_scales, coding) = match self {
            Self::W16 => (16, false, Coding::Bytes),
            Self::W8 => (8, true, Coding::Bytes),
            Self::W6 => (6, true, Coding::Planes),
            Self::W5 => (5, true, Coding::Planes),
            Self::W4 => (4, true, Coding::Levels(&W4_LEVELS)),
            Self::C8 => (8, false, Coding::Bytes),
        };
        Geometry { code_bits, group_scales, coding }
    }

    /// Stored bits for each code.
    #[inline(always)]
    pub const fn code_bits(self) -> usize {
        self.geometry().code_bits
    }

    /// Whether each 32 codes of a row have a signed 8-bit scale.
    #[inline(always)]
    pub const fn has_group_scales(self) -> bool {
        self.geometry().group_scales
    }

    /// Whether a code is more than a byte, so that it takes a multiplier two passes.
    #[inline(always)]
    pub const fn is_wide(self) -> bool {
        self.code_bits() > 8
    }

    /// The levels that its codes index, if they do.
    #[inline(always)]
    pub const fn levels(self) -> Option<&'static [i8; 16]> {
        match self.geometry().coding {
            Coding::Levels(levels) => Some(levels),
            Coding::Bytes | Coding::Planes => None,
        }
    }

    /// The plane after the low one. It has no bits in a format that is not split.
    #[inline(always)]
    pub const fn top_plane(self) -> Plane {
        let bits = match self.geometry().coding {
            Coding::Planes => self.code_bits() - Plane::LOW.bits,
            Coding::Bytes | Coding::Levels(_) => 0,
        };
        Plane { bits, shift: Plane::LOW.bits }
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

    /// The code at a row and column of a tile. For `w4` it is the level, not its index.
    pub fn code(self, tile: &[u8], row: usize, col: usize) -> i16 {
        let block = &tile[self.block_offset(col / GROUP)..];
        let (step, lane) = (col % GROUP / 2, 2 * row + col % 2);
        let element = step * 2 * TILE_ROWS + lane;
        match self.geometry().coding {
            Coding::Bytes if self.is_wide() => i16::from_le_bytes(block.as_chunks().0[element]),
            Coding::Bytes => (block[element] as i8).into(),
            Coding::Planes => {
                let bits = Plane::LOW.get(block, step, lane) | self.top_plane().get(block, step, lane);
                bits << (16 - self.code_bits()) >> (16 - self.code_bits())
            }
            Coding::Levels(levels) => levels[Plane::LOW.get(block, step, lane) as usize].into(),
        }
    }

    /// Stores the low bits of `code` at a row and column of a tile. For `w4` it is the level's index.
    #[inline(always)]
    pub fn set_code(self, tile: &mut [u8], row: usize, col: usize, code: i16) {
        let block = &mut tile[self.block_offset(col / GROUP)..];
        let (step, lane) = (col % GROUP / 2, 2 * row + col % 2);
        let element = step * 2 * TILE_ROWS + lane;
        match self.geometry().coding {
            Coding::Bytes if self.is_wide() => block[2 * element..][..2].copy_from_slice(&code.to_le_bytes()),
            Coding::Bytes => block[element] = code as u8,
            Coding::Planes => {
                Plane::LOW.set(block, step, lane, code);
                self.top_plane().set(block, step, lane, code);
            }
            Coding::Levels(_) => Plane::LOW.set(block, step, lane, code),
        }
    }

    /// The scale of a row's codes in a block; 1 in a format without group scales.
    pub fn group_scale(self, tile: &[u8], row: usize, block: usize) -> i8 {
        if self.has_group_scales() { tile[self.scales_offset(block) + row] as i8 } else { 1 }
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
