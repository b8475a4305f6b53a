//! Numbers that may be known only when the program runs.

use millstream_isa::operand::{Reg, Space, Term};

/// A constant, or a register plus a constant.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Num {
    pub(super) reg: Reg,
    pub(super) offset: i64,
}

/// The scratchpad, and the two parts of DRAM.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Region {
    Scratchpad,
    ReadOnly,
    Writable,
}

/// A place in either memory, counted from the start of its region.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Address {
    pub(super) region: Region,
    pub(crate) offset: Num,
}

impl Address {
    pub(crate) fn on_chip(offset: impl Into<Num>) -> Self {
        Self { region: Region::Scratchpad, offset: offset.into() }
    }

    pub(crate) fn read_only(offset: u64) -> Self {
        Self { region: Region::ReadOnly, offset: offset.into() }
    }

    pub(crate) fn writable(offset: u64) -> Self {
        Self { region: Region::Writable, offset: offset.into() }
    }

    /// Another place in the same region.
    pub(crate) fn moved_to(self, offset: Num) -> Self {
        Self { offset, ..self }
    }

    /// Moves on as far as `before` has to become `after`. It must have had the register of `before`.
    pub(crate) fn indexed_like(self, after: Self, before: Self) -> Self {
        debug_assert_eq!(self.offset.reg, before.offset.reg);
        self.moved_to(after.offset + (self.offset.offset - before.offset.offset))
    }

    pub(super) fn space(self) -> Space {
        if self.region == Region::Scratchpad { Space::Scratchpad } else { Space::Dram }
    }

    pub(super) fn is_writable_dram(self) -> bool {
        self.region == Region::Writable
    }
}

impl std::ops::Add<u64> for Address {
    type Output = Self;

    fn add(self, bytes: u64) -> Self {
        Self { offset: self.offset + bytes, ..self }
    }
}

impl Num {
    pub(crate) fn constant(self) -> Option<i64> {
        (self.reg == Reg::ZERO).then_some(self.offset)
    }

    /// The register, if the number is nothing else.
    pub(super) fn register(self) -> Option<Reg> {
        (self.reg != Reg::ZERO && self.offset == 0).then_some(self.reg)
    }
}

impl From<Reg> for Num {
    fn from(reg: Reg) -> Self {
        Self { reg, offset: 0 }
    }
}

impl<const BITS: u32> From<Num> for Term<BITS> {
    fn from(Num { reg, offset }: Num) -> Self {
        Self { reg, offset }
    }
}

macro_rules! constants {
    ($($integer:ty)+) => {$(
        impl From<$integer> for Num {
            fn from(value: $integer) -> Self {
                Self { reg: Reg::ZERO, offset: value as i64 }
            }
        }

        impl std::ops::Add<$integer> for Num {
            type Output = Self;

            fn add(self, value: $integer) -> Self {
                Self { offset: self.offset + value as i64, ..self }
            }
        }
    )+};
}
constants!(i32 u32 i64 u64 usize);
