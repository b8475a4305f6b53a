//! The race checker. It proves that a program's units cannot race or deadlock, whatever its arguments and data.
//!
//! A wait can name only earlier instructions, and every queue is in order, so the oldest unfinished
//! instruction can always proceed. That leaves one way to hang, a loop that never fits the loop buffer, which
//! is refused here. Races are found by walking the program with a range for each register and a list of the
//! accesses that may be unfinished. The same walk can place the waits that it finds missing.

mod error;
mod footprint;
mod knowledge;
mod pending;
mod ranges;
#[cfg(test)]
mod reordering;
mod sealed;
#[cfg(test)]
mod sealing_tests;

use millstream_isa::access::{Limits, Use};
use millstream_isa::op::Loop;
use millstream_isa::{Instruction, Machine, Op, Violation, Waits};

pub use self::error::{MissingWait, OperandUse, Race, RaceError};
use self::footprint::Footprint;
use self::knowledge::Observer;
use self::pending::{Pending, Sealing};
use self::ranges::Registers;

/// Checks a program for a machine with these memories.
pub fn check_races(program: &[Instruction], machine: &Machine, limits: &Limits) -> Result<(), RaceError> {
    Walk { program: &mut program.to_vec(), machine, limits, mend: false }.whole(Sealing::USUAL).map(drop)
}

/// Adds the loosest waits that leave no race. Waits that are already there stay.
///
/// A wait inside a loop holds on every turn, even if only the first needs it. So a `sync` gets the waits that the next
/// loop needs for what came before.
pub fn place_waits(program: &mut [Instruction], machine: &Machine, limits: &Limits) -> Result<(), RaceError> {
    Walk { program, machine, limits, mend: true }.whole(Sealing::USUAL).map(drop)
}

struct Walk<'a> {
    program: &'a mut [Instruction],
    machine: &'a Machine,
    limits: &'a Limits,
    mend: bool,
}

impl Walk<'_> {
    /// Gives what may be unfinished at the end.
    fn whole(mut self, sealing: Sealing) -> Result<Pending, RaceError> {
        let mut pending = Pending::new(sealing);
        self.run(0..self.program.len(), 0, &mut Registers::at_entry(), &mut pending)?;
        Ok(pending)
    }

    fn run(
        &mut self,
        span: std::ops::Range<usize>,
        depth: usize,
        registers: &mut Registers,
        pending: &mut Pending,
    ) -> Result<(), RaceError> {
        let inherited = pending.sealed_sets();
        let mut index = span.start;
        while index < span.end {
            pending.seal(inherited);
            if self.mend && matches!(self.program[index].op, Op::Sync(_)) {
                self.settle(index, span.end, registers, pending)?;
            }
            self.issue(index, registers, pending)?;
            let op = self.program[index].op;
            registers.apply(&op);
            if let Op::Loop(repeat) = op {
                let length = repeat.length;
                Violation::check_loop(length, span.end - index - 1, depth, usize::MAX)
                    .map_err(|violation| RaceError::Fault { index, violation })?;
                let buffer = self.machine.core.sequencer.loop_buffer_instructions;
                if u64::from(length) > buffer {
                    return Err(RaceError::Deadlock { index, length, buffer });
                }
                self.repeat(index + 1, repeat, depth + 1, registers, pending)?;
                index += length as usize;
            }
            index += 1;
        }
        Ok(())
    }

    /// Makes the `sync` at `index` wait for all that the next loop before `end` could race with.
    fn settle(
        &mut self,
        index: usize,
        end: usize,
        registers: &Registers,
        pending: &mut Pending,
    ) -> Result<(), RaceError> {
        let mut registers = registers.clone();
        let mut loop_end = None;
        for later in index + 1..end {
            if loop_end == Some(later) {
                break;
            }
            let op = self.program[later].op;
            if loop_end.is_some() {
                for (_, access) in Footprint::of(later, &op, &registers, self.limits)?.iter() {
                    while let Some(conflict) = pending.latest_conflict(Observer::Sequencer, access) {
                        let waits = &mut self.program[index].waits;
                        waits.tighten(conflict.unit, conflict.slack);
                        pending.learn(Observer::Sequencer, *waits);
                    }
                }
            }
            registers.apply(&op);
            if let Op::Loop(repeat) = op {
                let body = later + 1..end.min(later + 1 + repeat.length as usize);
                let count = registers.enter_loop(repeat, &self.program[body.clone()]);
                registers = registers.at_top_of(repeat, count);
                loop_end.get_or_insert(body.end);
            }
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
    ) -> Result<(), RaceError> {
        let body = start..start + repeat.length as usize;
        let count = registers.enter_loop(repeat, &self.program[body.clone()]);
        let mut at_top = pending.clone();
        let at_bottom = loop {
            let mut state = at_top.clone();
            self.run(body.clone(), depth, &mut registers.at_top_of(repeat, count), &mut state)?;
            state.unseal(at_top.sealed_sets());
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

    fn issue(&mut self, index: usize, registers: &Registers, pending: &mut Pending) -> Result<(), RaceError> {
        let instruction = &mut self.program[index];
        let footprint = Footprint::of(index, &instruction.op, registers, self.limits)?;
        let order = |observer: Observer, waits: &mut Waits, pending: &mut Pending| {
            let is_fetch = observer == Observer::Fetch;
            pending.learn(observer, *waits);
            for &(operand, access) in
                footprint.iter().filter(|(_, access)| (access.usage == Use::Fetch) == is_fetch)
            {
                while let Some(conflict) = pending.latest_conflict(observer, &access) {
                    let (unit, slack) = (conflict.unit, conflict.slack);
                    if !self.mend {
                        return Err(RaceError::Race(Race {
                            earlier: conflict.access,
                            later: OperandUse { index, operand, writes: access.usage == Use::Write },
                            space: access.region.space,
                            remedy: MissingWait {
                                operand: if is_fetch { "fetch" } else { "wait" },
                                unit,
                                slack,
                            },
                        }));
                    }
                    waits.tighten(unit, slack);
                    pending.learn(observer, *waits);
                }
            }
            Ok(())
        };
        let unit = instruction.op.unit();
        if let Op::MatMul(product) = &mut instruction.op {
            order(Observer::Fetch, &mut product.fetch, pending)?;
        }
        order(unit.map_or(Observer::Sequencer, Observer::Unit), &mut instruction.waits, pending)?;
        if let Some(unit) = unit {
            pending.issue(index, unit, &footprint);
        }
        Ok(())
    }
}
