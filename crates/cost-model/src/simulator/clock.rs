//! The clock: steps the components in the order of their claims on the scratchpad, and passes over those that sleep.

use millstream_io::{Cancelled, check_cancelled};
use millstream_isa::{Entry, Fault, Machine, Unit};

use super::Feed;
use crate::units::{Client, Core, Hardware, Mark, Sleepers, Status};
use crate::{Activity, Component, MemoryPort, Wait};

/// A machine in which nothing works for so long is taken to have stopped.
pub(crate) const STUCK_CYCLES: u64 = 1 << 23;
/// How often that is checked, and the observer is asked whether to go on.
pub(super) const CHECK_CYCLES: u64 = 1 << 18;
/// A stretch lasts at least so long, and so much longer for each instruction in the queues. Saving the state between
/// two stretches then costs little beside stepping through one.
const LEAST_CYCLES: u64 = 256;
const CYCLES_PER_QUEUED: u64 = 16;
/// Ends a stretch in which no unit completes anything.
const MOST_MARKS: usize = 1 << 12;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Stepping {
    EveryCycle,
    Skipping,
}

/// Why a stretch ended.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Ending {
    /// Another follows.
    Paused,
    Finished,
    Fault(Fault),
    Stuck,
}

/// All that some consecutive cycles add to a program's accounts. It names no instruction.
pub(super) struct Stretch {
    pub(super) cycles: u64,
    /// Those in which no component was stepped.
    pub(super) skipped_cycles: u64,
    /// How many the sequencer took from the feed.
    pub(super) instructions: usize,
    /// How many each component started.
    pub(super) started: [usize; Component::ALL.len()],
    /// With their cycles, counted from the stretch's first.
    pub(super) marks: Vec<(u64, Mark)>,
    pub(super) components: [Activity; Component::ALL.len()],
    pub(super) ending: Ending,
}

/// How each component has spent its cycles. A status lasts until the component's next step.
struct Tally {
    components: [Activity; Component::ALL.len()],
    /// Each one's status, and the cycle from which that has yet to be counted.
    latest: [(Status, u64); Component::ALL.len()],
}

impl Tally {
    fn new(now: u64) -> Self {
        Self { components: Default::default(), latest: [(Ok(()), now); Component::ALL.len()] }
    }

    #[inline]
    fn note(&mut self, component: Component, now: u64, status: Status) {
        if self.latest[component.number()].0 != status {
            self.count(component, now);
            self.latest[component.number()].0 = status;
        }
    }

    #[inline]
    fn count(&mut self, component: Component, now: u64) {
        let activity = &mut self.components[component.number()];
        let (status, since) = &mut self.latest[component.number()];
        let cycles = now - std::mem::replace(since, now);
        match status {
            Ok(()) => activity.busy += cycles,
            Err(wait) => activity.waits[wait.number()] += cycles,
        }
    }

    /// Of the cycles before `now`.
    fn activities(&mut self, now: u64) -> [Activity; Component::ALL.len()] {
        Component::ALL.into_iter().for_each(|component| self.count(component, now));
        self.components
    }
}

/// Notices a machine that has stopped.
struct Watchdog {
    next_check: u64,
    work: u64,
    idle_cycles: u64,
}

impl Watchdog {
    fn finds_stuck(&mut self, activities: &[Activity]) -> bool {
        let work =
            activities.iter().map(|activity| activity.busy + activity.waits[Wait::Host.number()]).sum();
        self.idle_cycles = if work == self.work { self.idle_cycles + CHECK_CYCLES } else { 0 };
        self.work = work;
        self.next_check += CHECK_CYCLES;
        self.idle_cycles >= STUCK_CYCLES
    }
}

/// What drives the hardware through one program. With the memory, it is all that the hardware can see.
pub(super) struct Clock<'a> {
    pub(super) machine: &'a Machine,
    pub(super) stepping: Stepping,
    /// The program, from the instruction that the program counter calls 0.
    pub(super) entry: Entry,
    pub(super) feed: Feed<'a>,
}

impl Clock<'_> {
    /// Runs the stretch that begins in cycle `start`. It ends as an instruction completes, so that work which repeats
    /// is cut at the same places each time.
    pub(super) fn run(
        &mut self,
        hardware: &mut Hardware,
        memory: &mut impl MemoryPort,
        start: u64,
    ) -> Result<Stretch, Cancelled> {
        let Hardware { semaphores, stream, queues, port, front, load, fetch, matrix, vector, store } =
            hardware;
        let machine = self.machine;
        let mut core = Core {
            machine,
            latencies: &machine.core.latencies,
            entry: self.entry,
            now: start,
            semaphores,
            stream,
            reads: 0,
            writes: 0,
            completing: 0,
            sleepers: Sleepers::new(self.stepping == Stepping::Skipping),
            marks: Vec::new(),
        };
        let mut tally = Tally::new(start);
        let mut watchdog = Watchdog { next_check: start + CHECK_CYCLES, work: 0, idle_cycles: 0 };
        let mut skipped_cycles = 0;
        let (read_ports, write_ports) = (machine.scratchpad_reads(), machine.scratchpad_writes());

        let ending = loop {
            let is_last = front.has_stopped() && core.semaphores.all_outstanding() == 0 && port.is_idle();
            if !is_last && core.sleepers.all_sleep() && core.stream.is_still() {
                let port_changes = port.next_change(memory, core.now, machine, core.sleepers.await_port());
                let next =
                    core.sleepers.next_alarm().min(port_changes).min(watchdog.next_check).max(core.now);
                skipped_cycles += next - core.now;
                core.now = next;
            }
            let now = core.now;
            if now >= watchdog.next_check {
                check_cancelled()?;
                if watchdog.finds_stuck(&tally.activities(now)) {
                    break Ending::Stuck;
                }
            }

            (core.reads, core.writes) = (read_ports, write_ports);
            let beat = port.clock(memory, now, machine);
            let beat_for = |client: Client| beat.filter(|beat| beat.client == client);
            core.sleepers.begin_cycle(now, beat.map(|beat| beat.client.component()), port.is_open());
            if core.sleepers.is_awake(Component::Sequencer) {
                let status =
                    front.step(&mut core, &mut self.feed, queues, port, beat_for(Client::Instructions));
                tally.note(Component::Sequencer, now, status);
            }
            if core.sleepers.is_awake(Component::LOAD) {
                let queue = &mut queues.of(Component::LOAD, &mut self.feed.backlogs);
                tally.note(Component::LOAD, now, load.step(&mut core, queue, port, beat_for(Client::Load)));
            }
            if core.sleepers.is_awake(Component::MATRIX) {
                let queue = &mut queues.of(Component::MATRIX, &mut self.feed.backlogs);
                tally.note(Component::MATRIX, now, matrix.step(&mut core, queue));
            }
            if core.sleepers.is_awake(Component::STORE) {
                let queue = &mut queues.of(Component::STORE, &mut self.feed.backlogs);
                tally.note(Component::STORE, now, store.step(&mut core, queue, memory));
            }
            if core.sleepers.is_awake(Component::Fetch) {
                let queue = &mut queues.of(Component::Fetch, &mut self.feed.backlogs);
                let status = fetch.step(&mut core, queue, port, beat_for(Client::Fetch));
                tally.note(Component::Fetch, now, status);
            }
            if core.sleepers.is_awake(Component::VECTOR) {
                let queue = &mut queues.of(Component::VECTOR, &mut self.feed.backlogs);
                tally.note(Component::VECTOR, now, vector.step(&mut core, queue));
            }
            if core.stream.clock(now) {
                core.sleepers.stream_changed();
            }
            let has_completed = count_completions(&mut core);
            core.now += 1;

            if let Some(fault) = self.feed.fault() {
                break Ending::Fault(fault);
            }
            if is_last {
                break Ending::Finished;
            }
            let is_long_enough =
                || core.now - start >= LEAST_CYCLES + CYCLES_PER_QUEUED * core.semaphores.all_outstanding();
            if has_completed && is_long_enough() || core.marks.len() >= MOST_MARKS {
                break Ending::Paused;
            }
        };
        core.marks.iter_mut().for_each(|(cycle, _)| *cycle -= start);
        Ok(Stretch {
            cycles: core.now - start,
            skipped_cycles,
            instructions: self.feed.taken(),
            started: self.feed.backlogs.each_ref().map(|backlog| backlog.started),
            marks: core.marks,
            components: tally.activities(core.now),
            ending,
        })
    }
}

/// Counts the instructions that this cycle has completed, and says whether there are any.
#[inline]
fn count_completions(core: &mut Core) -> bool {
    if core.completing == 0 {
        return false;
    }
    let completing = std::mem::take(&mut core.completing);
    for unit in Unit::ALL.into_iter().filter(|&unit| completing >> unit as u8 & 1 != 0) {
        core.semaphores.completed[unit as usize] += 1;
        core.mark(Mark::Complete(unit));
    }
    core.sleepers.wake_all();
    true
}
