//! The time that bytes take on their way to or from memory.

use crate::cost::PORT_REGISTERS;

/// Added to a read of DRAM by the registers of the port, and by the cycle in which its beat is taken.
pub(crate) const PORT_STAGES: f64 = (PORT_REGISTERS + 1) as f64;

/// Bytes on their way to or from memory, as cycles of each thing that carries them.
#[derive(Clone, Copy, Default)]
pub(crate) struct Transfer {
    /// The core's port and the links.
    pub(crate) port: f64,
    pub(crate) bus: f64,
    /// What the limit on bursts in flight alone would allow.
    pub(crate) windowed: f64,
    /// The scratchpad's port.
    pub(crate) scratchpad: f64,
    /// From the end of those until the last byte is there.
    pub(crate) latency: f64,
    pub(crate) bursts: f64,
    /// Those of a load or a store, between the unit and the scratchpad.
    pub(crate) beats: f64,
    /// What it takes to ask for them.
    pub(crate) asking: f64,
    /// How far ahead of a request the memory can be booked by this transfer's own bursts.
    pub(crate) lead: f64,
}

impl Transfer {
    pub(crate) fn cycles(&self) -> f64 {
        self.port.max(self.bus).max(self.asking)
    }
}
