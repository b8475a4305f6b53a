//! When a KV260's DDR moves each word. Times are in picoseconds.
//!
//! It has the machine's latencies and rates, as the cycle simulator's memory does, but it also stops now and then. A
//! bridge that covers only the mean latency would lose by that.

use millstream_isa::Machine;

use super::pins::WORD_BYTES;

/// DDR4's interval between refreshes.
const PAUSE_INTERVAL: f64 = 7_800_000.0;
/// Every pause is as long as the slowest read that was measured on a board shows one can be.
const PAUSE: f64 = 450_000.0;
const AVAILABLE: f64 = PAUSE_INTERVAL - PAUSE;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Direction {
    Read,
    Write,
}

/// A time on a clock that stands still during the pauses.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(super) struct DdrTime(f64);

impl DdrTime {
    pub(super) fn of(time: f64) -> Self {
        let rounds = (time / PAUSE_INTERVAL).floor();
        Self(rounds * AVAILABLE + (time - rounds * PAUSE_INTERVAL).min(AVAILABLE))
    }
}

/// When a burst's words are ready.
#[derive(Clone, Copy)]
pub(super) struct Booking {
    first: f64,
    step: f64,
}

impl Booking {
    pub(super) fn is_due(self, word: usize, now: DdrTime) -> bool {
        now.0 > self.first + word as f64 * self.step
    }
}

pub(super) struct Ddr {
    /// For a word, in each direction.
    bus_steps: [f64; 2],
    /// For a word, if two ports share one of the controller.
    pair_step: Option<f64>,
    read_latency: f64,
    write_latency: f64,
    turnaround: f64,
    bus_free: f64,
    bus_direction: Direction,
    pair_free: [f64; 2],
}

impl Ddr {
    /// Between pauses it is quicker than the machine's keys, so that it has their values on the whole.
    pub(super) fn new(machine: &Machine) -> Self {
        let memory = &machine.platform.memory;
        let step = |mb_per_s: u64| WORD_BYTES as f64 * 1e6 / mb_per_s as f64 * AVAILABLE / PAUSE_INTERVAL;
        let mean_wait = PAUSE * PAUSE / 2.0 / PAUSE_INTERVAL;
        Self {
            bus_steps: [step(memory.read_mb_per_s), step(memory.write_mb_per_s)],
            pair_step: (memory.link_pair_mb_per_s > 0).then(|| step(memory.link_pair_mb_per_s)),
            read_latency: (1e3 * memory.read_latency_ns as f64 - mean_wait).max(0.0),
            write_latency: 1e3 * memory.write_latency_ns as f64,
            turnaround: memory.turnaround_ps as f64,
            bus_free: 0.0,
            bus_direction: Direction::Read,
            pair_free: [0.0; 2],
        }
    }

    /// Books a read whose address has just come, or a write whose last word has. A write's response is due with its
    /// last word.
    pub(super) fn book(&mut self, port: usize, direction: Direction, time: f64, words: usize) -> Booking {
        let (before, after) = match direction {
            Direction::Read => (self.read_latency, 0.0),
            Direction::Write => (0.0, self.write_latency),
        };
        let turn = if direction == self.bus_direction { 0.0 } else { self.turnaround };
        let mut first = DdrTime::of(time + before).0.max(self.bus_free + turn);
        let mut step = self.bus_steps[direction as usize];
        (self.bus_free, self.bus_direction) = (first + words as f64 * step, direction);
        // HP1 and HP2 share one port of the controller.
        if let (1 | 2, Some(pair_step)) = (port, self.pair_step) {
            let free = &mut self.pair_free[direction as usize];
            (first, step) = (first.max(*free), step.max(pair_step));
            *free = first + words as f64 * pair_step;
        }
        Booking { first: first + after, step }
    }
}
