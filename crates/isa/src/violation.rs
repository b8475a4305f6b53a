//! Why an instruction faults. Hardware reports only a [`FaultCode`]; software that has the operands can say more.

use crate::operand::Reg;
use crate::{FaultCode, Format, MAX_LOOP_DEPTH};

/// An operand, and the rule that it breaks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("`{operand}` {rule} (fault {})", rule.code() as u8)]
pub struct Violation {
    /// Its name in assembly.
    pub operand: &'static str,
    /// The rule, with the values that break it.
    pub rule: Rule,
}

/// A rule that a device checks. Each message follows the name of an operand.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[allow(missing_docs, reason = "the messages are the documentation")]
pub enum Rule {
    #[error(
        "is `{0}`, which has group scales; `pack` and a transposed `matmul` take only `w16`, `c8` and `c4`"
    )]
    GroupScales(Format),
    #[error("is 0, but must be at least 1")]
    Zero,
    #[error("is {value}, but must be from {least} to {most}")]
    Count { value: i64, least: i64, most: i64 },
    #[error("starts at address {}, but must be aligned to a multiple of {alignment} bytes", *address as i64)]
    Address { address: u64, alignment: u64 },
    #[error("has a stride of {stride}, but must be aligned to a multiple of {alignment} bytes")]
    Stride { stride: u64, alignment: u64 },
    #[error(
        "has rows of {row_bytes} bytes at a stride of {stride}, but rows that are written must not overlap"
    )]
    RowsOverlap { stride: u64, row_bytes: u64 },
    #[error("{}, outside the scratchpad, which has {bytes} bytes", covers(*start, *end))]
    OutsideScratchpad { start: u64, end: u64, bytes: u64 },
    #[error("{}, outside DRAM, which ends at {bytes:#x}", covers(*start, *end))]
    OutsideDram { start: u64, end: u64, bytes: u64 },
    #[error("{}, but must not span {boundary:#x}, where DRAM's read-only part ends", covers(*start, *end))]
    SpansParts { start: u64, end: u64, boundary: u64 },
    #[error("writes at {start:#x}, but DRAM is read-only below {boundary:#x}")]
    ReadOnly { start: u64, boundary: u64 },
    #[error("is r{}, which holds {value}, outside its declared bound of 0 to {most}", reg.number())]
    Bound { reg: Reg, value: i64, most: u32 },
    #[error("is 0, but a loop must not be empty")]
    EmptyLoop,
    #[error("is {length}, but the loop buffer holds {buffer} instructions")]
    LongLoop { length: u32, buffer: usize },
    #[error("is {length}, but the program or the enclosing loop ends after {room} more instructions")]
    UnendedLoop { length: u32, room: usize },
    #[error("is nested too deeply: at most {MAX_LOOP_DEPTH} loops may be open")]
    DeepLoop,
}

fn covers(start: u64, end: u64) -> String {
    match start as i64 {
        negative @ ..0 => format!("starts at address {negative}"),
        _ => format!("covers addresses {start:#x} to {:#x}", end - 1),
    }
}

impl Rule {
    /// What a device reports.
    #[inline]
    pub const fn code(&self) -> FaultCode {
        match self {
            Self::GroupScales(_) | Self::Zero => FaultCode::BadField,
            Self::Count { .. } => FaultCode::BadCount,
            Self::Address { .. } | Self::Stride { .. } | Self::RowsOverlap { .. } => FaultCode::BadLayout,
            Self::OutsideScratchpad { .. } => FaultCode::ScratchpadRange,
            Self::OutsideDram { .. } | Self::SpansParts { .. } => FaultCode::DramRange,
            Self::ReadOnly { .. } => FaultCode::ReadOnly,
            Self::Bound { .. } => FaultCode::OutOfBound,
            Self::EmptyLoop | Self::LongLoop { .. } | Self::UnendedLoop { .. } | Self::DeepLoop => {
                FaultCode::BadLoop
            }
        }
    }
}

impl Violation {
    /// Checks that an operand lies between two values, both included.
    #[inline]
    pub(crate) fn check_range(operand: &'static str, value: i64, least: i64, most: i64) -> Result<(), Self> {
        if (least..=most).contains(&value) {
            return Ok(());
        }
        Err(Self { operand, rule: Rule::Count { value, least, most } })
    }

    /// Checks a loop inside `depth` others, with `room` instructions left before its parent ends.
    pub fn check_loop(length: u32, room: usize, depth: usize, buffer: usize) -> Result<(), Self> {
        let (operand, rule) = match length as usize {
            0 => ("length", Rule::EmptyLoop),
            body if body > room => ("length", Rule::UnendedLoop { length, room }),
            _ if depth >= MAX_LOOP_DEPTH => ("loop", Rule::DeepLoop),
            body if body > buffer => ("length", Rule::LongLoop { length, buffer }),
            _ => return Ok(()),
        };
        Err(Self { operand, rule })
    }
}
