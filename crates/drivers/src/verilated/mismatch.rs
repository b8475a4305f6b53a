//! The ways in which a core can differ from its reference.

use std::fmt;

use millstream_io::{ErrorKind, Failure};
use millstream_isa::DeviceError;
use millstream_isa::operand::Space;

/// The first instruction, in program order, at which the core and the reference part.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the core differs from its reference at instruction {index}: {difference}")]
pub struct Mismatch {
    /// Its index in the program, or the program's length for what is found at the end.
    pub index: usize,
    /// How many instructions ran before it, which tells the turns of a loop apart.
    pub executed: u64,
    /// What differs.
    pub difference: Difference,
}

impl Failure for Mismatch {
    fn kind(&self) -> ErrorKind {
        ErrorKind::CheckFailed
    }
}

/// Why a comparison ended early.
pub(crate) enum Stop {
    Differs(Mismatch),
    /// For a reason that says nothing about the hardware.
    Excused(DeviceError),
}

impl Stop {
    /// A device has failed where its reference has not.
    pub(crate) fn failed(error: DeviceError, place: impl FnOnce(Difference) -> Mismatch) -> Self {
        match error {
            DeviceError::Cancelled(_) | DeviceError::Unsupported(_) => Self::Excused(error),
            _ => Self::Differs(place(Difference::Course(error.to_string()))),
        }
    }

    pub(crate) fn mismatch(&self) -> Option<Mismatch> {
        match self {
            Self::Differs(mismatch) => Some(mismatch.clone()),
            Self::Excused(_) => None,
        }
    }
}

impl From<Mismatch> for Stop {
    fn from(mismatch: Mismatch) -> Self {
        Self::Differs(mismatch)
    }
}

impl From<Stop> for DeviceError {
    fn from(stop: Stop) -> Self {
        match stop {
            Stop::Differs(mismatch) => Self::specific(mismatch),
            Stop::Excused(error) => error,
        }
    }
}

/// How the core differs from the reference.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Difference {
    /// The first byte that does.
    Byte {
        /// Its memory.
        space: Space,
        /// Its address.
        address: u64,
        /// What the core left there.
        found: u8,
        /// What the reference did.
        expected: u8,
    },
    /// In the order of instructions or in the status.
    Course(String),
}

impl fmt::Display for Difference {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Byte { space, address, found, expected } => {
                let space = if *space == Space::Dram { "DRAM" } else { "the scratchpad" };
                write!(
                    formatter,
                    "byte {address:#x} of {space} is {found:#04x} and should be {expected:#04x}"
                )
            }
            Self::Course(difference) => formatter.write_str(difference),
        }
    }
}

pub(crate) fn first_difference(
    space: Space,
    address: u64,
    found: &[u8],
    expected: &[u8],
) -> Result<(), Difference> {
    // Comparing slices is far quicker than looking for the place.
    let mut pairs =
        (address..).zip(found.iter().zip(expected)).take(if found == expected { 0 } else { usize::MAX });
    let wrong = pairs.find(|(_, (found, expected))| found != expected);
    wrong.map_or(Ok(()), |(address, (&found, &expected))| {
        Err(Difference::Byte { space, address, found, expected })
    })
}
