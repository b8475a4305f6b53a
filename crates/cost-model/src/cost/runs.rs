//! The bytes that a load, a store or a fetch moves, and how they are cut into bursts and beats.

use std::hash::{Hash, Hasher};

use millstream_isa::Machine;
use millstream_isa::machine::SramPort;
use millstream_isa::operand::{DramRows, Term32};

use super::sizes::{LINE, count};

/// The read port has a register for a request, and one for a beat.
pub(crate) const PORT_REGISTERS: u64 = 2;

/// A load goes straight into the scratchpad, so its beats are no wider than a port of that.
#[inline]
pub(crate) fn load_beat_bytes(machine: &Machine) -> u64 {
    machine.core.port_bytes().min(machine.core.port.read_bytes_per_cycle)
}

/// Equal runs of whole lines, `count` to a pass.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Runs {
    pub(crate) in_dram: bool,
    pub(crate) address: u64,
    pub(crate) stride: u64,
    pub(crate) bytes: u64,
    pub(crate) count: u64,
    pub(crate) passes: u64,
    /// How much further on each pass starts.
    pub(crate) pass_stride: u64,
    /// How often all the passes are made again from the first.
    pub(crate) repeats: u64,
    /// How many times as much the other engines read meanwhile.
    pub(crate) other_copies: f64,
    /// The share that SRAM holds.
    pub(crate) pinned: f64,
}

impl Hash for Runs {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (self.bytes, self.count, self.passes, self.repeats).hash(state);
    }
}

impl Runs {
    pub(crate) fn contiguous(bytes: u64) -> Self {
        Self { in_dram: true, bytes, count: 1, passes: 1, ..Self::default() }
    }

    pub(super) fn rows(at: DramRows, rows: Term32, cols: Term32, machine: &Machine) -> Self {
        let address = at.address.get();
        let bytes = (4 * count(cols)).next_multiple_of(LINE);
        if machine.experiments.whole_blocks {
            let block = machine.core.vector.lanes.pow(2) * 4;
            return Self { address, ..Self::contiguous((count(rows) * bytes).next_multiple_of(block)) };
        }
        Self { address, stride: at.stride.into(), count: count(rows), ..Self::contiguous(bytes) }
    }

    pub(crate) fn total_runs(&self) -> u64 {
        self.count * self.passes * (1 + self.repeats)
    }

    pub(crate) fn total_bytes(&self) -> u64 {
        self.bytes * self.total_runs()
    }

    /// The most that one request reads: a burst of DRAM, or one access to the scratchpad.
    #[inline]
    pub(crate) fn piece_bytes(&self, machine: &Machine) -> u64 {
        let burst = machine.core.port.burst_bytes;
        if self.in_dram { burst } else { burst.min(machine.core.fill_bytes()) }
    }

    /// What DRAM carries for each of these bytes.
    pub(crate) fn bus_share(&self) -> f64 {
        if self.in_dram { (1.0 + self.other_copies) * (1.0 - self.pinned) } else { 0.0 }
    }

    /// The share that comes through SRAM's own port.
    pub(crate) fn beside_port(&self, machine: &Machine) -> f64 {
        match machine.experiments.sram_port {
            SramPort::Own => self.pinned,
            SramPort::Shared => 0.0,
        }
    }

    pub(crate) fn dram_bytes(&self) -> u64 {
        (self.total_bytes() as f64 * self.bus_share()).round() as u64
    }
}
