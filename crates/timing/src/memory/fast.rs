//! DRAM as a fixed latency, a few links and one shared bus, each of which serves bursts in order.

use std::collections::VecDeque;

use millstream_isa::{Machine, MemoryPort};

/// The reads or the writes. All times are in cycles of the core.
struct Direction {
    bus_cycles_per_byte: f64,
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
    read_latency: f64,
    write_latency: f64,
    turnaround: f64,
    link_gap: f64,
    link_cycles_per_byte: f64,
    pair_cycles_per_byte: f64,
    bus_free: f64,
    bus_direction: usize,
}

const READS: usize = 0;
const WRITES: usize = 1;

impl FastMemory {
    /// An idle memory.
    pub fn new(machine: &Machine) -> Self {
        let (memory, mhz) = (&machine.memory, machine.clock_mhz as f64);
        let (from_ps, per_byte) = (|ps: u64| ps as f64 * mhz / 1e6, |mb_per_s: u64| mhz / mb_per_s as f64);
        let direction = |mb_per_s| Direction {
            bus_cycles_per_byte: per_byte(mb_per_s),
            link_free: vec![0.0; memory.links as usize],
            pair_free: 0.0,
            next_link: 0,
            answers: VecDeque::new(),
        };
        Self {
            directions: [direction(memory.read_mb_per_s), direction(memory.write_mb_per_s)],
            bursts_in_flight: memory.bursts_in_flight as usize,
            read_latency: from_ps(1000 * memory.read_latency_ns),
            write_latency: from_ps(1000 * memory.write_latency_ns),
            turnaround: from_ps(memory.turnaround_ps),
            link_gap: from_ps(memory.link_gap_ps),
            link_cycles_per_byte: per_byte(memory.link_mb_per_s),
            pair_cycles_per_byte: per_byte(memory.link_pair_mb_per_s),
            // Long idle, so that a first write pays for no turnaround.
            bus_free: f64::NEG_INFINITY,
            bus_direction: READS,
        }
    }

    /// Books a burst that reaches DRAM at `arrival`, and is answered `delay` after its last byte.
    #[inline]
    fn book(&mut self, way: usize, arrival: f64, bytes: u64, delay: f64) -> bool {
        let direction = &mut self.directions[way];
        if direction.answers.len() >= self.bursts_in_flight {
            return false;
        }
        let (bytes, link) = (bytes as f64, direction.next_link);
        direction.next_link = if link + 1 == direction.link_free.len() { 0 } else { link + 1 };
        let on_bus =
            arrival.max(self.bus_free + if way == self.bus_direction { 0.0 } else { self.turnaround });
        (self.bus_free, self.bus_direction) = (on_bus + bytes * direction.bus_cycles_per_byte, way);
        let (mut on_link, mut end) = (on_bus.max(direction.link_free[link]), self.bus_free);
        if link == 1 || link == 2 {
            on_link = on_link.max(direction.pair_free);
            direction.pair_free = on_link + bytes * self.pair_cycles_per_byte;
            end = end.max(direction.pair_free);
        }
        let transfer = bytes * self.link_cycles_per_byte;
        direction.link_free[link] = on_link + transfer.max(self.link_gap);
        // Rounds up, by a hair less than a cycle so that an exact time is not pushed over by rounding error.
        direction.answers.push_back(((on_link + transfer).max(end) + delay + 0.999) as u64);
        true
    }
}

impl MemoryPort for FastMemory {
    #[inline]
    fn read(&mut self, cycle: u64, _address: u64, bytes: u64) -> bool {
        self.book(READS, cycle as f64 + self.read_latency, bytes, 0.0)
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
        self.book(WRITES, cycle as f64, bytes, self.write_latency)
    }

    #[inline]
    fn write_answered(&mut self, cycle: u64) -> bool {
        let answers = &mut self.directions[WRITES].answers;
        answers.front().is_some_and(|&answer| answer <= cycle) && answers.pop_front().is_some()
    }
}
