//! DRAM as a fixed latency, a few links and one shared bus, each of which serves bursts in order.

use std::collections::VecDeque;

use millstream_isa::Machine;

use super::Delays;
use crate::MemoryPort;

/// The reads or the writes. All times are in cycles of the core.
struct Direction {
    link_free: Vec<f64>,
    pair_free: f64,
    next_link: usize,
    /// When each unanswered burst will be answered.
    answers: VecDeque<u64>,
}

/// The fast model.
pub struct FastMemory {
    directions: [Direction; 2],
    bursts_in_flight: usize,
    delays: Delays,
    bus_free: f64,
    bus_direction: usize,
}

const READS: usize = 0;
const WRITES: usize = 1;

impl FastMemory {
    /// An idle memory.
    pub fn new(machine: &Machine) -> Self {
        let direction = || Direction {
            link_free: vec![0.0; machine.platform.memory.links as usize],
            pair_free: 0.0,
            next_link: 0,
            answers: VecDeque::new(),
        };
        Self {
            directions: [direction(), direction()],
            bursts_in_flight: machine.core.port.bursts_in_flight as usize,
            delays: Delays::of(machine),
            // Long idle, so that a first write pays for no turnaround.
            bus_free: f64::NEG_INFINITY,
            bus_direction: READS,
        }
    }

    /// Accounts a burst that reaches DRAM at `arrival`, and is answered `delay` after its last byte.
    #[inline]
    fn book(&mut self, way: usize, arrival: f64, (bytes, load): (u64, f64), delay: f64) -> bool {
        let (direction, delays) = (&mut self.directions[way], &self.delays);
        if direction.answers.len() >= self.bursts_in_flight {
            return false;
        }
        let (bytes, link) = (bytes as f64, direction.next_link);
        direction.next_link = if link + 1 == direction.link_free.len() { 0 } else { link + 1 };
        let on_bus =
            arrival.max(self.bus_free + if way == self.bus_direction { 0.0 } else { delays.turnaround });
        (self.bus_free, self.bus_direction) = (on_bus + bytes * load * delays.bus_per_byte[way], way);
        let (mut on_link, mut end) = (on_bus.max(direction.link_free[link]), self.bus_free);
        if link == 1 || link == 2 {
            on_link = on_link.max(direction.pair_free);
            direction.pair_free = on_link + bytes * delays.pair_per_byte;
            end = end.max(direction.pair_free);
        }
        let transfer = bytes * delays.link_per_byte;
        direction.link_free[link] = on_link + transfer.max(delays.link_gap);
        // Rounds up, by a hair less than a cycle so that an exact time is not pushed over by rounding error.
        direction.answers.push_back(((on_link + transfer).max(end) + delay + 0.999) as u64);
        true
    }
}

impl MemoryPort for FastMemory {
    #[inline]
    fn read(&mut self, cycle: u64, address: u64, bytes: u64) -> bool {
        self.read_weighted(cycle, address, bytes, 1.0)
    }

    #[inline]
    fn read_weighted(&mut self, cycle: u64, _address: u64, bytes: u64, load: f64) -> bool {
        self.book(READS, cycle as f64 + self.delays.latency[READS], (bytes, load), 0.0)
    }

    #[inline]
    fn read_ready(&mut self, cycle: u64) -> bool {
        self.directions[READS].answers.front().is_some_and(|&answer| answer <= cycle)
    }

    #[inline]
    fn finish_read(&mut self) {
        self.directions[READS].answers.pop_front();
    }

    #[inline]
    fn write(&mut self, cycle: u64, _address: u64, bytes: u64) -> bool {
        self.book(WRITES, cycle as f64, (bytes, 1.0), self.delays.latency[WRITES])
    }

    #[inline]
    fn write_answered(&mut self, cycle: u64) -> bool {
        let answers = &mut self.directions[WRITES].answers;
        answers.front().is_some_and(|&answer| answer <= cycle) && answers.pop_front().is_some()
    }
}
