//! What the host sees of an emulator, a simulated core or a board.

use millstream_io::{ErrorKind, Failure};
use serde::{Deserialize, Serialize};

use crate::{ARGUMENTS, Fault, INSTRUCTION_BYTES, LINE_BYTES, Machine};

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

impl DramLayout {
    /// An image and what follows it, if the machine's hardware can address them.
    pub fn within(machine: &Machine, image_bytes: u64, writable_bytes: u64) -> Result<Self, DeviceError> {
        let (bits, total_bytes) =
            (machine.core.sequencer.address_bits, image_bytes.saturating_add(writable_bytes));
        if !image_bytes.is_multiple_of(LINE_BYTES as u64) {
            return Err(DeviceError::Unavailable(format!(
                "an image of {image_bytes} bytes is not whole lines"
            )));
        }
        if total_bytes > 1 << bits {
            return Err(DeviceError::Unavailable(format!(
                "{image_bytes} bytes of image and {writable_bytes} writable are more than the {bits} of \
                 `sequencer.address_bits` can reach"
            )));
        }
        Ok(Self { read_only_bytes: image_bytes, total_bytes })
    }

    /// Length of what follows the image.
    pub fn writable_bytes(self) -> u64 {
        self.total_bytes - self.read_only_bytes
    }

    /// Refuses a program that hardware could not fetch from the image.
    pub fn check_entry(self, Entry { address, instructions }: Entry) -> Result<(), DeviceError> {
        let bytes = u64::from(instructions) * INSTRUCTION_BYTES as u64;
        if address.saturating_add(bytes) > self.read_only_bytes {
            return Err(DeviceError::Range { address, bytes, part: "read-only" });
        }
        if !address.is_multiple_of(LINE_BYTES as u64) {
            return Err(DeviceError::Unavailable(format!(
                "the program at {address} does not start on a line"
            )));
        }
        Ok(())
    }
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
pub trait Device: Send {
    /// Copies bytes into the writable part of DRAM.
    fn write(&mut self, address: u64, bytes: &[u8]) -> Result<(), DeviceError>;

    /// Copies bytes out of the writable part of DRAM.
    fn read(&mut self, address: u64, bytes: &mut [u8]) -> Result<(), DeviceError>;

    /// Runs a program to its end.
    fn run(&mut self, entry: Entry, arguments: &Arguments) -> Result<(), DeviceError>;
}

impl Failure for DeviceError {
    fn kind(&self) -> ErrorKind {
        ErrorKind::Device
    }
}
