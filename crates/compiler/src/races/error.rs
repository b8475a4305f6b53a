//! Why a program is unsafe to run.

use std::fmt;

use millstream_io::{ErrorKind, Failure};
use millstream_isa::operand::Space;
use millstream_isa::{Unit, Violation};

/// An operand's use of memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct OperandUse {
    /// The instruction's index in its program.
    pub index: usize,
    /// The operand's name in assembly.
    pub operand: &'static str,
    /// Whether it is written, and not read.
    pub writes: bool,
}

/// Two accesses that no wait orders.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Race {
    /// The one that may be unfinished. In a loop it may come later in the text.
    pub earlier: OperandUse,
    /// The one that must wait.
    pub later: OperandUse,
    /// The memory that they share.
    pub space: Space,
    /// The wait that would order them.
    pub remedy: MissingWait,
}

/// A wait, which prints as assembly.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MissingWait {
    /// `wait` or `fetch`.
    pub operand: &'static str,
    /// The unit to wait for.
    pub unit: Unit,
    /// How many of its instructions may still be unfinished.
    pub slack: u8,
}

impl fmt::Display for MissingWait {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}={}:{}", self.operand, self.unit.name(), self.slack)
    }
}

impl fmt::Display for Race {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let Self { earlier, later, space, remedy } = self;
        let memory = if *space == Space::Dram { "DRAM" } else { "the scratchpad" };
        write!(
            out,
            "instruction {} races with instruction {} in {memory}: its `{}` {} what the other's `{}` may still be {}, and no \
             wait orders them; give it `{remedy}`",
            later.index,
            earlier.index,
            later.operand,
            if later.writes { "writes" } else { "reads" },
            earlier.operand,
            if earlier.writes { "writing" } else { "reading" },
        )
    }
}

/// Why the race checker refuses a program. Instructions are named by their index.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[allow(missing_docs, reason = "the messages are the documentation")]
pub enum RaceError {
    #[error("{0}")]
    Race(Race),
    #[error(
        "instruction {index} may write what it reads, since `dst` may overlap `{source_operand}`; use a separate \
         destination, or `bound` its registers"
    )]
    SelfOverlap { index: usize, source_operand: &'static str },
    #[error(
        "the loop at instruction {index} would deadlock: its `length` of {length} instructions never fits the {buffer} of \
         `sequencer.loop_buffer_instructions`; shorten it or raise that key"
    )]
    Deadlock { index: usize, length: u32, buffer: u64 },
    #[error("instruction {index}: {violation}")]
    Fault {
        index: usize,
        #[source]
        violation: Violation,
    },
}

impl RaceError {
    /// The instruction to change, and the one that it races with, if any.
    pub fn instructions(&self) -> (usize, Option<usize>) {
        match *self {
            Self::Race(Race { earlier, later, .. }) => (later.index, Some(earlier.index)),
            Self::SelfOverlap { index, .. } | Self::Deadlock { index, .. } | Self::Fault { index, .. } => {
                (index, None)
            }
        }
    }
}

impl Failure for RaceError {
    fn kind(&self) -> ErrorKind {
        ErrorKind::Input
    }
}
