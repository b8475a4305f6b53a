//! The vector unit. It runs one instruction at a time, and has the last claim on the scratchpad's ports.

use std::collections::VecDeque;

use millstream_isa::Unit;

use super::queue::{Queue, Status, misrouted};
use super::{Alarm, Core, Mark, claim, rebase};
use crate::cost::{Cost, Steps, Walk, port_bytes};
use crate::{Component, Wait};

/// Results that may be on their way to the scratchpad.
const RESULTS: usize = 32;

#[derive(Clone, PartialEq, Hash)]
struct Running {
    steps: Steps,
    row: u64,
    pass: u64,
    step: u64,
    /// Cycles that the step has had, and reads.
    part: u64,
    reads: u64,
    /// The first cycles in which it may go on at all, and end another row.
    resumes: u64,
    may_end_row: u64,
}

impl Running {
    fn is_walking(&self) -> bool {
        self.row < self.steps.rows + self.steps.walk.closing_steps()
    }

    fn reads_needed(&self, port_bytes: u64) -> u64 {
        let starts_row = self.step == 0 && self.row < self.steps.rows;
        let columns = if starts_row { self.steps.column_reads(self.row, port_bytes) } else { 0 };
        self.steps.step_reads(self.row == 0) + columns
    }

    /// Gives whether the cycle's work has a result to write.
    #[inline]
    fn work(&mut self, core: &mut Core, room: bool) -> Result<bool, Wait> {
        if core.now < self.resumes {
            return Ok(false);
        }
        let needed = self.reads_needed(port_bytes(core.machine));
        let granted = core.reads.min(needed - self.reads);
        self.reads += granted;
        core.reads -= granted;
        if self.reads < needed || !room {
            return if granted > 0 { Ok(false) } else { Err(Wait::ScratchpadPort) };
        }
        let walk = self.steps.walk;
        let ends_row = self.step + 1 == self.steps.row_steps;
        self.part += 1;
        if self.part < self.steps.cycles[usize::from(ends_row)] || ends_row && core.now < self.may_end_row {
            return Ok(false);
        }
        (self.part, self.reads) = (0, 0);
        self.step = if ends_row { 0 } else { self.step + 1 };
        let writes = match walk {
            Walk::Map | Walk::List => true,
            Walk::Reduce => ends_row,
            Walk::Rank(passes) => self.pass == passes,
        };
        if ends_row {
            self.may_end_row = core.now + walk.row_interval(core.latencies);
            self.resumes = core.now + 1 + walk.pause(core.latencies, writes);
            (self.row, self.pass) = if writes { (self.row + 1, 0) } else { (self.row, self.pass + 1) };
        }
        Ok(writes)
    }
}

#[derive(Clone, Default, PartialEq, Hash)]
pub(crate) struct Vector {
    running: Option<Running>,
    /// The first cycle in which each can be written.
    results: VecDeque<u64>,
}

impl Vector {
    pub(super) fn rebase(&mut self, now: u64) {
        self.results.iter_mut().for_each(|due| rebase(due, now));
        if let Some(running) = &mut self.running {
            rebase(&mut running.resumes, now);
            rebase(&mut running.may_end_row, now);
        }
    }

    /// It is busy from an instruction's start to its completion, unless it waits for a port.
    #[inline]
    pub(crate) fn step(&mut self, core: &mut Core, queue: &mut Queue) -> Status {
        let Some(running) = &mut self.running else {
            let cost = queue
                .start(core.now, core.semaphores)
                .inspect_err(|_| core.sleep(Component::VECTOR, queue.alarm(core.now)))?;
            let Cost::Vector(steps) = cost else { misrouted() };
            if steps.elements == 0 {
                core.mark(Mark::Pass(Component::VECTOR));
                core.complete(Unit::Vector);
                return Ok(());
            }
            core.mark(Mark::Start(Component::VECTOR));
            self.running = Some(Running {
                steps,
                row: 0,
                pass: 0,
                step: 0,
                part: 0,
                reads: 0,
                resumes: 0,
                may_end_row: 0,
            });
            return Ok(());
        };
        if !running.is_walking() && self.results.is_empty() {
            core.mark(Mark::End(Component::VECTOR));
            core.complete(Unit::Vector);
            self.running = None;
            return Ok(());
        }
        // In the latencies of its pipeline, it is busy with nothing to step.
        let next_write = self.results.front().copied().unwrap_or(u64::MAX);
        let next_work = next_write.min(if running.is_walking() { running.resumes } else { u64::MAX });
        if core.now < next_work {
            core.sleep(Component::VECTOR, Alarm::NONE.or_at(next_work, core.now));
            return Ok(());
        }
        let room = self.results.len() < RESULTS;
        let mut written = Ok(());
        if next_write <= core.now {
            if claim(&mut core.writes) {
                self.results.pop_front();
            } else {
                written = Err(Wait::ScratchpadPort);
            }
        }
        if !running.is_walking() {
            return written;
        }
        if running.work(core, room)? {
            self.results.push_back(core.now + running.steps.result_cycles(core.latencies));
        }
        Ok(())
    }
}
