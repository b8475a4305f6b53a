//! The emulator as a [`Device`]: its memories and its programs.

use std::collections::HashMap;
use std::collections::hash_map::Entry::{Occupied, Vacant};
use std::sync::Arc;

use memmap2::{MmapMut, MmapOptions};
use millstream_isa::reference::Memory;
use millstream_isa::{
    Arguments, Device, DeviceError, Entry, FaultCode, INSTRUCTION_BYTES, Instruction, Machine, Op, Sequencer,
};

use crate::cursor::Cursor;
use crate::{Engine, Kernels, MAX_THREADS};

/// The read-only part of DRAM. It is read in place, so it can be a mapped file.
pub type Image = Arc<dyn AsRef<[u8]> + Send + Sync>;

/// How the emulator uses the host. None of it changes a result.
#[derive(Clone, Copy, Debug)]
pub struct Options {
    /// Threads to work with, the caller's included.
    pub threads: usize,
    /// Which kernels to use.
    pub kernels: Kernels,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            threads: std::thread::available_parallelism().map_or(1, |cores| cores.get().min(MAX_THREADS)),
            kernels: Kernels::best(),
        }
    }
}

/// An emulated NPU.
pub struct Emulator {
    image: Image,
    writable: MmapMut,
    scratchpad: MmapMut,
    loop_buffer: usize,
    /// Programs are read-only, so each is decoded once. A bad instruction faults only when it is reached.
    programs: HashMap<Entry, Vec<Result<Op, FaultCode>>>,
    engine: Engine,
}

/// Zeros that take memory only as they are written.
fn zeros(bytes: u64, what: &str) -> Result<MmapMut, DeviceError> {
    let mapping = usize::try_from(bytes).map_err(std::io::Error::other);
    mapping.and_then(|bytes| MmapOptions::new().len(bytes).no_reserve_swap().map_anon()).map_err(|error| {
        DeviceError::Unavailable(format!("cannot reserve {bytes} bytes for {what}: {error}"))
    })
}

impl Emulator {
    /// A device whose DRAM is `image` followed by `writable_bytes` of zeros.
    pub fn new(
        machine: &Machine,
        image: Image,
        writable_bytes: u64,
        options: Options,
    ) -> Result<Self, DeviceError> {
        machine.validate().map_err(|error| DeviceError::Unavailable(error.to_string()))?;
        Ok(Self {
            image,
            writable: zeros(writable_bytes, "the emulated DRAM")?,
            scratchpad: zeros(machine.core.scratchpad.bytes, "the emulated scratchpad")?,
            loop_buffer: machine.core.sequencer.loop_buffer_instructions as usize,
            programs: HashMap::new(),
            engine: Engine::new(options)?,
        })
    }

    fn host_range(&mut self, address: u64, bytes: usize) -> Result<&mut [u8], DeviceError> {
        let start = usize::try_from(address)
            .ok()
            .and_then(|address| address.checked_sub((*self.image).as_ref().len()));
        start.and_then(|start| self.writable.get_mut(start..)?.get_mut(..bytes)).ok_or(DeviceError::Range {
            address,
            bytes: bytes as u64,
            part: "writable",
        })
    }
}

fn decode(
    image: &[u8],
    Entry { address, instructions }: Entry,
) -> Result<Vec<Result<Op, FaultCode>>, DeviceError> {
    let bytes = u64::from(instructions) * INSTRUCTION_BYTES as u64;
    let code = image.get(address as usize..).and_then(|rest| rest.get(..bytes as usize));
    let code = code.ok_or(DeviceError::Range { address, bytes, part: "read-only" })?;
    Ok(code
        .as_chunks()
        .0
        .iter()
        .map(|word| Instruction::decode(word).map(|instruction| instruction.op))
        .collect())
}

impl Device for Emulator {
    fn write(&mut self, address: u64, bytes: &[u8]) -> Result<(), DeviceError> {
        self.host_range(address, bytes.len())?.copy_from_slice(bytes);
        Ok(())
    }

    fn read(&mut self, address: u64, bytes: &mut [u8]) -> Result<(), DeviceError> {
        bytes.copy_from_slice(self.host_range(address, bytes.len())?);
        Ok(())
    }

    fn run(&mut self, entry: Entry, arguments: &Arguments) -> Result<(), DeviceError> {
        let image = (*self.image).as_ref();
        let program = match self.programs.entry(entry) {
            Occupied(known) => known.into_mut(),
            Vacant(place) => place.insert(decode(image, entry)?),
        };
        let mut memory = Memory { image, writable: &mut self.writable, scratchpad: &mut self.scratchpad };
        let mut cursor =
            Cursor::new(program, Sequencer::new(program.len(), self.loop_buffer, arguments), &memory);
        self.engine.run(&mut cursor, &mut memory);
        Ok(cursor.finish()?)
    }
}
