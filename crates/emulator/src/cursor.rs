//! Steps through a program, resolving and checking each operation as it is reached.

use millstream_isa::access::{Limits, Use};
use millstream_isa::op::Sync;
use millstream_isa::operand::{Reg, Space};
use millstream_isa::{
    DeviceError, Fault, FaultCode, INSTRUCTION_BYTES, Instruction, Op, Sequencer, Unit, Violation,
};

use crate::budget::Budget;

/// A run that reads more words into registers keeps no record of them.
pub(crate) const MOST_WORDS_READ: usize = 1 << 22;

/// What the emulator can tell of a run that hardware does not.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct RunDetails {
    /// Why it faulted, if it did at an instruction that decodes.
    pub violation: Option<Violation>,
    /// One past the highest address of DRAM that it wrote, or 0. A `pack` counts for its whole matrix.
    pub written_end: u64,
}

impl RunDetails {
    #[inline(never)]
    fn note_writes(&mut self, op: &Op) {
        for access in &op.accesses() {
            if access.usage == Use::Write && access.region.space == Space::Dram {
                self.written_end = self.written_end.max(access.region.end());
            }
        }
    }
}

/// Why a program ends early.
enum Stop {
    Fault(FaultCode),
    Spent(DeviceError),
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

/// Where the operation that is due lies. Operations are large, so none is copied without need.
#[derive(Clone, Copy)]
enum Due<'a> {
    Settled(&'a Op),
    Resolved,
    Nothing,
}

pub(crate) struct Cursor<'a> {
    program: &'a [Decoded],
    sequencer: Sequencer,
    budget: Budget,
    limits: Limits,
    due: Due<'a>,
    resolved: Op,
    failure: Option<DeviceError>,
    details: RunDetails,
    words_read: Vec<u32>,
}

impl<'a> Cursor<'a> {
    pub(crate) fn new(program: &'a [Decoded], sequencer: Sequencer, budget: Budget, limits: Limits) -> Self {
        let mut cursor = Self {
            program,
            sequencer,
            budget,
            limits,
            due: Due::Nothing,
            resolved: Op::Sync(Sync {}),
            failure: None,
            details: RunDetails::default(),
            words_read: Vec::new(),
        };
        cursor.step();
        cursor
    }

    /// The operation that is due, which is a unit's or a `read` and has passed its checks; `None` at the end or after a failure.
    pub(crate) fn current(&self) -> Option<&Op> {
        match self.due {
            Due::Settled(op) => Some(op),
            Due::Resolved => Some(&self.resolved),
            Due::Nothing => None,
        }
    }

    /// The sizes that it checks operations against.
    pub(crate) fn limits(&self) -> &Limits {
        &self.limits
    }

    /// Completes a `read`.
    pub(crate) fn set(&mut self, reg: Reg, word: u32) {
        self.sequencer.set(reg, word.into());
        if self.words_read.len() <= MOST_WORDS_READ {
            self.words_read.push(word);
        }
    }

    /// Goes on to the next operation that the sequencer cannot do by itself.
    pub(crate) fn step(&mut self) {
        self.due = Due::Nothing;
        while let Some(index) = self.sequencer.advance() {
            match self.issue(index) {
                Ok(Due::Nothing) => continue,
                Ok(due) => self.due = due,
                Err(Stop::Fault(code)) => self.fault(Fault { code, index }),
                Err(Stop::Spent(failure)) => self.failure = Some(failure),
            }
            return;
        }
    }

    #[inline]
    fn issue(&mut self, index: usize) -> Result<Due<'a>, Stop> {
        let Decoded { op, is_settled } = &self.program[index];
        let op = op.as_ref().map_err(|&code| Stop::Fault(code))?;
        if op.unit().is_none() && !matches!(op, Op::Read(_)) {
            self.sequencer.issue(op).map_err(Stop::Fault)?;
            self.budget.spend(op).map_err(Stop::Spent)?;
            return Ok(Due::Nothing);
        }
        let (op, due) = if *is_settled {
            (op, Due::Settled(op))
        } else {
            self.resolved = op.resolve(|reg, offset| self.sequencer.get(reg).wrapping_add(offset));
            self.resolved.check(&self.limits).map_err(Stop::Fault)?;
            (&self.resolved, Due::Resolved)
        };
        self.budget.spend(op).map_err(Stop::Spent)?;
        if op.unit() == Some(Unit::Store) && !op.is_empty() {
            self.details.note_writes(op);
        }
        Ok(due)
    }

    #[cold]
    fn fault(&mut self, fault: Fault) {
        let op = self.program[fault.index].op.ok();
        self.details.violation = op.and_then(|op| self.sequencer.violation(&op, &self.limits));
        self.failure = Some(fault.into());
    }

    pub(crate) fn finish(self) -> (Result<(), DeviceError>, RunDetails, Vec<u32>) {
        (self.failure.map_or(Ok(()), Err), self.details, self.words_read)
    }
}
