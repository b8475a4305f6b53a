//! The best rates of a machine's memory, from which the floor follows.

use millstream_isa::Machine;

use super::Delays;

/// The most that a machine's memory can move, in bytes for each cycle of the core.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Rates {
    /// Reading.
    pub read: f64,
    /// Writing.
    pub write: f64,
    /// Both together.
    pub both: f64,
    /// The key that limits reading.
    pub read_limit: &'static str,
}

impl Rates {
    /// The lowest of the port's width, the links' rate and DRAM's own.
    pub fn of(machine: &Machine) -> Self {
        let memory = &machine.platform.memory;
        let port = &machine.core.port;
        let per_cycle = |mb_per_s: u64| mb_per_s as f64 / machine.platform.clock_mhz as f64;
        let delays = Delays::of(machine);
        // Bursts of unequal length can spare the shared pair, so it bounds only its own part of the traffic.
        let unpaired = memory.links - delays.paired_links;
        let pair = per_cycle(unpaired * memory.link_mb_per_s + memory.link_pair_mb_per_s);
        let links = per_cycle(memory.links * memory.link_mb_per_s);
        let [bus_read, bus_write] = delays.bus_per_byte.map(f64::recip);
        let engines = machine.experiments.engines as f64;
        let is_shared = machine.platform.bus.cores > 1 || machine.platform.bus.other_mb_per_s > 0;
        let (read, read_limit) = [
            (
                bus_read,
                if is_shared { "this core's share of memory.read_mb_per_s" } else { "memory.read_mb_per_s" },
            ),
            (engines * links, "memory.link_mb_per_s"),
            (engines * pair, "memory.link_pair_mb_per_s"),
        ]
        .into_iter()
        .fold(
            (engines * port.read_bytes_per_cycle as f64, "memory.read_bytes_per_cycle"),
            |least, next| {
                if next.0 < least.0 { next } else { least }
            },
        );
        let write = bus_write.min(links).min(pair).min(port.write_bytes_per_cycle as f64);
        Self { read, write, both: bus_read.max(bus_write), read_limit }
    }

    /// The fewest cycles in which so many bytes can be read and written. It saturates.
    pub fn floor_cycles(&self, read_bytes: u64, write_bytes: u64) -> u64 {
        let (read, write) = (read_bytes as f64, write_bytes as f64);
        (read / self.read).max(write / self.write).max((read + write) / self.both).ceil() as u64
    }
}
