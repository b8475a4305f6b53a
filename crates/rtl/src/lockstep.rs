//! Runs a reference beside the core, and compares what each instruction writes.

use std::fmt;

use memmap2::MmapMut;
use millstream_isa::access::Use;
use millstream_isa::operand::Space;
use millstream_isa::reference::Memory;
use millstream_isa::{
    Arguments, Device, DeviceError, Entry, Fault, FaultCode, INSTRUCTION_BYTES, Instruction, Machine, Op,
    Sequencer,
};

use crate::dram::zeros;
use crate::trace::{Retired, Write};
use crate::{Image, Rtl};

/// Checks and carries out one resolved operation, as the emulator's engine does.
pub type Execute = Box<dyn FnMut(&Op, &mut Memory) -> Result<(), FaultCode>>;

/// The first instruction, in program order, at which the core and the reference part.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Mismatch {
    /// Its index in the program, or the program's length for what is found at the end.
    pub index: usize,
    /// How many instructions ran before it, which tells the turns of a loop apart.
    pub executed: u64,
    /// What differs.
    pub difference: Difference,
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

struct Memories {
    image: Image,
    writable: MmapMut,
    scratchpad: Vec<u8>,
}

impl Memories {
    fn view(&mut self) -> Memory<'_> {
        Memory {
            image: (*self.image).as_ref(),
            writable: &mut self.writable,
            scratchpad: &mut self.scratchpad,
        }
    }

    /// `None` if any of the bytes is outside the memory, or read-only.
    fn bytes(&mut self, space: Space, address: u64, length: usize) -> Option<&mut [u8]> {
        let rest = match space {
            Space::Scratchpad => self.scratchpad.get_mut(address as usize..),
            Space::Dram => {
                self.writable.get_mut((address as usize).checked_sub((*self.image).as_ref().len())?..)
            }
        };
        rest?.get_mut(..length)
    }
}

/// A run of bytes.
type Span = (Space, u64, usize);

fn first_difference(space: Space, address: u64, found: &[u8], expected: &[u8]) -> Result<(), Difference> {
    // Comparing slices is far quicker than looking for the place.
    let mut pairs =
        (address..).zip(found.iter().zip(expected)).take(if found == expected { 0 } else { usize::MAX });
    let wrong = pairs.find(|(_, (found, expected))| found != expected);
    wrong.map_or(Ok(()), |(address, (&found, &expected))| {
        Err(Difference::Byte { space, address, found, expected })
    })
}

struct Reference {
    execute: Execute,
    expected: Memories,
    /// Has taken the core's writes, in program order.
    found: Memories,
}

impl Reference {
    /// Runs one instruction, and gives the runs of bytes that it may have written.
    fn step(&mut self, entry: Entry, index: usize, sequencer: &mut Sequencer) -> Result<Vec<Span>, Fault> {
        let (mut memory, fault) = (self.expected.view(), |code| Fault { code, index });
        let words = memory.image[entry.address as usize..].as_chunks::<INSTRUCTION_BYTES>().0;
        let op = sequencer.issue(&Instruction::decode(&words[index]).map_err(fault)?.op).map_err(fault)?;
        (self.execute)(&op, &mut memory).map_err(fault)?;
        if let Op::Read(read) = op {
            sequencer.set(read.dst, memory.word(read.src.index()).into());
        }
        let writes = op.accesses().into_iter().filter(|access| access.usage == Use::Write && !op.is_empty());
        let rows = writes.flat_map(|access| (0..access.region.rows).map(move |row| (access.region, row)));
        Ok(rows.map(|(at, row)| (at.space, at.start + row * at.stride, at.row_bytes as usize)).collect())
    }

    /// Looks wherever either of the two has written.
    fn compare(&mut self, mut spans: Vec<Span>, writes: &[Write]) -> Result<(), Difference> {
        let outside =
            |address| Difference::Course(format!("the core writes outside its memory at {address:#x}"));
        for write in writes {
            let Write { space, address, .. } = *write;
            write.apply(self.found.bytes(space, address, write.reach()).ok_or_else(|| outside(address))?);
            spans.push((space, address, write.reach()));
        }
        spans.into_iter().try_for_each(|(space, address, length)| {
            let both =
                self.found.bytes(space, address, length).zip(self.expected.bytes(space, address, length));
            let (found, expected) = both.ok_or_else(|| outside(address))?;
            first_difference(space, address, found, expected)
        })
    }
}

/// The core as a device that stops at its first difference from a reference.
pub struct Lockstep {
    rtl: Rtl,
    reference: Reference,
    loop_buffer: usize,
    mismatch: Option<Mismatch>,
    /// While set, the reference runs programs alone and the core's DRAM is given their results.
    pub skipping: bool,
}

impl Lockstep {
    /// The device must be new, and built for this machine.
    pub fn new(rtl: Rtl, machine: &Machine, execute: Execute) -> Result<Self, DeviceError> {
        let layout = rtl.dram.layout();
        let memories = || {
            let writable = zeros(layout.total_bytes - layout.read_only_bytes)?;
            let scratchpad = vec![0; machine.scratchpad.bytes as usize];
            Ok::<_, DeviceError>(Memories { image: rtl.dram.image.clone(), writable, scratchpad })
        };
        let reference = Reference { execute, expected: memories()?, found: memories()? };
        let loop_buffer = machine.sequencer.loop_buffer_instructions as usize;
        Ok(Self { rtl, reference, loop_buffer, mismatch: None, skipping: false })
    }

    /// The core.
    pub fn rtl(&self) -> &Rtl {
        &self.rtl
    }

    /// Why the last run failed, if it did for a difference.
    pub fn mismatch(&self) -> Option<&Mismatch> {
        self.mismatch.as_ref()
    }

    fn skip(&mut self, entry: Entry, mut sequencer: Sequencer) -> Result<(), DeviceError> {
        let mut written = std::collections::BTreeSet::new();
        while let Some(index) = sequencer.advance() {
            let spans = self.reference.step(entry, index, &mut sequencer)?.into_iter();
            written.extend(
                spans.filter(|span| span.0 == Space::Dram).map(|(_, address, length)| (address, length)),
            );
        }
        for (address, length) in written {
            let bytes = self.reference.expected.view().from(Space::Dram, address as usize)[..length].to_vec();
            self.write(address, &bytes)?;
        }
        // The host cannot reach the core's scratchpad, so the reference's goes back to what that holds.
        self.reference.expected.scratchpad.clone_from(&self.reference.found.scratchpad);
        Ok(())
    }

    /// Gives the status on which the two agree.
    fn compare(
        &mut self,
        entry: Entry,
        arguments: &Arguments,
        mut sequencer: Sequencer,
    ) -> Result<Option<Fault>, Mismatch> {
        let Self { rtl, reference, .. } = self;
        let (mut next, mut executed) = (sequencer.advance(), 0);
        let compared = rtl.run_with(entry, arguments, |Retired { index, writes }| {
            if next != Some(index) {
                return Err(Difference::Course(format!("the core runs instruction {index} here")));
            }
            let spans = reference.step(entry, index, &mut sequencer);
            let spans =
                spans.map_err(|fault| Difference::Course(format!("the core does not stop at {fault}")))?;
            reference.compare(spans, &writes)?;
            (next, executed) = (sequencer.advance(), executed + 1);
            Ok(())
        });
        let index = next.unwrap_or(entry.instructions as usize);
        let mismatch = |difference| Mismatch { index, executed, difference };
        let expected = next.map(|index| reference.step(entry, index, &mut sequencer).err());
        let status = match (compared.map_err(mismatch)?, expected) {
            (Ok(()), None) => None,
            (Err(DeviceError::Fault(fault)), Some(Some(same))) if fault == same => Some(fault),
            (Ok(()), Some(_)) => return Err(mismatch(Difference::Course("the core ends here".to_owned()))),
            (Err(error), _) => return Err(mismatch(Difference::Course(error.to_string()))),
        };
        // This does not rest on the trace.
        let start = rtl.dram.layout().read_only_bytes;
        first_difference(Space::Dram, start, &rtl.dram.writable, &reference.expected.writable)
            .map_err(mismatch)?;
        Ok(status)
    }
}

impl Device for Lockstep {
    fn write(&mut self, address: u64, bytes: &[u8]) -> Result<(), DeviceError> {
        self.rtl.write(address, bytes)?;
        for memories in [&mut self.reference.expected, &mut self.reference.found] {
            memories.view().from_mut(Space::Dram, address as usize)[..bytes.len()].copy_from_slice(bytes);
        }
        Ok(())
    }

    fn read(&mut self, address: u64, bytes: &mut [u8]) -> Result<(), DeviceError> {
        self.rtl.read(address, bytes)
    }

    fn run(&mut self, entry: Entry, arguments: &Arguments) -> Result<(), DeviceError> {
        self.rtl.check_entry(entry)?;
        let sequencer = Sequencer::new(entry.instructions as usize, self.loop_buffer, arguments);
        if self.skipping {
            return self.skip(entry, sequencer);
        }
        let status = self.compare(entry, arguments, sequencer);
        self.mismatch = status.clone().err();
        let fault = status.map_err(|Mismatch { index, difference, .. }| {
            DeviceError::Unavailable(format!(
                "the RTL differs from its reference at instruction {index}: {difference}"
            ))
        })?;
        fault.map_or(Ok(()), |fault| Err(fault.into()))
    }
}
