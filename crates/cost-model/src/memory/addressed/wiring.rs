//! What lies between the core and a DRAM's controller. Times are in picoseconds, and pairs are for reads and for writes.

use millstream_isa::Machine;
use millstream_isa::machine::zynq::WORD_BYTES;

use super::chips::Dram;

/// Links lead to the ports of the controller, which takes accesses from those in turn.
pub(super) struct Wiring {
    /// The port that each link leads to.
    pub(super) ports: &'static [usize],
    /// The controller takes so many accesses each way, once in so many of DRAM's cycles.
    pub(super) accesses: usize,
    pub(super) cadence: u64,
    /// The bursts that a link may have begun and not had answered, and the least time between two.
    pub(super) link_bursts: usize,
    pub(super) link_gap: f64,
    /// What a byte takes of a link, and of a port.
    pub(super) link_per_byte: f64,
    pub(super) port_per_byte: f64,
    /// The round trip, without DRAM's own part.
    pub(super) latency: [f64; 2],
}

impl Wiring {
    /// A burst is striped over all channels, through an assumed 60 ns of interconnect and PHY.
    const DIRECT: Self = Self {
        ports: &[0],
        accesses: usize::MAX,
        cadence: 1,
        link_bursts: usize::MAX,
        link_gap: 0.0,
        link_per_byte: 0.0,
        port_per_byte: 0.0,
        latency: [60_000.0; 2],
    };

    pub(super) fn of(dram: Dram, machine: &Machine) -> Self {
        if dram != Dram::Ddr4 {
            return Self::DIRECT;
        }
        let memory = &machine.platform.memory;
        let (link_period, cadence) = (1e6 / memory.port_mhz(), 2);
        let controller_period = cadence as f64 * 1e6 / dram.chips().mhz as f64;
        Self {
            // HP1 and HP2 share one. No board has timed HPC0, whose longer way through the CCI is taken to cost nothing.
            ports: &[0, 1, 1, 2, 3],
            accesses: 1,
            cadence,
            link_bursts: 16,
            link_gap: 6.5 * controller_period,
            link_per_byte: link_period / WORD_BYTES as f64,
            port_per_byte: controller_period / WORD_BYTES as f64,
            latency: [89_000.0 + 7.0 * link_period, 75_000.0 + 5.0 * link_period],
        }
    }
}
