//! The fast model of DRAM. It knows when it will answer a burst as soon as it accepts it, and never looks at an address.

use std::collections::VecDeque;

use millstream_isa::Machine;

use super::schedule::{Burst, Schedule};
use super::{Bookings, Direction};
use crate::MemoryPort;

/// For each direction, when each burst in flight will be answered.
#[derive(Clone, Default, PartialEq, Hash)]
pub(crate) struct Unanswered([VecDeque<u64>; 2]);

/// The fast model.
pub struct FastMemory {
    schedule: Schedule,
    bursts_in_flight: usize,
    unanswered: Unanswered,
    /// The schedule's cycle that the core calls 0.
    origin: u64,
    recording: Option<Bookings>,
}

impl FastMemory {
    /// An idle memory.
    pub fn new(machine: &Machine) -> Self {
        Self {
            schedule: Schedule::new(machine),
            bursts_in_flight: machine.core.port.bursts_in_flight as usize,
            unanswered: Unanswered::default(),
            origin: 0,
            recording: None,
        }
    }

    /// The next stretch begins so many cycles after the program.
    pub(crate) fn count_from(&mut self, origin: u64) {
        self.origin = origin;
    }

    /// Begins a stretch with these bursts in flight.
    pub(crate) fn start_recording(&mut self, unanswered: Unanswered) {
        self.unanswered = unanswered;
        self.recording = Some(Bookings::default());
    }

    /// Ends it after so many cycles. Gives what it booked, and what is in flight, counted from its end.
    pub(crate) fn stop_recording(&mut self, cycles: u64) -> (Bookings, Unanswered) {
        let mut unanswered = std::mem::take(&mut self.unanswered);
        unanswered.0.iter_mut().flatten().for_each(|answer| *answer = answer.saturating_sub(cycles));
        let mut bookings = self.recording.take().unwrap_or_default();
        bookings.shrink_to_fit();
        (bookings, unanswered)
    }

    /// Books an earlier stretch's bursts again, if every answer then comes as it did. Otherwise it books nothing.
    pub(crate) fn replay(&mut self, bookings: &Bookings) -> bool {
        let mut schedule = self.schedule.clone();
        let is_same = bookings.repeat(&mut schedule, self.origin);
        if is_same {
            self.schedule = schedule;
        }
        is_same
    }

    #[inline]
    fn offer(&mut self, cycle: u64, burst: Burst) -> bool {
        let answers = &mut self.unanswered.0[burst.direction as usize];
        if answers.len() >= self.bursts_in_flight {
            return false;
        }
        let answer = self.schedule.book(self.origin + cycle, burst) - self.origin;
        answers.push_back(answer);
        if let Some(bookings) = &mut self.recording {
            bookings.push(burst, cycle, answer);
        }
        true
    }

    #[inline]
    fn next_answer(&self, direction: Direction) -> u64 {
        self.unanswered.0[direction as usize].front().copied().unwrap_or(u64::MAX)
    }
}

impl MemoryPort for FastMemory {
    #[inline]
    fn read(&mut self, cycle: u64, address: u64, bytes: u64) -> bool {
        self.read_weighted(cycle, address, bytes, 1.0)
    }

    #[inline]
    fn read_weighted(&mut self, cycle: u64, _address: u64, bytes: u64, load: f64) -> bool {
        self.offer(cycle, Burst { direction: Direction::Read, bytes, load })
    }

    #[inline]
    fn read_ready(&mut self, cycle: u64) -> bool {
        self.next_answer(Direction::Read) <= cycle
    }

    #[inline]
    fn finish_read(&mut self) {
        self.unanswered.0[Direction::Read as usize].pop_front();
    }

    #[inline]
    fn write(&mut self, cycle: u64, _address: u64, bytes: u64) -> bool {
        self.offer(cycle, Burst { direction: Direction::Write, bytes, load: 1.0 })
    }

    #[inline]
    fn write_answered(&mut self, cycle: u64) -> bool {
        let is_answered = self.next_answer(Direction::Write) <= cycle;
        if is_answered {
            self.unanswered.0[Direction::Write as usize].pop_front();
        }
        is_answered
    }

    #[inline]
    fn next_read_change(&self, cycle: u64) -> u64 {
        self.next_answer(Direction::Read).max(cycle)
    }

    #[inline]
    fn next_write_change(&self, cycle: u64) -> u64 {
        self.next_answer(Direction::Write).max(cycle)
    }
}
