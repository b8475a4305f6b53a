//! Steps through a program, resolving and checking each operation as it is reached.

use millstream_isa::access::Use;
use millstream_isa::operand::Space;
use millstream_isa::reference::MemoryView;
use millstream_isa::{DeviceError, Fault, FaultCode, Op, Sequencer, Unit, Violation};

use crate::budget::Budget;

/// What the emulator can tell of a run that hardware does not.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct RunDetails {
    /// Why it faulted, if it did at an instruction that decodes.
    pub violation: Option<Violation>,
    /// One past the highest address of DRAM that it wrote, or 0. A `pack` counts for its whole matrix.
    pub written_end: u64,
}

pub(crate) struct Cursor<'a> {
    program: &'a [Result<Op, FaultCode>],
    sequencer: Sequencer,
    budget: Budget,
    current: Option<Op>,
    failure: Option<DeviceError>,
    details: RunDetails,
}

impl<'a> Cursor<'a> {
    pub(crate) fn new(
        program: &'a [Result<Op, FaultCode>],
        sequencer: Sequencer,
        budget: Budget,
        memory: &MemoryView,
    ) -> Self {
        let mut cursor =
            Self { program, sequencer, budget, current: None, failure: None, details: RunDetails::default() };
        cursor.step(memory);
        cursor
    }

    /// The operation that is due, which has passed its checks; `None` at the end or after a failure.
    pub(crate) fn current(&self) -> Option<&Op> {
        self.current.as_ref()
    }

    /// Does the sequencer's part of the current operation, and goes on to the next.
    pub(crate) fn step(&mut self, memory: &MemoryView) {
        if let Some(Op::Read(read)) = &self.current {
            self.sequencer.set(read.dst, memory.word(read.src.index()).into());
        }
        self.current = self.sequencer.advance().and_then(|index| self.issue(index, memory));
    }

    #[inline]
    fn issue(&mut self, index: usize, memory: &MemoryView) -> Option<Op> {
        let op = self.program[index].as_ref().map_err(|&code| code).and_then(|op| self.sequencer.issue(op));
        let op = match op.and_then(|op| op.check(&memory.limits()).map(|()| op)) {
            Ok(op) => op,
            Err(code) => {
                self.fault(Fault { code, index }, memory);
                return None;
            }
        };
        if let Err(failure) = self.budget.spend(&op) {
            self.failure = Some(failure);
            return None;
        }
        if op.unit() == Some(Unit::Store) && !op.is_empty() {
            self.note_writes(&op);
        }
        Some(op)
    }

    #[inline(never)]
    fn note_writes(&mut self, op: &Op) {
        for access in op.accesses() {
            if access.usage == Use::Write && access.region.space == Space::Dram {
                self.details.written_end = self.details.written_end.max(access.region.end());
            }
        }
    }

    #[cold]
    fn fault(&mut self, fault: Fault, memory: &MemoryView) {
        let op = self.program[fault.index].ok();
        self.details.violation = op.and_then(|op| self.sequencer.violation(&op, &memory.limits()));
        self.failure = Some(fault.into());
    }

    pub(crate) fn finish(self) -> (Result<(), DeviceError>, RunDetails) {
        (self.failure.map_or(Ok(()), Err), self.details)
    }
}
