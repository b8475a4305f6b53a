//! The ways in which a program can stop a device.

/// Why a device stopped. If several apply to an instruction, the lowest code is reported.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, thiserror::Error)]
#[repr(u8)]
#[allow(missing_docs, reason = "the messages are the documentation")]
pub enum FaultCode {
    #[error("the opcode is unknown")]
    BadOpcode = 1,
    #[error("a field has no meaning for this instruction, or an unused bit is set")]
    BadField = 2,
    #[error("a count or index is negative or too great")]
    BadCount = 3,
    #[error("an address or stride is misaligned, or the rows written overlap each other")]
    BadLayout = 4,
    #[error("an access lies outside the scratchpad")]
    ScratchpadRange = 5,
    #[error("an access lies outside DRAM, or spans its read-only and writable parts")]
    DramRange = 6,
    #[error("a write goes to the read-only part of DRAM")]
    ReadOnly = 7,
    #[error("a register is outside its declared bound")]
    OutOfBound = 8,
    #[error("a loop is empty, nested too deeply, longer than the loop buffer, or ends outside its parent")]
    BadLoop = 9,
}

impl FaultCode {
    /// Every code, in ascending order.
    pub const ALL: [Self; 9] = [
        Self::BadOpcode,
        Self::BadField,
        Self::BadCount,
        Self::BadLayout,
        Self::ScratchpadRange,
        Self::DramRange,
        Self::ReadOnly,
        Self::OutOfBound,
        Self::BadLoop,
    ];

    /// The code that hardware reports by this number.
    pub fn numbered(number: u32) -> Option<Self> {
        Self::ALL.into_iter().find(|&code| code as u32 == number)
    }
}

/// The first faulty instruction in program order. What memory then holds is not defined.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("instruction {index}: {code} (fault {})", *.code as u8)]
pub struct Fault {
    /// What was wrong.
    pub code: FaultCode,
    /// The instruction's index in its program.
    pub index: usize,
}
