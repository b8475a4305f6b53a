//! A plain timing of DRAM, for checking the core rather than predicting a board.

use std::collections::VecDeque;

use millstream_cost_model::MemoryPort;
use millstream_isa::Machine;

/// Answers every burst after the machine's idle latency, with no limit on bandwidth but the port's width.
pub struct FixedLatency {
    reads: Direction,
    writes: Direction,
}

struct Direction {
    latency: u64,
    most: usize,
    due: VecDeque<u64>,
}

impl Direction {
    fn accept(&mut self, cycle: u64) -> bool {
        let room = self.due.len() < self.most;
        self.due.extend(room.then_some(cycle + self.latency));
        room
    }

    fn is_due(&self, cycle: u64) -> bool {
        self.due.front().is_some_and(|&due| due <= cycle)
    }
}

impl FixedLatency {
    /// With the latencies and the bursts in flight of a machine.
    pub fn new(machine: &Machine) -> Self {
        let direction = |latency_ns: u64| Direction {
            latency: (latency_ns * machine.platform.clock_mhz).div_ceil(1000),
            most: machine.core.port.bursts_in_flight as usize,
            due: VecDeque::new(),
        };
        Self {
            reads: direction(machine.platform.memory.read_latency_ns),
            writes: direction(machine.platform.memory.write_latency_ns),
        }
    }
}

impl MemoryPort for FixedLatency {
    fn read(&mut self, cycle: u64, _address: u64, _bytes: u64) -> bool {
        self.reads.accept(cycle)
    }

    fn read_ready(&mut self, cycle: u64) -> bool {
        self.reads.is_due(cycle)
    }

    fn finish_read(&mut self) {
        self.reads.due.pop_front();
    }

    fn write(&mut self, cycle: u64, _address: u64, _bytes: u64) -> bool {
        self.writes.accept(cycle)
    }

    fn write_answered(&mut self, cycle: u64) -> bool {
        self.writes.is_due(cycle) && self.writes.due.pop_front().is_some()
    }
}
