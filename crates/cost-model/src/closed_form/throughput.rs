//! A machine's memory in cycles: what a burst takes of it, and the closed form of a read.

use millstream_isa::Machine;

use super::transfer::{PORT_STAGES, Transfer};
use crate::cost::{Runs, by_pieces};
use crate::memory::Delays;

/// A machine's rates, in cycles.
pub(crate) struct Throughput<'a> {
    pub(crate) machine: &'a Machine,
    pub(super) delays: Delays,
}

impl<'a> Throughput<'a> {
    pub(crate) fn of(machine: &'a Machine) -> Self {
        Self { machine, delays: Delays::of(machine) }
    }

    /// What a burst takes of the links, which bursts take in turn.
    pub(super) fn on_links(&self, bytes: u64) -> f64 {
        let Delays { link_per_byte, link_gap, pair_per_byte, .. } = self.delays;
        let links = self.machine.platform.memory.links;
        let paired = self.delays.paired_links as f64 * bytes as f64 * pair_per_byte;
        (bytes as f64 * link_per_byte).max(link_gap).max(paired) / links as f64
    }

    /// From the request of a lone burst to its answer.
    pub(super) fn round_trip(&self, way: usize, bytes: u64, bus_per_byte: f64) -> f64 {
        let links = self.machine.platform.memory.links;
        let alone = self.delays.link_per_byte.max(bus_per_byte);
        let paired = self.delays.paired_links as f64 / links as f64;
        let answer = |per_byte: f64| (self.delays.latency[way] + bytes as f64 * per_byte + 0.999).floor();
        (1.0 - paired) * answer(alone) + paired * answer(alone.max(self.delays.pair_per_byte))
    }

    /// From DRAM, in beats of so many bytes, and with room for so many bursts at the far end.
    pub(crate) fn read(&self, runs: &Runs, beat: u64, room: u64) -> Transfer {
        let memory = &self.machine.core.port;
        let count = runs.total_runs() as f64;
        let all_links = self.machine.platform.memory.links;
        if runs.total_bytes() == 0 {
            return Transfer::default();
        }
        let bus_per_byte = self.delays.bus_per_byte[0] * runs.bus_share();
        let bursts = runs.bytes.div_ceil(memory.burst_bytes);
        let round_trip =
            |bytes: u64| self.round_trip(0, bytes, bus_per_byte) + (bytes.div_ceil(beat) - 1) as f64;
        let sum = |of: &dyn Fn(u64) -> f64| by_pieces(runs.bytes, memory.burst_bytes, of);
        // If the short burst at the end of each run keeps to some of the links, the others get only whole ones.
        let is_uneven = bursts > 1
            && (2..=all_links.min(bursts)).any(|divisor| all_links % divisor + bursts % divisor == 0);
        let whole = (bursts * memory.burst_bytes) as f64 * self.delays.link_per_byte / all_links as f64;
        let even = sum(&|bytes| self.on_links(bytes));
        // The window evens out a short transfer with its neighbours, whose bursts may fall the other way.
        let persistence =
            count * bursts as f64 / (count * bursts as f64 + memory.bursts_in_flight as f64 / 2.0);
        let links = even + if is_uneven { persistence * (whole - even).max(0.0) } else { 0.0 };
        let trips = sum(&round_trip);
        let first = runs.bytes.min(memory.burst_bytes);
        let port = sum(&|bytes| bytes.div_ceil(beat) as f64)
            .max(links)
            .max((trips + PORT_STAGES * bursts as f64) / room as f64);
        let bus = runs.bytes as f64 * bus_per_byte;
        let latency = round_trip(first) + PORT_STAGES - port.max(bus) * first as f64 / runs.bytes as f64;
        // Answers come in order, so the links that the window cannot reach wait for the slow pair.
        let unreached = all_links.saturating_sub(memory.bursts_in_flight) as f64;
        let lap = self.delays.paired_links as f64 * runs.bytes as f64 * self.delays.pair_per_byte
            + bursts as f64 * self.delays.latency[0]
            + unreached * bus.max(trips / memory.bursts_in_flight as f64);
        let windowed = (trips / memory.bursts_in_flight as f64)
            .max(if unreached > 0.0 && memory.bursts_in_flight > 2 { lap / all_links as f64 } else { 0.0 });
        Transfer {
            port: count * port,
            bus: count * bus,
            windowed: count * windowed,
            latency,
            bursts: count * bursts as f64,
            lead: (memory.bursts_in_flight as f64 * port.max(bus) / bursts as f64 - latency).max(0.0),
            ..Transfer::default()
        }
    }
}
