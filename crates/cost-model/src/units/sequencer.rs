//! The front end: a pipeline that reads, decodes, resolves and checks instructions, and issues them in order.

use std::collections::VecDeque;

use millstream_isa::{Machine, Unit, Waits};

use super::program_counter::{Prefetch, ProgramCounter};
use super::queue::{Queues, Status, Ticket};
use super::{Alarm, Beat, Core, Mark, ReadPort, claim, rebase};
use crate::cost::{FRONT_STAGES, Kind};
use crate::host::Host;
use crate::{Component, Wait};

/// All that the sequencer's timing takes from an executed instruction.
#[derive(Clone, Copy, PartialEq, Hash)]
pub(crate) struct Decoded {
    pub(crate) kind: Kind,
    pub(crate) waits: Waits,
    pub(crate) unit: Option<Unit>,
    /// For a product.
    pub(crate) fetch_waits: Option<Waits>,
    /// What the host takes before it, once the matrix unit is idle. `None` if it need not wait for that.
    pub(crate) host_cycles: Option<u64>,
    /// How much further on in the program the next one to execute lies.
    pub(crate) successor: i64,
}

/// A program's instructions in the order of their execution. They have been carried out, so the stages only count.
pub(crate) trait Instructions {
    /// The next, unless it faults.
    fn take(&mut self) -> Option<Decoded>;
}

#[derive(Clone, Copy, Default, PartialEq, Hash)]
struct Stages {
    fetched: Option<Kind>,
    word: Option<Kind>,
    decoded: Option<Kind>,
    resolved: Option<Kind>,
    /// A bit for each of the checker's stages that holds an instruction.
    checking: u64,
}

#[derive(Clone, PartialEq, Hash)]
pub(crate) struct Front {
    counter: ProgramCounter,
    /// The instructions in the stages, oldest first.
    pending: VecDeque<Decoded>,
    stages: Stages,
    /// The first cycle in which registers can be read. It is not known while a `read` is being checked.
    registers_ready: Option<u64>,
    /// The first cycle in which the resolved instruction can go on.
    result_ready: u64,
    /// The first in which the host has done its part.
    host_done: u64,
    /// A `read` issued in the last cycle, and takes a port of the scratchpad in this one.
    is_reading: bool,
    stopped: bool,
}

impl Front {
    pub(super) fn new(machine: &Machine) -> Self {
        let submission = Host::of(machine).submission;
        Self {
            counter: ProgramCounter::default(),
            pending: VecDeque::new(),
            stages: Stages::default(),
            registers_ready: Some(submission + machine.core.latencies.start),
            result_ready: 0,
            host_done: submission,
            is_reading: false,
            stopped: false,
        }
    }

    pub(crate) fn has_stopped(&self) -> bool {
        self.stopped
    }

    /// All cycles so far would have been the same in any program of at least so many instructions.
    pub(crate) fn horizon(&self, machine: &Machine) -> u64 {
        self.counter.horizon(machine)
    }

    pub(super) fn rebase(&mut self, now: u64) -> u32 {
        let cycles = self.registers_ready.iter_mut().chain([&mut self.result_ready, &mut self.host_done]);
        cycles.for_each(|cycle| rebase(cycle, now));
        self.counter.rebase()
    }

    #[inline]
    pub(crate) fn step(
        &mut self,
        core: &mut Core,
        instructions: &mut impl Instructions,
        queues: &mut Queues,
        port: &mut ReadPort,
        beat: Option<Beat>,
    ) -> Status {
        if std::mem::take(&mut self.is_reading) {
            claim(&mut core.reads);
        }
        let status = if core.now < self.host_done {
            core.sleep(Component::Sequencer, Alarm::NONE.or_at(self.host_done, core.now));
            Err(Wait::Host)
        } else if self.stopped {
            core.sleep(Component::Sequencer, Alarm::NONE);
            Err(Wait::Idle)
        } else {
            let prefetch = self.counter.prefetch(core, port);
            let before = (self.stages, self.counter.place());
            let status = self.advance(core, instructions, queues);
            let is_stalled = status.is_err_and(|wait| wait != Wait::Host) && prefetch != Prefetch::Moved;
            if is_stalled && !self.is_reading && before == (self.stages, self.counter.place()) {
                let alarm = Alarm::NONE.or_at(self.registers_ready.unwrap_or(u64::MAX), core.now);
                core.sleep(Component::Sequencer, alarm.or_port(prefetch == Prefetch::Refused));
            }
            status
        };
        if let Some(beat) = beat {
            self.counter.arrived_bytes += beat.bytes;
            core.sleepers.wake(Component::Sequencer);
        }
        status
    }

    /// Registers are written in the resolve stage, which takes an instruction only when it is empty.
    fn advance(
        &mut self,
        core: &mut Core,
        instructions: &mut impl Instructions,
        queues: &mut Queues,
    ) -> Status {
        let now = core.now;
        let held: [_; FRONT_STAGES as usize] =
            [self.stages.fetched, self.stages.word, self.stages.decoded, self.stages.resolved];
        let checked = 1 << (core.latencies.check - 1);
        let status = if self.stages.checking & checked == 0 { Ok(()) } else { self.issue(core, queues) };
        if status.is_err() && held.iter().all(Option::is_some) {
            return status;
        }
        let stages = &mut self.stages;
        let is_empty = *stages == Stages::default();
        let is_finished = self.counter.is_finished(core.entry);
        self.stopped = is_empty && is_finished;

        let resolves = stages.resolved.is_none() && self.registers_ready.is_some_and(|ready| ready <= now);
        if status.is_ok() {
            let executed = stages.resolved.take_if(|_| now >= self.result_ready);
            match executed {
                Some(Kind::Read) => self.registers_ready = None,
                Some(Kind::Loop { length, is_skipped }) => self.counter.enter(length.into(), is_skipped),
                Some(Kind::Plain | Kind::Multiply | Kind::Index) | None => {}
            }
            let entering = executed.is_some_and(|kind| kind != Kind::Index);
            stages.checking = (stages.checking & !checked) << 1 | u64::from(entering);
        }
        if resolves {
            stages.resolved = stages.decoded.take();
            self.result_ready = now + stages.resolved.map_or(1, |kind| kind.resolve_cycles(core.latencies));
        }
        stages.decoded = stages.decoded.or_else(|| stages.word.take());
        stages.word = stages.word.or_else(|| stages.fetched.take());
        // Nothing is fetched past a loop until its count is known.
        let holds_loop = held.iter().any(|kind| matches!(kind, Some(Kind::Loop { .. })));
        if held[0].is_none() && !is_finished && !holds_loop {
            match self.counter.end_body() {
                Some(goes_round) => stages.fetched = goes_round.then_some(Kind::Index),
                None if self.counter.has_arrived() => self.read(instructions),
                None if is_empty => return Err(Wait::Memory),
                None => {}
            }
        }
        status
    }

    fn read(&mut self, instructions: &mut impl Instructions) {
        let Some(instruction) = instructions.take() else { return };
        self.counter.pass(instruction.successor);
        self.stages.fetched = Some(instruction.kind);
        self.pending.push_back(instruction);
    }

    fn issue(&mut self, core: &mut Core, queues: &mut Queues) -> Status {
        let instruction = self.pending.front_mut().ok_or(Wait::Idle)?;
        match instruction.unit {
            Some(unit)
                if core.semaphores.outstanding(unit) >= core.machine.core.sequencer.queue_instructions =>
            {
                return Err(Wait::BackPressure);
            }
            Some(_) => {}
            None => core.semaphores.pass(&core.semaphores.thresholds(instruction.waits))?,
        }
        // A product that costs the host anything waits for the matrix unit to be idle, and then for the host.
        if instruction.host_cycles.is_some() && core.semaphores.outstanding(Unit::Matrix) > 0 {
            return Err(Wait::Semaphore(Unit::Matrix));
        }
        if let Some(cycles @ 1..) = instruction.host_cycles.take() {
            self.host_done = core.now + cycles;
            return Err(Wait::Host);
        }
        if instruction.kind == Kind::Read {
            self.is_reading = true;
            self.registers_ready = Some(core.now + Kind::word_cycles(core.latencies));
        }
        dispatch(core, queues, instruction);
        self.pending.pop_front();
        Ok(())
    }
}

fn dispatch(core: &mut Core, queues: &mut Queues, instruction: &Decoded) {
    let own = instruction.unit.map(|unit| (Component::Unit(unit), instruction.waits));
    let fetch = instruction.fetch_waits.map(|waits| (Component::Fetch, waits));
    for (component, waits) in own.into_iter().chain(fetch) {
        let thresholds = core.semaphores.thresholds(waits);
        queues.push(component, Ticket { thresholds, from: core.now + core.latencies.queue });
        core.sleepers.wake(component);
    }
    if let Some(unit) = instruction.unit {
        core.semaphores.issued[unit as usize] += 1;
    }
    core.mark(Mark::Issue);
}
