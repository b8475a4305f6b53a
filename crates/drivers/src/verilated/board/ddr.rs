//! When a KV260's DDR moves each word. Times are in picoseconds.

use std::collections::VecDeque;

use millstream_cost_model::{Direction, DramModel, Interconnect};
use millstream_isa::{DeviceError, Machine};

use super::clocks::port_period;
use super::pins::{PORTS, WORD_BYTES};

/// Each port's reads end in their order, and so do its writes.
pub(super) trait Ddr: Send {
    /// Takes a read whose address has just come, or a write whose last word has.
    fn begin(&mut self, port: usize, direction: Direction, time: f64, address: u64, words: usize);

    /// Whether the oldest burst's next word is ready, with so many still to go. A write's response stands for them all.
    fn is_due(&mut self, port: usize, direction: Direction, time: f64, left: usize) -> bool;

    fn end(&mut self, port: usize, direction: Direction);
}

pub(super) fn new(machine: &Machine, model: Option<DramModel>) -> Result<Box<dyn Ddr>, DeviceError> {
    let Some(model) = model else { return Ok(Box::new(KeyedDdr::new(machine))) };
    let interconnect = Interconnect::new(machine, model).map_err(DeviceError::specific)?;
    Ok(Box::new(AddressedDdr { interconnect, period: port_period(machine) as f64 }))
}

struct AddressedDdr {
    interconnect: Interconnect,
    period: f64,
}

impl Ddr for AddressedDdr {
    fn begin(&mut self, port: usize, direction: Direction, time: f64, address: u64, words: usize) {
        self.interconnect.offer(port, direction, address..address + (words * WORD_BYTES) as u64, time);
    }

    fn is_due(&mut self, port: usize, direction: Direction, time: f64, left: usize) -> bool {
        self.interconnect.run_until(time);
        let ahead = if direction == Direction::Read { left as f64 * self.period } else { 0.0 };
        self.interconnect.answer(port, direction).is_some_and(|end| time + ahead >= end)
    }

    fn end(&mut self, port: usize, direction: Direction) {
        self.interconnect.retire(port, direction);
    }
}

/// DDR4's interval between refreshes.
const PAUSE_INTERVAL: f64 = 7_800_000.0;
/// Every pause is as long as the slowest read that was measured on a board shows one can be.
const PAUSE: f64 = 450_000.0;
const AVAILABLE: f64 = PAUSE_INTERVAL - PAUSE;

/// A time on a clock that stands still during the pauses.
fn without_pauses(time: f64) -> f64 {
    let rounds = (time / PAUSE_INTERVAL).floor();
    rounds * AVAILABLE + (time - rounds * PAUSE_INTERVAL).min(AVAILABLE)
}

/// When a burst's words are ready, on that clock.
struct Booking {
    first: f64,
    step: f64,
    words: usize,
}

/// It has the machine's latencies and rates, as the fast model does, but it also stops now and then. A bridge that covers
/// only the mean latency would lose by that. Pairs are for reads and for writes.
struct KeyedDdr {
    /// For a word.
    bus_steps: [f64; 2],
    /// For a word, if two ports share one of the controller.
    pair_step: Option<f64>,
    latency: [f64; 2],
    turnaround: f64,
    bus_free: f64,
    bus_direction: Direction,
    pair_free: [f64; 2],
    bookings: [[VecDeque<Booking>; 2]; PORTS],
}

impl KeyedDdr {
    /// Between pauses it is quicker than the machine's keys, so that it has their values on the whole.
    fn new(machine: &Machine) -> Self {
        let memory = &machine.platform.memory;
        let step = |mb_per_s: u64| WORD_BYTES as f64 * 1e6 / mb_per_s as f64 * AVAILABLE / PAUSE_INTERVAL;
        let mean_wait = PAUSE * PAUSE / 2.0 / PAUSE_INTERVAL;
        Self {
            bus_steps: [step(memory.read_mb_per_s), step(memory.write_mb_per_s)],
            pair_step: (memory.link_pair_mb_per_s > 0).then(|| step(memory.link_pair_mb_per_s)),
            latency: [memory.read_latency_ns, memory.write_latency_ns]
                .map(|ns| (1e3 * ns as f64 - mean_wait).max(0.0)),
            turnaround: memory.turnaround_ps as f64,
            bus_free: 0.0,
            bus_direction: Direction::Read,
            pair_free: [0.0; 2],
            bookings: Default::default(),
        }
    }
}

impl Ddr for KeyedDdr {
    fn begin(&mut self, port: usize, direction: Direction, time: f64, _address: u64, words: usize) {
        let turn = if direction == self.bus_direction { 0.0 } else { self.turnaround };
        let mut first = without_pauses(time + self.latency[direction as usize]).max(self.bus_free + turn);
        let mut step = self.bus_steps[direction as usize];
        (self.bus_free, self.bus_direction) = (first + words as f64 * step, direction);
        // HP1 and HP2 share one port of the controller.
        if let (1 | 2, Some(pair_step)) = (port, self.pair_step) {
            let free = &mut self.pair_free[direction as usize];
            (first, step) = (first.max(*free), step.max(pair_step));
            *free = first + words as f64 * pair_step;
        }
        self.bookings[port][direction as usize].push_back(Booking { first, step, words });
    }

    fn is_due(&mut self, port: usize, direction: Direction, time: f64, left: usize) -> bool {
        let oldest = self.bookings[port][direction as usize].front();
        oldest.is_some_and(|Booking { first, step, words }| {
            without_pauses(time) > first + (words - left) as f64 * step
        })
    }

    fn end(&mut self, port: usize, direction: Direction) {
        self.bookings[port][direction as usize].pop_front();
    }
}
