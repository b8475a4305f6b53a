//! Runs a reference beside a device that has no trace, and compares what each program leaves in DRAM.

use millstream_isa::operand::Space;
use millstream_isa::{
    Arguments, Device, DeviceError, DramLayout, Entry, InstructionSet, Machine, ReadOnlyDram,
};

use crate::reference::{Course, Execute, Reference, Store};
use crate::verilated::mismatch::{Difference, Mismatch, Stop, first_difference};

/// DRAM is compared in parts, since a board has no room for another copy.
const PART_BYTES: usize = 1 << 20;

/// A device that stops at its first difference from a reference.
pub struct Shadow<D> {
    /// What is held to the reference.
    pub device: D,
    /// While set, the reference runs programs alone and the device's DRAM is given their results.
    pub skipping: bool,
    reference: Reference,
    layout: DramLayout,
    mismatch: Option<Mismatch>,
}

impl<D: Device> Shadow<D> {
    /// The device must be new, and have this DRAM.
    pub fn new(
        device: D,
        machine: &Machine,
        read_only: ReadOnlyDram,
        writable_bytes: u64,
        execute: Execute,
    ) -> Result<Self, DeviceError> {
        Ok(Self {
            device,
            skipping: false,
            layout: DramLayout::within(machine, (*read_only).as_ref().len() as u64, writable_bytes)?,
            reference: Reference::new(machine, read_only, writable_bytes, execute)?,
            mismatch: None,
        })
    }

    /// Why the last run failed, if it did for a difference. Its instruction is the first whose bytes in DRAM are
    /// wrong, so the cause may lie earlier.
    pub fn mismatch(&self) -> Option<&Mismatch> {
        self.mismatch.as_ref()
    }

    fn compare_bytes(&mut self, address: u64, length: usize) -> Result<(), Difference> {
        let mut found = vec![0; length];
        self.device.read(address, &mut found).map_err(|error| Difference::Course(error.to_string()))?;
        first_difference(Space::Dram, address, &found, self.reference.dram(address, length))
    }

    fn compare(&mut self, entry: Entry, arguments: &Arguments, course: &Course) -> Result<(), Stop> {
        let index = course.fault.map_or(entry.instructions as usize, |fault| fault.index);
        let at_end = |difference| Mismatch { index, executed: course.executed, difference };
        match (self.device.run(entry, arguments), course.fault) {
            (Ok(()), None) => {}
            // What memory holds after a fault is not defined.
            (Err(DeviceError::Fault(fault)), Some(same)) if fault == same => return Ok(()),
            (Ok(()), Some(fault)) => {
                return Err(at_end(Difference::Course(format!("the core does not stop at {fault}"))).into());
            }
            (Err(error), _) => return Err(Stop::failed(error, at_end)),
        }
        let DramLayout { read_only_bytes, total_bytes } = self.layout;
        let whole = (read_only_bytes..total_bytes).step_by(PART_BYTES).try_for_each(|address| {
            self.compare_bytes(address, PART_BYTES.min((total_bytes - address) as usize))
        });
        let Err(anywhere) = whole else { return Ok(()) };
        for &Store { index, executed, address, length } in &course.stores {
            self.compare_bytes(address, length).map_err(|difference| Mismatch {
                index,
                executed,
                difference,
            })?;
        }
        Err(at_end(anywhere).into())
    }
}

impl<D: Device> Device for Shadow<D> {
    fn instruction_set(&self) -> InstructionSet {
        self.device.instruction_set()
    }

    fn write(&mut self, address: u64, bytes: &[u8]) -> Result<(), DeviceError> {
        self.device.write(address, bytes)?;
        self.reference.memories.write(address, bytes);
        Ok(())
    }

    fn read(&mut self, address: u64, bytes: &mut [u8]) -> Result<(), DeviceError> {
        self.device.read(address, bytes)
    }

    fn run(&mut self, entry: Entry, arguments: &Arguments) -> Result<(), DeviceError> {
        self.layout.check_entry(entry)?;
        if self.skipping {
            return self
                .reference
                .stand_in(entry, arguments, |address, bytes| self.device.write(address, bytes));
        }
        let course = self.reference.run(entry, arguments);
        let compared = self.compare(entry, arguments, &course);
        self.mismatch = compared.as_ref().err().and_then(Stop::mismatch);
        compared?;
        course.fault.map_or(Ok(()), |fault| Err(fault.into()))
    }
}
