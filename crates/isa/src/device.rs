//! What the host sees of an emulator, a simulated core or a board.

use std::sync::Arc;

use millstream_io::{Cancelled, ErrorKind, Failure};

use crate::{ARGUMENTS, Fault, INSTRUCTION_BYTES, InstructionSet, LINE_BYTES, Machine, Unsupported};

/// The values of `r1` onwards when a program starts. The other registers start at zero.
pub type Arguments = [i64; ARGUMENTS];

/// The read-only part of DRAM. It is read in place, so it can be a mapped file.
pub type ReadOnlyDram = Arc<dyn AsRef<[u8]> + Send + Sync>;

/// DRAM begins with a read-only part. The rest is writable and starts as zeros.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct DramLayout {
    /// Length of the read-only part: programs, weights and tables. A whole number of lines.
    pub read_only_bytes: u64,
    /// Length of everything.
    pub total_bytes: u64,
}

impl DramLayout {
    /// The two parts, if the machine's hardware can address them.
    pub fn within(machine: &Machine, read_only_bytes: u64, writable_bytes: u64) -> Result<Self, DeviceError> {
        let bits = machine.core.sequencer.address_bits;
        let total_bytes = read_only_bytes.saturating_add(writable_bytes);
        if !read_only_bytes.is_multiple_of(LINE_BYTES as u64) {
            return Err(DeviceError::OffLine { what: "the writable part of DRAM", address: read_only_bytes });
        }
        if total_bytes > 1 << bits {
            return Err(DeviceError::Unaddressable { total_bytes, bits });
        }
        Ok(Self { read_only_bytes, total_bytes })
    }

    /// Length of the writable part.
    pub fn writable_bytes(self) -> u64 {
        self.total_bytes - self.read_only_bytes
    }

    /// Refuses a program that hardware could not fetch from the read-only part.
    pub fn check_entry(self, Entry { address, instructions }: Entry) -> Result<(), DeviceError> {
        let bytes = u64::from(instructions) * INSTRUCTION_BYTES as u64;
        if address.saturating_add(bytes) > self.read_only_bytes {
            return Err(DeviceError::Range { address, bytes, part: "read-only" });
        }
        if !address.is_multiple_of(LINE_BYTES as u64) {
            return Err(DeviceError::OffLine { what: "the program", address });
        }
        Ok(())
    }
}

/// Where a program lies in the read-only part of DRAM.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Entry {
    /// Byte address of its first instruction.
    pub address: u64,
    /// Its length. It ends, with every unit idle, after the last.
    pub instructions: u32,
}

impl Entry {
    /// Its bytes in the read-only part of DRAM.
    pub fn code(self, read_only: &[u8]) -> Result<&[u8], DeviceError> {
        let Self { address, instructions } = self;
        let bytes = u64::from(instructions) * INSTRUCTION_BYTES as u64;
        let code = read_only.get(address as usize..).and_then(|rest| rest.get(..bytes as usize));
        code.ok_or(DeviceError::Range { address, bytes, part: "read-only" })
    }
}

/// Why a request to a device failed.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "the messages are the documentation")]
pub enum DeviceError {
    #[error("the device stopped at {0}")]
    Fault(#[from] Fault),
    #[error(transparent)]
    Unsupported(#[from] Unsupported),
    #[error(
        "the program has not ended within its limit of {limit} cycles; if it needs more, raise the `cycle_limit` option"
    )]
    CycleLimit { limit: u64 },
    #[error(transparent)]
    Cancelled(#[from] Cancelled),
    #[error("{bytes} bytes at DRAM address {address} lie outside the {part} part of DRAM")]
    Range { address: u64, bytes: u64, part: &'static str },
    #[error("{what}, at address {address}, does not start on a line")]
    OffLine { what: &'static str, address: u64 },
    #[error(
        "{total_bytes} bytes of DRAM are more than the {bits} of `sequencer.address_bits` can reach; raise it"
    )]
    Unaddressable { total_bytes: u64, bits: u64 },
    /// A failure that only one kind of device has.
    #[error(transparent)]
    Specific(Box<dyn Failure>),
}

impl DeviceError {
    /// Wraps a failure that only one kind of device has.
    pub fn specific(failure: impl Failure) -> Self {
        Self::Specific(Box::new(failure))
    }
}

/// Something that runs programs. The scratchpad starts as zeros and keeps its contents between runs.
///
/// A run that fails, for whatever reason, leaves the device ready for the next. The scratchpad, and whatever the
/// program may write in DRAM, can then hold anything.
pub trait Device: Send {
    /// The forms that it has. It refuses a program with any other, before that starts.
    fn instruction_set(&self) -> InstructionSet {
        InstructionSet::default()
    }

    /// Copies bytes into the writable part of DRAM.
    fn write(&mut self, address: u64, bytes: &[u8]) -> Result<(), DeviceError>;

    /// Copies bytes out of the writable part of DRAM.
    fn read(&mut self, address: u64, bytes: &mut [u8]) -> Result<(), DeviceError>;

    /// Runs a program to its end, or until the observer cancels it.
    fn run(&mut self, entry: Entry, arguments: &Arguments) -> Result<(), DeviceError>;
}

impl Failure for DeviceError {
    fn kind(&self) -> ErrorKind {
        match self {
            Self::Cancelled(_) => ErrorKind::Cancelled,
            Self::Specific(failure) => failure.kind(),
            _ => ErrorKind::Device,
        }
    }
}
