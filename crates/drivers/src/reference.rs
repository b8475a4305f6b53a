//! The reference that a core is held to.

use std::collections::BTreeSet;

use memmap2::MmapMut;
use millstream_isa::access::Use;
use millstream_isa::operand::Space;
use millstream_isa::reference::MemoryView;
use millstream_isa::{
    Arguments, DeviceError, Entry, Fault, FaultCode, INSTRUCTION_BYTES, Instruction, Machine, Op,
    ReadOnlyDram, Sequencer,
};

use crate::zeros::zeros;

/// Checks and carries out one resolved operation, as the emulator's engine does.
pub type Execute = Box<dyn FnMut(&Op, &mut MemoryView) -> Result<(), FaultCode> + Send>;

pub(crate) struct Memories {
    read_only: ReadOnlyDram,
    pub(crate) writable: MmapMut,
    pub(crate) scratchpad: Vec<u8>,
}

impl Memories {
    pub(crate) fn new(
        machine: &Machine,
        read_only: ReadOnlyDram,
        writable_bytes: u64,
    ) -> Result<Self, DeviceError> {
        Ok(Self {
            read_only,
            writable: zeros(writable_bytes)?,
            scratchpad: vec![0; machine.core.scratchpad.bytes as usize],
        })
    }

    /// The device must have accepted the same write.
    pub(crate) fn write(&mut self, address: u64, bytes: &[u8]) {
        self.view().from_mut(Space::Dram, address as usize)[..bytes.len()].copy_from_slice(bytes);
    }

    fn view(&mut self) -> MemoryView<'_> {
        MemoryView {
            read_only: (*self.read_only).as_ref(),
            writable: &mut self.writable,
            scratchpad: &mut self.scratchpad,
        }
    }

    /// `None` if any of the bytes is outside the memory, or read-only.
    pub(crate) fn bytes(&mut self, space: Space, address: u64, length: usize) -> Option<&mut [u8]> {
        let rest = match space {
            Space::Scratchpad => self.scratchpad.get_mut(address as usize..),
            Space::Dram => {
                self.writable.get_mut((address as usize).checked_sub((*self.read_only).as_ref().len())?..)
            }
        };
        rest?.get_mut(..length)
    }
}

/// A run of bytes.
pub(crate) type Span = (Space, u64, usize);

/// Bytes of DRAM that an instruction may have written.
pub(crate) struct Store {
    pub(crate) index: usize,
    pub(crate) executed: u64,
    pub(crate) address: u64,
    pub(crate) length: usize,
}

/// What the reference did in one program.
#[derive(Default)]
pub(crate) struct Course {
    pub(crate) stores: Vec<Store>,
    pub(crate) executed: u64,
    pub(crate) fault: Option<Fault>,
}

/// Runs programs in order, on memories of its own. Their entries must have been checked.
pub(crate) struct Reference {
    pub(crate) memories: Memories,
    execute: Execute,
    loop_buffer: usize,
}

impl Reference {
    pub(crate) fn new(
        machine: &Machine,
        read_only: ReadOnlyDram,
        writable_bytes: u64,
        execute: Execute,
    ) -> Result<Self, DeviceError> {
        let loop_buffer = machine.core.sequencer.loop_buffer_instructions as usize;
        Ok(Self { memories: Memories::new(machine, read_only, writable_bytes)?, execute, loop_buffer })
    }

    pub(crate) fn sequencer(&self, entry: Entry, arguments: &Arguments) -> Sequencer {
        Sequencer::new(entry.instructions as usize, self.loop_buffer, arguments)
    }

    /// Runs one instruction, and gives the runs of bytes that it may have written.
    pub(crate) fn step(
        &mut self,
        entry: Entry,
        index: usize,
        sequencer: &mut Sequencer,
    ) -> Result<Vec<Span>, Fault> {
        let (mut memory, fault) = (self.memories.view(), |code| Fault { code, index });
        let words = memory.read_only[entry.address as usize..].as_chunks::<INSTRUCTION_BYTES>().0;
        let op = sequencer.issue(&Instruction::decode(&words[index]).map_err(fault)?.op).map_err(fault)?;
        (self.execute)(&op, &mut memory).map_err(fault)?;
        if let Op::Read(read) = op {
            sequencer.set(read.dst, memory.word(read.src.index()).into());
        }
        let writes = op.accesses().into_iter().filter(|access| access.usage == Use::Write && !op.is_empty());
        let rows = writes.flat_map(|access| (0..access.region.rows).map(move |row| (access.region, row)));
        Ok(rows.map(|(at, row)| (at.space, at.start + row * at.stride, at.row_bytes as usize)).collect())
    }

    pub(crate) fn run(&mut self, entry: Entry, arguments: &Arguments) -> Course {
        let (mut sequencer, mut course) = (self.sequencer(entry, arguments), Course::default());
        while let Some(index) = sequencer.advance() {
            let executed = course.executed;
            match self.step(entry, index, &mut sequencer) {
                Ok(spans) => course.stores.extend(
                    (spans.into_iter().filter(|span| span.0 == Space::Dram))
                        .map(|(_, address, length)| Store { index, executed, address, length }),
                ),
                Err(fault) => return Course { fault: Some(fault), ..course },
            }
            course.executed += 1;
        }
        course
    }

    /// Runs a program in a device's place, and gives `write` the bytes that it leaves in DRAM.
    pub(crate) fn stand_in(
        &mut self,
        entry: Entry,
        arguments: &Arguments,
        mut write: impl FnMut(u64, &[u8]) -> Result<(), DeviceError>,
    ) -> Result<(), DeviceError> {
        // The host cannot reach the core's scratchpad, so the reference's goes back to what that holds.
        let scratchpad = self.memories.scratchpad.clone();
        let Course { stores, fault, .. } = self.run(entry, arguments);
        self.memories.scratchpad = scratchpad;
        for (address, length) in BTreeSet::from_iter(stores.iter().map(|store| (store.address, store.length)))
        {
            write(address, self.dram(address, length))?;
        }
        fault.map_or(Ok(()), |fault| Err(fault.into()))
    }

    /// The bytes must be writable.
    pub(crate) fn dram(&self, address: u64, length: usize) -> &[u8] {
        let Memories { read_only, writable, .. } = &self.memories;
        &writable[address as usize - (**read_only).as_ref().len()..][..length]
    }
}
