//! Numbers that may be known only when the program runs.

use millstream_isa::operand::{Reg, Term};

/// A constant, or a register plus a constant.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Num {
    reg: Reg,
    offset: i64,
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
