//! When the fast model answers a burst: after a fixed latency, a few links and one shared bus, each of which serves
//! bursts in order.

use millstream_isa::Machine;

use super::{Delays, Direction};

/// All that the fast model sees of a burst.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Burst {
    pub(super) direction: Direction,
    pub(super) bytes: u64,
    /// How many times its bytes it takes of the bus.
    pub(super) load: f64,
}

/// Those of one direction.
#[derive(Clone)]
struct Links {
    free: Vec<f64>,
    pair_free: f64,
    next: usize,
}

/// When each part is next free. All times are in cycles of the core.
#[derive(Clone)]
pub(super) struct Schedule {
    delays: Delays,
    links: [Links; 2],
    bus_free: f64,
    bus_direction: Direction,
}

impl Schedule {
    pub(super) fn new(machine: &Machine) -> Self {
        let links =
            Links { free: vec![0.0; machine.platform.memory.links as usize], pair_free: 0.0, next: 0 };
        Self {
            delays: Delays::of(machine),
            links: [links.clone(), links],
            // Long idle, so that a first write pays for no turnaround.
            bus_free: f64::NEG_INFINITY,
            bus_direction: Direction::Read,
        }
    }

    /// Books a burst that is accepted in `cycle`, and gives the cycle of its answer.
    #[inline]
    pub(super) fn book(&mut self, cycle: u64, Burst { direction, bytes, load }: Burst) -> u64 {
        let delays = &self.delays;
        let links = &mut self.links[direction as usize];
        let bytes = bytes as f64;
        // A read's latency comes before its transfer, and a write's after.
        let latency = delays.latency[direction as usize];
        let (before, after) = if direction == Direction::Read { (latency, 0.0) } else { (0.0, latency) };

        let turnaround = if direction == self.bus_direction { 0.0 } else { delays.turnaround };
        let on_bus = later(cycle as f64 + before, self.bus_free + turnaround);
        self.bus_free = on_bus + bytes * load * delays.bus_per_byte[direction as usize];
        self.bus_direction = direction;

        let link = links.next;
        links.next = if link + 1 == links.free.len() { 0 } else { link + 1 };
        let mut on_link = later(on_bus, links.free[link]);
        let mut end = self.bus_free;
        if (1..=delays.paired_links as usize).contains(&link) {
            on_link = later(on_link, links.pair_free);
            links.pair_free = on_link + bytes * delays.pair_per_byte;
            end = later(end, links.pair_free);
        }
        let transfer = bytes * delays.link_per_byte;
        links.free[link] = on_link + later(transfer, delays.link_gap);
        // Rounds up, by a hair less than a cycle so that an exact time is not pushed over by rounding error.
        (later(on_link + transfer, end) + after + 0.999) as u64
    }
}

/// One instruction, where `f64::max` takes several to deal with NaN.
#[inline]
fn later(first: f64, second: f64) -> f64 {
    if second > first { second } else { first }
}
