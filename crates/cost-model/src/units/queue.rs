//! The queues between the sequencer and the units, and the semaphores that count what has completed.

use std::collections::VecDeque;

use millstream_isa::{Unit, Waits};

use super::{Alarm, rebase};
use crate::cost::{Cost, awaited};
use crate::{Component, Wait};

/// What a component did in a cycle: work, or wait for a reason.
pub(crate) type Status = Result<(), Wait>;

/// Each unit's counts of instructions.
#[derive(Clone, Default, PartialEq, Hash)]
pub(crate) struct Semaphores {
    pub(crate) issued: [u64; 4],
    pub(crate) completed: [u64; 4],
}

/// The counts of completed instructions that something waits for.
#[derive(Clone, Copy, PartialEq, Hash)]
pub(crate) struct Thresholds([u64; 4]);

impl Semaphores {
    pub(crate) fn thresholds(&self, waits: Waits) -> Thresholds {
        Thresholds(Unit::ALL.map(|unit| awaited(waits, unit, self.issued[unit as usize])))
    }

    #[inline]
    pub(crate) fn pass(&self, thresholds: &Thresholds) -> Status {
        let behind =
            Unit::ALL.into_iter().find(|&unit| self.completed[unit as usize] < thresholds.0[unit as usize]);
        behind.map_or(Ok(()), |unit| Err(Wait::Semaphore(unit)))
    }

    pub(crate) fn outstanding(&self, unit: Unit) -> u64 {
        self.issued[unit as usize] - self.completed[unit as usize]
    }

    pub(crate) fn all_outstanding(&self) -> u64 {
        Unit::ALL.into_iter().map(|unit| self.outstanding(unit)).sum()
    }

    /// Counts from what has completed.
    pub(crate) fn rebase(&mut self) {
        *self = Self { issued: Unit::ALL.map(|unit| self.outstanding(unit)), completed: [0; 4] };
    }
}

/// An issued instruction.
#[derive(Clone, Copy, PartialEq, Hash)]
pub(crate) struct Ticket {
    pub(crate) thresholds: Thresholds,
    /// The first cycle in which its component may start it.
    pub(crate) from: u64,
}

/// The instructions that a component has not started yet. What they ask of it is in its [`Backlog`].
#[derive(Clone, Default, PartialEq, Hash)]
struct Tickets(VecDeque<Ticket>);

/// Every component's tickets, by its number. A product has one for the fetch, too.
#[derive(Clone, Default, PartialEq, Hash)]
pub(crate) struct Queues([Tickets; Component::ALL.len()]);

impl Queues {
    pub(super) fn push(&mut self, component: Component, ticket: Ticket) {
        self.0[component.number()].0.push_back(ticket);
    }

    #[inline]
    pub(crate) fn of<'a>(&'a mut self, component: Component, backlogs: &'a mut Backlogs) -> Queue<'a> {
        Queue { tickets: &mut self.0[component.number()].0, backlog: &mut backlogs[component.number()] }
    }

    /// Counts cycles from `now`, and instructions from those that have completed.
    pub(super) fn rebase(&mut self, now: u64, semaphores: &Semaphores) {
        for ticket in self.0.iter_mut().flat_map(|tickets| &mut tickets.0) {
            rebase(&mut ticket.from, now);
            for (threshold, completed) in ticket.thresholds.0.iter_mut().zip(semaphores.completed) {
                rebase(threshold, completed);
            }
        }
    }

    pub(super) fn bytes(&self) -> usize {
        self.0.iter().map(|tickets| tickets.0.capacity() * size_of::<Ticket>()).sum()
    }
}

/// The costs of a component's coming instructions. They are kept apart from the hardware's state, which they cannot affect
/// until the component looks at them.
#[derive(Default)]
pub(crate) struct Backlog {
    pub(crate) costs: VecDeque<Cost>,
    /// How many of the first it has looked at, and how many it has started.
    pub(crate) seen: usize,
    pub(crate) started: usize,
}

/// By the components' numbers.
pub(crate) type Backlogs = [Backlog; Component::ALL.len()];

/// A component's end of its queue.
pub(crate) struct Queue<'a> {
    tickets: &'a mut VecDeque<Ticket>,
    backlog: &'a mut Backlog,
}

impl Queue<'_> {
    /// The next instruction, if it may start.
    #[inline]
    pub(super) fn next(&mut self, now: u64, semaphores: &Semaphores) -> Result<&Cost, Wait> {
        let ticket = self.tickets.front().filter(|ticket| ticket.from <= now).ok_or(Wait::Idle)?;
        semaphores.pass(&ticket.thresholds)?;
        self.backlog.seen = self.backlog.started + 1;
        Ok(&self.backlog.costs[self.backlog.started])
    }

    /// Takes it.
    #[inline]
    pub(super) fn start(&mut self, now: u64, semaphores: &Semaphores) -> Result<Cost, Wait> {
        let cost = *self.next(now, semaphores)?;
        self.tickets.pop_front();
        self.backlog.started += 1;
        Ok(cost)
    }

    /// For a component that cannot start the next instruction: it may only be on its way to the head of the queue.
    #[inline]
    pub(super) fn alarm(&self, now: u64) -> Alarm {
        self.tickets.front().map_or(Alarm::NONE, |ticket| Alarm::NONE.or_at(ticket.from, now))
    }
}

/// For a cost in the backlog of a component that it is not for.
pub(super) fn misrouted() -> ! {
    unreachable!("each backlog is filled by `Cost::components`")
}
