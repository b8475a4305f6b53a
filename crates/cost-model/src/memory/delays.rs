//! A machine's memory in cycles of its core.

use millstream_isa::Machine;
use millstream_isa::machine::Platform;

/// Pairs are for reading and for writing.
#[derive(Clone, Copy)]
pub(crate) struct Delays {
    /// Of what other traffic and other cores leave of DRAM.
    pub(crate) bus_per_byte: [f64; 2],
    pub(crate) latency: [f64; 2],
    pub(crate) turnaround: f64,
    pub(crate) link_gap: f64,
    pub(crate) link_per_byte: f64,
    /// How many links share one port of the controller, from the second on, and what a byte takes of that port.
    pub(crate) paired_links: u64,
    pub(crate) pair_per_byte: f64,
}

impl Delays {
    pub(crate) fn of(machine: &Machine) -> Self {
        let Platform { memory, bus, .. } = &machine.platform;
        let mhz = machine.platform.clock_mhz as f64;
        let from_ps = |ps: u64| ps as f64 * mhz / 1e6;
        let per_byte = |mb_per_s: u64| mhz / mb_per_s as f64;
        let ours = (1.0 - bus.other_mb_per_s as f64 / memory.read_mb_per_s as f64) / bus.cores as f64;
        let has_pair = memory.link_pair_mb_per_s > 0 && !memory.use_hpc;
        Self {
            bus_per_byte: [memory.read_mb_per_s, memory.write_mb_per_s].map(|rate| per_byte(rate) / ours),
            latency: [memory.read_latency_ns, memory.write_latency_ns].map(|ns| from_ps(1000 * ns)),
            turnaround: from_ps(memory.turnaround_ps),
            link_gap: from_ps(memory.link_gap_ps),
            link_per_byte: per_byte(memory.link_mb_per_s),
            paired_links: if has_pair { (memory.links - 1).min(2) } else { 0 },
            pair_per_byte: if has_pair { per_byte(memory.link_pair_mb_per_s) } else { 0.0 },
        }
    }
}
