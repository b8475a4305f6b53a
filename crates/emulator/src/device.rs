//! The emulator as a [`Device`]: its memories and its programs.

use std::collections::HashMap;
use std::collections::hash_map::Entry::{Occupied, Vacant};

use memmap2::{MmapMut, MmapOptions};
use millstream_isa::reference::MemoryView;
use millstream_isa::{
    Arguments, Device, DeviceError, Entry, InstructionSet, Machine, ReadOnlyDram, Sequencer,
};

use crate::budget::{Budget, CycleLimit};
use crate::cursor::{Cursor, Decoded, MOST_WORDS_READ, RunDetails};
use crate::error::StartError;
use crate::{Engine, Kernels, MAX_THREADS};

/// How the emulator uses the host. None of it changes a result.
#[derive(Clone, Copy, Debug)]
pub struct EmulatorOptions {
    /// Threads to work with, the caller's included.
    pub threads: usize,
    /// Which kernels to use.
    pub kernels: Kernels,
}

impl Default for EmulatorOptions {
    fn default() -> Self {
        Self {
            threads: std::thread::available_parallelism().map_or(1, |cores| cores.get().min(MAX_THREADS)),
            kernels: Kernels::best(),
        }
    }
}

/// An emulated NPU.
pub struct Emulator {
    read_only: ReadOnlyDram,
    writable: MmapMut,
    scratchpad: MmapMut,
    scratchpad_bytes: usize,
    loop_buffer: usize,
    /// Programs are read-only, so each is decoded once.
    programs: HashMap<Entry, Vec<Decoded>>,
    engine: Engine,
    instruction_set: InstructionSet,
    cycle_limit: CycleLimit,
    last_run: RunDetails,
    words_read: Vec<u32>,
}

/// Zeros that take memory only as they are written.
fn zeros(bytes: u64, memory: &'static str) -> Result<MmapMut, StartError> {
    let length = usize::try_from(bytes).map_err(std::io::Error::other);
    let mapping = length.and_then(|length| MmapOptions::new().len(length).no_reserve_swap().map_anon());
    mapping.map_err(|source| StartError::Reserve { bytes, memory, source })
}

/// At least so many zeros, in huge pages where the system has them. A cache would fill those long before it is used.
fn dense_zeros(bytes: u64, memory: &'static str) -> Result<MmapMut, StartError> {
    const HUGE_PAGE_BYTES: u64 = 2 << 20;
    let mapping = zeros(bytes.next_multiple_of(HUGE_PAGE_BYTES), memory)?;
    #[cfg(target_os = "linux")]
    let _ = mapping.advise(memmap2::Advice::HugePage);
    Ok(mapping)
}

impl Emulator {
    /// A device whose DRAM is `read_only` followed by `writable_bytes` of zeros.
    pub fn new(
        machine: &Machine,
        read_only: ReadOnlyDram,
        writable_bytes: u64,
        options: EmulatorOptions,
    ) -> Result<Self, DeviceError> {
        machine.validate().map_err(StartError::Machine)?;
        Ok(Self {
            read_only,
            writable: zeros(writable_bytes, "DRAM")?,
            scratchpad: dense_zeros(machine.core.scratchpad.bytes, "scratchpad")?,
            scratchpad_bytes: machine.core.scratchpad.bytes as usize,
            loop_buffer: machine.core.sequencer.loop_buffer_instructions as usize,
            programs: HashMap::new(),
            engine: Engine::new(options)?,
            instruction_set: InstructionSet::default(),
            cycle_limit: CycleLimit::of(machine),
            last_run: RunDetails::default(),
            words_read: Vec::new(),
        })
    }

    /// From now on, stops a program once it is certain to take the machine more cycles than this.
    pub fn set_cycle_limit(&mut self, cycles: Option<u64>) {
        self.cycle_limit.set(cycles);
    }

    /// From now on, stands in for a device that has only these forms.
    pub fn set_instruction_set(&mut self, forms: InstructionSet) {
        self.instruction_set = forms;
        self.programs.clear();
    }

    /// What is known of the last run, beyond its status.
    pub fn last_run(&self) -> RunDetails {
        self.last_run
    }

    /// The word that each `read` of the last run took, in order, unless there were millions.
    pub fn words_read(&self) -> Option<&[u32]> {
        (self.words_read.len() <= MOST_WORDS_READ).then_some(&self.words_read)
    }

    /// The scratchpad, which no host can see on hardware.
    pub fn scratchpad(&self) -> &[u8] {
        &self.scratchpad[..self.scratchpad_bytes]
    }

    fn host_range(&mut self, address: u64, bytes: usize) -> Result<&mut [u8], DeviceError> {
        let start = usize::try_from(address)
            .ok()
            .and_then(|address| address.checked_sub((*self.read_only).as_ref().len()));
        start.and_then(|start| self.writable.get_mut(start..)?.get_mut(..bytes)).ok_or(DeviceError::Range {
            address,
            bytes: bytes as u64,
            part: "writable",
        })
    }
}

impl Device for Emulator {
    fn instruction_set(&self) -> InstructionSet {
        self.instruction_set.clone()
    }

    fn write(&mut self, address: u64, bytes: &[u8]) -> Result<(), DeviceError> {
        self.host_range(address, bytes.len())?.copy_from_slice(bytes);
        Ok(())
    }

    fn read(&mut self, address: u64, bytes: &mut [u8]) -> Result<(), DeviceError> {
        bytes.copy_from_slice(self.host_range(address, bytes.len())?);
        Ok(())
    }

    fn run(&mut self, entry: Entry, arguments: &Arguments) -> Result<(), DeviceError> {
        self.last_run = RunDetails::default();
        let read_only = (*self.read_only).as_ref();
        let scratchpad = &mut self.scratchpad[..self.scratchpad_bytes];
        let mut memory = MemoryView { read_only, writable: &mut self.writable, scratchpad };
        let limits = memory.limits();
        let program = match self.programs.entry(entry) {
            Occupied(known) => known.into_mut(),
            Vacant(place) => {
                let code = entry.code(read_only)?;
                self.instruction_set.admit(code)?;
                place.insert(code.as_chunks().0.iter().map(|word| Decoded::new(word, &limits)).collect())
            }
        };
        let sequencer = Sequencer::new(program.len(), self.loop_buffer, arguments);
        let mut cursor = Cursor::new(program, sequencer, Budget::new(self.cycle_limit), limits);
        self.engine.run(&mut cursor, &mut memory);
        let status;
        (status, self.last_run, self.words_read) = cursor.finish();
        status
    }
}
