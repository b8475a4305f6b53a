//! The vector unit. It has the last claim on the scratchpad's ports. An instruction starts as soon as the last has made its
//! steps, and results are written in order.

use std::collections::VecDeque;

use millstream_isa::Unit;
use millstream_isa::machine::Latencies;
use millstream_isa::machine::sizes::{SIDE_RESULTS, VECTOR_RESULTS};

use super::queue::{Queue, Status, misrouted};
use super::{Alarm, Core, Mark, claim, rebase};
use crate::cost::{Cost, SideWork, Steps, Walk, column_bytes};
use crate::{Component, Wait};

/// An instruction's place in its [loops](Steps).
#[derive(Clone, PartialEq, Hash)]
struct Walker {
    steps: Steps,
    /// The batch's first row.
    batch: u64,
    pass: u64,
    turn: u64,
    row: u64,
    part: u64,
    /// Reads that the step has had.
    reads: u64,
}

/// What a step leaves to the rest of the unit.
struct Step {
    result: Option<Pending>,
    /// Its cycles in the side unit, and whether that must be empty first.
    side_cycles: u64,
    needs_empty_side: bool,
    /// The idle cycles after it.
    pause: u64,
}

/// A result on its way to the scratchpad.
#[derive(Clone, Copy, Default, PartialEq, Hash)]
struct Pending {
    /// The first cycle in which it can be written.
    due: u64,
    from_side: bool,
    writes: bool,
    ends_instruction: bool,
}

impl Walker {
    /// Whether only a step without rows is left: that of an empty instruction, or the one that writes a list's count.
    fn is_closing(&self) -> bool {
        self.batch == self.steps.rows || self.steps.elements == 0
    }

    fn reads_needed(&self, core: &Core) -> u64 {
        if self.is_closing() {
            return 0;
        }
        let columns =
            if self.turn == 0 { self.steps.column_reads(self.batch, column_bytes(core.machine)) } else { 0 };
        self.steps.step_reads(self.batch + self.row == 0) + columns
    }

    #[inline]
    fn step(&mut self) -> Step {
        let Steps { walk, rows, turns, side, elements, .. } = self.steps;
        if self.is_closing() {
            let result = Pending { writes: elements > 0, ends_instruction: true, ..Pending::default() };
            return Step { result: Some(result), side_cycles: 0, needs_empty_side: false, pause: 0 };
        }
        let interleaving = walk.interleaving();
        let batch_rows = interleaving.batch_rows.min(rows - self.batch);
        let reduces = matches!(walk, Walk::Reduce(_));
        let (last_part, last_turn) = (self.part + 1 == interleaving.parts, self.turn + 1 == turns);
        let last_pass = self.pass + 1 == walk.passes();
        let ends_turn = last_part && self.row + 1 == batch_rows;
        let ends_rows = ends_turn && last_turn && last_pass && self.batch + batch_rows == rows;
        let step = Step {
            result: (last_turn || !reduces).then_some(Pending {
                due: 0,
                from_side: side.is_some(),
                writes: last_part && last_pass,
                ends_instruction: ends_rows && walk.closing_steps() == 0,
            }),
            side_cycles: side.map_or(0, |side| side.cycles[usize::from(last_part && last_turn)]),
            needs_empty_side: matches!(walk, Walk::Rank(_)) && self.turn == 0,
            pause: match (ends_rows, ends_turn && !last_turn) {
                (true, _) => walk.closing_pause(),
                (_, true) => interleaving.pause(batch_rows),
                _ => 0,
            },
        };
        self.reads = 0;
        if !last_part {
            self.part += 1;
        } else if !ends_turn {
            (self.part, self.row) = (0, self.row + 1);
        } else if !last_turn {
            (self.part, self.row, self.turn) = (0, 0, self.turn + 1);
        } else if !last_pass {
            (self.turn, self.pass) = (0, self.pass + 1);
        } else {
            (self.part, self.row, self.turn, self.pass, self.batch) = (0, 0, 0, 0, self.batch + batch_rows);
        }
        step
    }
}

/// The side unit never stalls, so each step's time in it is known when the step is made.
#[derive(Clone, Default, PartialEq, Hash)]
struct Side {
    way: (u8, u8),
    /// The first cycle in which it can begin another step, and one that needs it empty.
    free: u64,
    empty: u64,
    results: u64,
}

impl Side {
    /// Gives when the result can be written.
    fn take(&mut self, work: SideWork, step: &Step, arrival: u64, latencies: &Latencies) -> u64 {
        let ready = if step.needs_empty_side || work.way != self.way { self.empty } else { self.free };
        let last = arrival.max(ready) + step.side_cycles - 1;
        *self = Self {
            way: work.way,
            free: last + 1,
            empty: last + work.emptying_cycles(),
            results: self.results + 1,
        };
        last + work.result_cycles(latencies)
    }
}

#[derive(Clone, Default, PartialEq, Hash)]
pub(crate) struct Vector {
    walker: Option<Walker>,
    /// The first cycle in which it may make another step.
    resumes: u64,
    side: Side,
    results: VecDeque<Pending>,
}

impl Vector {
    pub(super) fn rebase(&mut self, now: u64) {
        let dues = self.results.iter_mut().map(|result| &mut result.due);
        dues.chain([&mut self.resumes, &mut self.side.free, &mut self.side.empty])
            .for_each(|cycle| rebase(cycle, now));
    }

    /// It is busy from an instruction's start to its completion, unless it waits for a port.
    #[inline]
    pub(crate) fn step(&mut self, core: &mut Core, queue: &mut Queue) -> Status {
        let room = (self.results.len() as u64) < VECTOR_RESULTS && self.side.results < SIDE_RESULTS;
        let next_write = self.results.front().map_or(u64::MAX, |result| result.due);
        let written = (next_write <= core.now).then(|| self.write(core));
        let idle_until = match &mut self.walker {
            None => match self.start(core, queue) {
                Ok(()) => return Ok(()),
                Err(wait) if next_write == u64::MAX => {
                    core.sleep(Component::VECTOR, queue.alarm(core.now));
                    return Err(wait);
                }
                Err(_) => queue.alarm(core.now),
            },
            Some(walker) => {
                let wanted = walker.reads_needed(core) - walker.reads;
                let granted = core.reads.min(wanted);
                walker.reads += granted;
                core.reads -= granted;
                if granted < wanted {
                    return if granted > 0 { Ok(()) } else { Err(Wait::ScratchpadPort) };
                }
                if room && core.now >= self.resumes {
                    self.make_step(core);
                    return Ok(());
                }
                Alarm::NONE.or_at(self.resumes, core.now)
            }
        };
        // In the latencies of its pipeline, it is busy with nothing to step.
        written.unwrap_or_else(|| {
            core.sleep(Component::VECTOR, idle_until.or_at(next_write, core.now));
            Ok(())
        })
    }

    fn start(&mut self, core: &mut Core, queue: &mut Queue) -> Status {
        let Cost::Vector(steps) = queue.start(core.now, core.semaphores)? else { misrouted() };
        core.mark(if steps.elements == 0 {
            Mark::Pass(Component::VECTOR)
        } else {
            Mark::Start(Component::VECTOR)
        });
        self.walker = Some(Walker { steps, batch: 0, pass: 0, turn: 0, row: 0, part: 0, reads: 0 });
        Ok(())
    }

    #[inline]
    fn make_step(&mut self, core: &Core) {
        let Some(walker) = &mut self.walker else { return };
        let step = walker.step();
        self.resumes = core.now + 1 + step.pause;
        let Some(result) = step.result else { return };
        let due = match walker.steps.side.filter(|_| result.from_side) {
            Some(work) => {
                let arrival =
                    core.now + SideWork::approach(core.latencies) + walker.steps.walk.interleaving().skew;
                self.side.take(work, &step, arrival, core.latencies)
            }
            None => core.now + Steps::result_cycles(core.latencies),
        };
        self.results.push_back(Pending { due, ..result });
        self.walker.take_if(|_| result.ends_instruction);
    }

    #[inline]
    fn write(&mut self, core: &mut Core) -> Status {
        let result = self.results[0];
        if result.writes && !claim(&mut core.writes) {
            return Err(Wait::ScratchpadPort);
        }
        self.results.pop_front();
        self.side.results -= u64::from(result.from_side);
        if result.ends_instruction {
            // Only an empty instruction ends without a write.
            if result.writes {
                core.mark(Mark::End(Component::VECTOR));
            }
            core.complete(Unit::Vector);
        }
        Ok(())
    }
}
