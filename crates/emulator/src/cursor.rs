//! Steps through a program, resolving and checking each operation as it is reached.

use millstream_isa::reference::Memory;
use millstream_isa::{Fault, FaultCode, Op, Sequencer};

pub(crate) struct Cursor<'a> {
    program: &'a [Result<Op, FaultCode>],
    sequencer: Sequencer,
    current: Option<Result<Op, Fault>>,
}

impl<'a> Cursor<'a> {
    pub(crate) fn new(program: &'a [Result<Op, FaultCode>], sequencer: Sequencer, memory: &Memory) -> Self {
        let mut cursor = Self { program, sequencer, current: None };
        cursor.step(memory);
        cursor
    }

    /// The operation that is due, which has passed its checks; `None` at the end or at a fault.
    pub(crate) fn current(&self) -> Option<&Op> {
        self.current.as_ref()?.as_ref().ok()
    }

    /// Does the sequencer's part of the current operation, and goes on to the next.
    pub(crate) fn step(&mut self, memory: &Memory) {
        if let Some(Ok(Op::Read(read))) = &self.current {
            self.sequencer.set(read.dst, memory.word(read.src.index()).into());
        }
        self.current = self.sequencer.advance().map(|index| {
            let op =
                self.program[index].as_ref().map_err(|&code| code).and_then(|op| self.sequencer.issue(op));
            op.and_then(|op| op.check(&memory.limits()).map(|()| op)).map_err(|code| Fault { code, index })
        });
    }

    pub(crate) fn finish(self) -> Result<(), Fault> {
        self.current.transpose().map(drop)
    }
}
