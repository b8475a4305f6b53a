//! Steps through a program, resolving and checking each operation as it is reached.

use millstream_isa::access::{Limits, Use};
use millstream_isa::operand::{Reg, Space};
use millstream_isa::{
    DeviceError, Fault, FaultCode, INSTRUCTION_BYTES, Instruction, Op, Sequencer, Unit, Violation,
};

use crate::budget::Budget;

/// What the emulator can tell of a run that hardware does not.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct RunDetails {
    /// Why it faulted, if it did at an instruction that decodes.
    pub violation: Option<Violation>,
    /// One past the highest address of DRAM that it wrote, or 0. A `pack` counts for its whole matrix.
    pub written_end: u64,
}

/// An instruction that is ready to be issued any number of times.
pub(crate) struct Decoded {
    /// A bad instruction faults only when it is reached.
    op: Result<Op, FaultCode>,
    /// Whether it is a unit's, names no register and passes its checks, as most of a decode step does.
    is_settled: bool,
}

impl Decoded {
    /// For cursors with these limits.
    pub(crate) fn new(word: &[u8; INSTRUCTION_BYTES], limits: &Limits) -> Self {
        let op = Instruction::decode(word).map(|instruction| instruction.op);
        // Resolving clears the registers that an operation names.
        let is_settled = op.is_ok_and(|op| {
            op.unit().is_some() && op.resolve(|_, offset| offset) == op && op.check(limits).is_ok()
        });
        Self { op, is_settled }
    }
}

pub(crate) struct Cursor<'a> {
    program: &'a [Decoded],
    sequencer: Sequencer,
    budget: Budget,
    limits: Limits,
    current: Option<Op>,
    failure: Option<DeviceError>,
    details: RunDetails,
}

impl<'a> Cursor<'a> {
    pub(crate) fn new(program: &'a [Decoded], sequencer: Sequencer, budget: Budget, limits: Limits) -> Self {
        let mut cursor = Self {
            program,
            sequencer,
            budget,
            limits,
            current: None,
            failure: None,
            details: RunDetails::default(),
        };
        cursor.step();
        cursor
    }

    /// The operation that is due, which has passed its checks; `None` at the end or after a failure.
    pub(crate) fn current(&self) -> Option<&Op> {
        self.current.as_ref()
    }

    /// The sizes that it checks operations against.
    pub(crate) fn limits(&self) -> &Limits {
        &self.limits
    }

    /// Completes a `read`.
    pub(crate) fn set(&mut self, reg: Reg, word: u32) {
        self.sequencer.set(reg, word.into());
    }

    /// Goes on to the next operation.
    pub(crate) fn step(&mut self) {
        self.current = self.sequencer.advance().and_then(|index| self.issue(index));
    }

    #[inline]
    fn issue(&mut self, index: usize) -> Option<Op> {
        let op = match &self.program[index] {
            Decoded { op: Ok(op), is_settled: true } => *op,
            Decoded { op, .. } => match self.resolve(op) {
                Ok(op) => op,
                Err(code) => {
                    self.fault(Fault { code, index });
                    return None;
                }
            },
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

    #[inline]
    fn resolve(&mut self, op: &Result<Op, FaultCode>) -> Result<Op, FaultCode> {
        let op = self.sequencer.issue(op.as_ref().map_err(|&code| code)?)?;
        op.check(&self.limits).map(|()| op)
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
    fn fault(&mut self, fault: Fault) {
        let op = self.program[fault.index].op.ok();
        self.details.violation = op.and_then(|op| self.sequencer.violation(&op, &self.limits));
        self.failure = Some(fault.into());
    }

    pub(crate) fn finish(self) -> (Result<(), DeviceError>, RunDetails) {
        (self.failure.map_or(Ok(()), Err), self.details)
    }
}
