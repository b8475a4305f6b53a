//! What the host sees of an emulator, a simulated core or a board.

use serde::{Deserialize, Serialize};

use crate::{ARGUMENTS, Fault};

/// The values of `r1` onwards when a program starts. The other registers start at zero.
pub type Arguments = [i64; ARGUMENTS];

/// DRAM begins with a read-only image. The rest is writable and starts as zeros.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct DramLayout {
    /// Length of the image: programs, weights and tables. A whole number of lines.
    pub read_only_bytes: u64,
    /// Length of everything.
    pub total_bytes: u64,
}

/// Where a program lies in the read-only part of DRAM.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Entry {
    /// Byte address of its first instruction.
    pub address: u64,
    /// Its length. It ends, with every unit idle, after the last.
    pub instructions: u32,
}

/// Why a request to a device failed.
#[derive(Debug, thiserror::Error)]
pub enum DeviceError {
    /// The program was at fault.
    #[error("the device stopped at {0}")]
    Fault(#[from] Fault),
    /// The host named bytes that it may not use in that way.
    #[error("{bytes} bytes at DRAM address {address} lie outside the {part} part of DRAM")]
    Range {
        /// The first byte.
        address: u64,
        /// How many.
        bytes: u64,
        /// The part in which they should have been.
        part: &'static str,
    },
    /// The device could not be set up.
    #[error("{0}")]
    Unavailable(String),
}

/// Something that runs programs. The scratchpad starts as zeros and keeps its contents between runs.
pub trait Device {
    /// Copies bytes into the writable part of DRAM.
    fn write(&mut self, address: u64, bytes: &[u8]) -> Result<(), DeviceError>;

    /// Copies bytes out of the writable part of DRAM.
    fn read(&mut self, address: u64, bytes: &mut [u8]) -> Result<(), DeviceError>;

    /// Runs a program to its end.
    fn run(&mut self, entry: Entry, arguments: &Arguments) -> Result<(), DeviceError>;
}
