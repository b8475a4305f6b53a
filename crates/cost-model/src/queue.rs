//! The queues between the sequencer and the units, and the semaphores that count what has completed.

use std::collections::VecDeque;

use millstream_isa::{Unit, Waits};

use crate::Wait;

/// What a component did in a cycle: work, or wait for a reason.
pub(crate) type Status = Result<(), Wait>;

/// Each unit's counts of instructions.
#[derive(Default)]
pub(crate) struct Semaphores {
    pub(crate) issued: [u64; 4],
    pub(crate) completed: [u64; 4],
}

/// The counts of completed instructions that something waits for.
#[derive(Clone, Copy)]
pub(crate) struct Thresholds([u64; 4]);

impl Semaphores {
    pub(crate) fn thresholds(&self, waits: Waits) -> Thresholds {
        Thresholds(Unit::ALL.map(|unit| {
            waits.slack(unit).map_or(0, |slack| self.issued[unit as usize].saturating_sub(slack.into()))
        }))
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
}

/// An issued instruction.
#[derive(Clone, Copy)]
pub(crate) struct Ticket {
    pub(crate) index: usize,
    pub(crate) thresholds: Thresholds,
    /// The first cycle in which its component may start it.
    pub(crate) from: u64,
}

/// Instructions that a component has not started yet.
pub(crate) struct Queue<Work>(VecDeque<(Ticket, Work)>);

impl<Work> Default for Queue<Work> {
    fn default() -> Self {
        Self(VecDeque::new())
    }
}

impl<Work> Queue<Work> {
    pub(crate) fn push(&mut self, ticket: Ticket, work: Work) {
        self.0.push_back((ticket, work));
    }

    /// The next instruction, if it may start.
    #[inline]
    pub(crate) fn next(&self, now: u64, semaphores: &Semaphores) -> Result<&Work, Wait> {
        let (ticket, work) = self.0.front().filter(|(ticket, _)| ticket.from <= now).ok_or(Wait::Idle)?;
        semaphores.pass(&ticket.thresholds).map(|()| work)
    }

    /// Takes it, with its index.
    #[inline]
    pub(crate) fn start(&mut self, now: u64, semaphores: &Semaphores) -> Result<(usize, Work), Wait> {
        self.next(now, semaphores)?;
        self.0.pop_front().map(|(ticket, work)| (ticket.index, work)).ok_or(Wait::Idle)
    }
}
