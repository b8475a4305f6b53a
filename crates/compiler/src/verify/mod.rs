//! Proves that a program's units cannot race or deadlock, whatever its arguments and data.
//!
//! A wait can name only earlier instructions, and every queue is in order, so the oldest unfinished
//! instruction can always proceed. That leaves one way to hang, a loop that never fits the loop buffer, which
//! is refused here. Races are found by walking the program with a range for each register and a list of the
//! accesses that may be unfinished. The same walk can place the waits that it finds missing.

mod footprint;
mod pending;
mod ranges;
#[cfg(test)]
mod reordering;

use millstream_isa::access::{Limits, Use};
use millstream_isa::op::Loop;
use millstream_isa::operand::Space;
use millstream_isa::{Fault, FaultCode, Instruction, MAX_LOOP_DEPTH, Machine, Op, Waits};

use self::footprint::Footprint;
use self::pending::{Observer, Pending};
use self::ranges::Registers;

/// Why a program is unsafe to run. Instructions are named by their index.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[allow(missing_docs, reason = "the messages are the documentation")]
pub enum VerifyError {
    #[error("instruction {later} races with instruction {earlier} in {memory}; give it `{remedy}`")]
    Race { earlier: usize, later: usize, memory: &'static str, remedy: String },
    #[error(
        "instruction {index} may write what it reads; use a separate destination, or `bound` its registers"
    )]
    SelfOverlap { index: usize },
    #[error(
        "the loop at instruction {index} would deadlock: its {length} instructions never fit the {buffer} of \
         `sequencer.loop_buffer_instructions`; shorten it or raise that key"
    )]
    Deadlock { index: usize, length: u32, buffer: u64 },
    #[error(transparent)]
    Fault(#[from] Fault),
}

/// Checks a program for a machine with these memories.
pub fn verify(program: &[Instruction], machine: &Machine, limits: &Limits) -> Result<(), VerifyError> {
    Walk { program: &mut program.to_vec(), machine, limits, mend: false }.whole()
}

/// Adds the loosest waits that leave no race. Waits that are already there stay.
pub fn place_waits(
    program: &mut [Instruction],
    machine: &Machine,
    limits: &Limits,
) -> Result<(), VerifyError> {
    Walk { program, machine, limits, mend: true }.whole()
}

struct Walk<'a> {
    program: &'a mut [Instruction],
    machine: &'a Machine,
    limits: &'a Limits,
    mend: bool,
}

impl Walk<'_> {
    fn whole(mut self) -> Result<(), VerifyError> {
        self.run(0..self.program.len(), 0, &mut Registers::at_entry(), &mut Pending::default())
    }

    fn run(
        &mut self,
        span: std::ops::Range<usize>,
        depth: usize,
        registers: &mut Registers,
        pending: &mut Pending,
    ) -> Result<(), VerifyError> {
        let mut index = span.start;
        while index < span.end {
            self.issue(index, registers, pending)?;
            let op = self.program[index].op;
            registers.apply(&op);
            if let Op::Loop(repeat) = op {
                let (length, buffer) = (repeat.length, self.machine.core.sequencer.loop_buffer_instructions);
                if length == 0 || index + length as usize >= span.end || depth == MAX_LOOP_DEPTH {
                    return Err(Fault { code: FaultCode::BadLoop, index }.into());
                }
                if u64::from(length) > buffer {
                    return Err(VerifyError::Deadlock { index, length, buffer });
                }
                self.repeat(index + 1, repeat, depth + 1, registers, pending)?;
                index += length as usize;
            }
            index += 1;
        }
        Ok(())
    }

    /// Walks a loop's body until what may be pending at its top stops growing.
    fn repeat(
        &mut self,
        start: usize,
        repeat: Loop,
        depth: usize,
        registers: &mut Registers,
        pending: &mut Pending,
    ) -> Result<(), VerifyError> {
        let body = start..start + repeat.length as usize;
        let count = registers.enter_loop(repeat, &self.program[body.clone()]);
        let mut at_top = pending.clone();
        let at_bottom = loop {
            let mut state = at_top.clone();
            self.run(body.clone(), depth, &mut registers.at_top_of(repeat, count), &mut state)?;
            if count.most <= 1 || !at_top.merge(&state) {
                break state;
            }
        };
        if count.least > 0 {
            *pending = at_bottom;
        } else {
            pending.merge(&at_bottom);
        }
        Ok(())
    }

    fn issue(
        &mut self,
        index: usize,
        registers: &Registers,
        pending: &mut Pending,
    ) -> Result<(), VerifyError> {
        let instruction = &mut self.program[index];
        let footprint =
            Footprint::of(&instruction.op, registers, self.limits).map_err(|code| Fault { code, index })?;
        if footprint.overlaps_itself {
            return Err(VerifyError::SelfOverlap { index });
        }
        let unit = instruction.op.unit();
        let order = |observer: Observer, field: &str, waits: &mut Waits, pending: &mut Pending| {
            pending.learn(observer, *waits);
            let accesses = footprint.accesses.iter();
            for access in
                accesses.filter(|access| (access.usage == Use::Fetch) == (observer == Observer::Fetch))
            {
                while let Some(race) = pending.latest_conflict(observer, access) {
                    if !self.mend {
                        let memory =
                            if access.region.space == Space::Dram { "DRAM" } else { "the scratchpad" };
                        let remedy = format!("{field}={}:{}", race.unit.name(), race.slack);
                        return Err(VerifyError::Race { earlier: race.index, later: index, memory, remedy });
                    }
                    waits.tighten(race.unit, race.slack);
                    pending.learn(observer, *waits);
                }
            }
            Ok(())
        };
        if let Op::MatMul(product) = &mut instruction.op {
            order(Observer::Fetch, "fetch", &mut product.fetch, pending)?;
        }
        order(unit.map_or(Observer::Sequencer, Observer::Unit), "wait", &mut instruction.waits, pending)?;
        if let Some(unit) = unit {
            pending.issue(index, unit, &footprint.accesses);
        }
        Ok(())
    }
}
