//! The operands that instructions are made of.

use crate::{MAX_OUTSTANDING, REGISTERS};

/// A sequencer register.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Reg(u8);

impl Reg {
    /// Reads as zero and ignores writes.
    pub const ZERO: Self = Self(0);

    /// The register with this number, if there is one.
    pub const fn new(number: usize) -> Option<Self> {
        if number < REGISTERS { Some(Self(number as u8)) } else { None }
    }

    /// Its number.
    pub const fn number(self) -> usize {
        self.0 as usize
    }
}

/// A register plus a constant that is encoded in `BITS` signed bits. The sum wraps at 64 bits.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Term<const BITS: u32> {
    /// The register.
    pub reg: Reg,
    /// The constant.
    pub offset: i64,
}

/// A count, an index or a scratchpad address.
pub type Term32 = Term<32>;
/// A DRAM address, or an operand of register arithmetic.
pub type Term64 = Term<64>;

impl<const BITS: u32> Term<BITS> {
    /// A term with no register.
    pub const fn constant(offset: i64) -> Self {
        Self { reg: Reg::ZERO, offset }
    }

    /// The value of a term of a resolved instruction. Negative values come out huge and so fail any check.
    pub const fn get(self) -> u64 {
        self.offset as u64
    }

    /// [`Self::get`] as an index, for an instruction that has passed its checks.
    pub const fn index(self) -> usize {
        self.offset as usize
    }
}

/// Rows in the scratchpad.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Rows {
    /// Byte address of the first row.
    pub address: Term32,
    /// Bytes from one row to the next. With zero, every row reads the first.
    pub stride: u32,
}

impl Rows {
    /// The address of a row, for an instruction that has passed its checks.
    pub const fn row(self, row: usize) -> usize {
        self.address.index() + row * self.stride as usize
    }
}

/// Rows in DRAM.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct DramRows {
    /// Byte address of the first row.
    pub address: Term64,
    /// Bytes from one row to the next.
    pub stride: u32,
}

impl DramRows {
    /// The address of a row, for an instruction that has passed its checks.
    pub const fn row(self, row: usize) -> usize {
        self.address.index() + row * self.stride as usize
    }
}

/// Where a vector instruction takes an f32 operand from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum VectorSource {
    /// An element for each row and column.
    Full(Rows),
    /// One element for each row, which all columns share.
    Column(Rows),
    /// These bits, everywhere.
    Constant(u32),
}

impl From<f32> for VectorSource {
    fn from(value: f32) -> Self {
        Self::Constant(value.to_bits())
    }
}

/// The two memories.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Space {
    /// Off chip.
    Dram,
    /// On chip.
    Scratchpad,
}

/// A packed matrix: a run of tiles of 16 rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Tiles {
    /// The memory that holds them.
    pub space: Space,
    /// Byte address of the first tile.
    pub address: Term64,
    /// Bytes from one tile to the next.
    pub stride: u32,
}

impl Tiles {
    /// The address of a tile, for an instruction that has passed its checks.
    pub const fn tile(self, tile: usize) -> usize {
        self.address.index() + tile * self.stride as usize
    }
}

/// The units that work side by side. Each has a queue and a semaphore.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Unit {
    /// DRAM to scratchpad.
    Load,
    /// Integer matrix products.
    Matrix,
    /// Everything in f32.
    Vector,
    /// Scratchpad to DRAM, and packing.
    Store,
}

impl Unit {
    /// In the order of their numbers.
    pub const ALL: [Self; 4] = [Self::Load, Self::Matrix, Self::Vector, Self::Store];

    /// Its name in assembly.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Load => "load",
            Self::Matrix => "matrix",
            Self::Vector => "vector",
            Self::Store => "store",
        }
    }
}

/// For each unit, how many of the latest instructions issued to it may still be unfinished.
///
/// A unit's semaphore counts the instructions that it has completed. The sequencer turns a slack into a
/// threshold for that count when it issues the waiting instruction. A wait can therefore name only earlier
/// instructions, and no set of waits can form a cycle.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Waits([Option<u8>; 4]);

impl Waits {
    /// Waits for nothing.
    pub const NONE: Self = Self([None; 4]);

    /// The slack allowed to a unit, or `None` if it is not waited for.
    pub const fn slack(self, unit: Unit) -> Option<u8> {
        self.0[unit as usize]
    }

    /// Also waits for all but the latest `slack` instructions of `unit`.
    pub fn tighten(&mut self, unit: Unit, slack: u8) {
        let present = self.0[unit as usize].unwrap_or(MAX_OUTSTANDING - 1);
        self.0[unit as usize] = Some(present.min(slack));
    }

    /// The units waited for, with their slacks.
    pub fn iter(self) -> impl Iterator<Item = (Unit, u8)> {
        Unit::ALL.into_iter().filter_map(move |unit| Some((unit, self.slack(unit)?)))
    }
}
