//! Runs a reference beside the core, and compares what each instruction writes.

use millstream_isa::operand::Space;
use millstream_isa::{Arguments, Device, DeviceError, Entry, Fault, InstructionSet, Machine};

use crate::reference::{Execute, Memories, Reference, Span};
use crate::verilated::Rtl;
use crate::verilated::mismatch::{Difference, Mismatch, Stop, first_difference};
use crate::verilated::trace::{Retired, Write};

/// Gives `found` an instruction's writes, and looks wherever it or the reference has written.
fn compare_writes(
    found: &mut Memories,
    writes: &[Write],
    expected: &mut Memories,
    mut spans: Vec<Span>,
) -> Result<(), Difference> {
    let outside = |address| Difference::Course(format!("the core writes outside its memory at {address:#x}"));
    for write in writes {
        let Write { space, address, .. } = *write;
        write.apply(found.bytes(space, address, write.reach()).ok_or_else(|| outside(address))?);
        spans.push((space, address, write.reach()));
    }
    spans.into_iter().try_for_each(|(space, address, length)| {
        let both = found.bytes(space, address, length).zip(expected.bytes(space, address, length));
        let (found, expected) = both.ok_or_else(|| outside(address))?;
        first_difference(space, address, found, expected)
    })
}

/// The core as a device that stops at its first difference from a reference. The two then stay apart.
pub struct Lockstep {
    rtl: Rtl,
    reference: Reference,
    /// Has taken the core's writes, in program order.
    found: Memories,
    mismatch: Option<Mismatch>,
    /// While set, the reference runs programs alone and the core's DRAM is given their results.
    pub skipping: bool,
}

impl Lockstep {
    /// The device must be new, and built for this machine.
    pub fn new(rtl: Rtl, machine: &Machine, execute: Execute) -> Result<Self, DeviceError> {
        let (read_only, writable_bytes) = (&rtl.dram.read_only, rtl.dram.writable.len() as u64);
        let reference = Reference::new(machine, read_only.clone(), writable_bytes, execute)?;
        let found = Memories::new(machine, read_only.clone(), writable_bytes)?;
        Ok(Self { rtl, reference, found, mismatch: None, skipping: false })
    }

    /// The core.
    pub fn rtl(&self) -> &Rtl {
        &self.rtl
    }

    /// Why the last run failed, if it did for a difference.
    pub fn mismatch(&self) -> Option<&Mismatch> {
        self.mismatch.as_ref()
    }

    /// Gives the status on which the two agree.
    fn compare(&mut self, entry: Entry, arguments: &Arguments) -> Result<Option<Fault>, Stop> {
        let Self { rtl, reference, found, .. } = self;
        let mut sequencer = reference.sequencer(entry, arguments);
        let (mut next, mut executed) = (sequencer.advance(), 0);
        let compared = rtl.run_with(entry, arguments, |Retired { index, writes }| {
            if next != Some(index) {
                return Err(Difference::Course(format!("the core runs instruction {index} here")));
            }
            let spans = reference.step(entry, index, &mut sequencer);
            let spans =
                spans.map_err(|fault| Difference::Course(format!("the core does not stop at {fault}")))?;
            compare_writes(found, &writes, &mut reference.memories, spans)?;
            (next, executed) = (sequencer.advance(), executed + 1);
            Ok(())
        });
        let index = next.unwrap_or(entry.instructions as usize);
        let mismatch = |difference| Mismatch { index, executed, difference };
        let expected = next.map(|index| reference.step(entry, index, &mut sequencer).err());
        let status = match (compared.map_err(mismatch)?, expected) {
            (Ok(()), None) => None,
            (Err(DeviceError::Fault(fault)), Some(Some(same))) if fault == same => Some(fault),
            (Ok(()), Some(_)) => {
                return Err(mismatch(Difference::Course("the core ends here".to_owned())).into());
            }
            (Err(error), _) => return Err(Stop::failed(error, mismatch)),
        };
        // This does not rest on the trace.
        let start = rtl.dram.layout().read_only_bytes;
        first_difference(Space::Dram, start, &rtl.dram.writable, &reference.memories.writable)
            .map_err(mismatch)?;
        Ok(status)
    }
}

impl Device for Lockstep {
    fn instruction_set(&self) -> InstructionSet {
        self.rtl.instruction_set()
    }

    fn write(&mut self, address: u64, bytes: &[u8]) -> Result<(), DeviceError> {
        self.rtl.write(address, bytes)?;
        self.reference.memories.write(address, bytes);
        self.found.write(address, bytes);
        Ok(())
    }

    fn read(&mut self, address: u64, bytes: &mut [u8]) -> Result<(), DeviceError> {
        self.rtl.read(address, bytes)
    }

    fn run(&mut self, entry: Entry, arguments: &Arguments) -> Result<(), DeviceError> {
        self.rtl.prepare(entry)?;
        if self.skipping {
            return self.reference.stand_in(entry, arguments, |address, bytes| {
                self.rtl.write(address, bytes).map(|()| self.found.write(address, bytes))
            });
        }
        let status = self.compare(entry, arguments);
        self.mismatch = status.as_ref().err().and_then(Stop::mismatch);
        self.rtl.save_waveform()?;
        status?.map_or(Ok(()), |fault| Err(fault.into()))
    }
}
