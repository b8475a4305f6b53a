//! How the host calls an entry point.

use millstream_isa::Arguments;

use crate::ProgramInfo;

/// One of the copies of the recurrent state that DRAM has room for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Slot(u8);

impl Slot {
    /// The most tokens that [`Verify`](crate::ProgramKind::Verify) takes. The state after token `i` goes to working slot `i`.
    pub const WORKING: usize = 4;
    /// Keeps a state to come back to.
    pub const SNAPSHOT: Self = Self(Self::WORKING as u8);
    /// Is never written, and so holds the state before the first token.
    pub const EMPTY: Self = Self(Self::WORKING as u8 + 1);
    /// How many there are.
    pub const COUNT: usize = Self::WORKING + 2;

    /// A working slot, of which there are four.
    pub const fn working(number: usize) -> Self {
        Self((number % Self::WORKING) as u8)
    }
}

/// Everything that an entry point may be told.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Call {
    /// The position of the first token.
    pub position: usize,
    /// Number of tokens.
    pub rows: usize,
    /// How many of the last tokens get logits. A head without weights gives every row.
    pub logit_rows: usize,
    /// Where the recurrent state is read.
    pub from: Slot,
    /// Where it is written, except by [`Verify`](crate::ProgramKind::Verify). It may be the same slot.
    pub to: Slot,
}

/// What an entry point takes in a register.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Argument {
    /// [`Call::position`]
    Position,
    /// [`Call::rows`]
    Rows,
    /// [`Call::logit_rows`]
    LogitRows,
    /// [`Call::from`]
    StateFrom,
    /// [`Call::to`]
    StateTo,
}

impl ProgramInfo {
    /// The values of `r1` onwards for a call.
    pub fn registers(&self, call: &Call) -> Arguments {
        let mut registers = Arguments::default();
        for (register, argument) in registers.iter_mut().zip(&self.arguments) {
            *register = match argument {
                Argument::Position => call.position as i64,
                Argument::Rows => call.rows as i64,
                Argument::LogitRows => call.logit_rows as i64,
                Argument::StateFrom => call.from.0.into(),
                Argument::StateTo => call.to.0.into(),
            };
        }
        registers
    }
}
