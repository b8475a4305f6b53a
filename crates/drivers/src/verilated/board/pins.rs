//! The Verilated board top's pins.

use millstream_isa::machine::zynq;

use crate::verilated::Sources;
use crate::verilated::simulation::Pins;

pub(super) const PORTS: usize = zynq::PORTS.len();
pub(super) const WORD_BYTES: usize = zynq::WORD_BYTES as usize;

pub(super) struct BoardPins;

// SAFETY: the structs below mirror those of `shim.cpp`.
unsafe impl Pins for BoardPins {
    type Inputs = Inputs;
    type Outputs = Outputs;
    const TOP: &str = Sources::BOARD_TOP;
    const SHIM: &str = include_str!("shim.cpp");
}

#[repr(C)]
#[derive(Clone, Copy, Default)]
pub(super) struct PortInputs {
    pub(super) ar_ready: bool,
    pub(super) r_valid: bool,
    pub(super) r_response: u8,
    pub(super) r_last: bool,
    pub(super) aw_ready: bool,
    pub(super) w_ready: bool,
    pub(super) b_valid: bool,
    pub(super) b_response: u8,
    pub(super) r_data: [u8; WORD_BYTES],
}

#[repr(C)]
#[derive(Clone, Copy, Default)]
pub(super) struct PortOutputs {
    pub(super) ar_address: u64,
    pub(super) aw_address: u64,
    pub(super) w_strobes: u16,
    pub(super) ar_valid: bool,
    pub(super) ar_length: u8,
    pub(super) aw_valid: bool,
    pub(super) aw_length: u8,
    pub(super) w_valid: bool,
    pub(super) w_last: bool,
    pub(super) w_data: [u8; WORD_BYTES],
}

/// The channels that are not a port's are AXI-Lite's.
#[repr(C)]
pub(super) struct Inputs {
    pub(super) address: u32,
    pub(super) w_data: u32,
    /// These two say which clocks rise.
    pub(super) core_edge: bool,
    pub(super) hp_edge: bool,
    pub(super) reset: bool,
    pub(super) aw_valid: bool,
    pub(super) w_valid: bool,
    pub(super) b_ready: bool,
    pub(super) ar_valid: bool,
    pub(super) r_ready: bool,
    pub(super) ports: [PortInputs; PORTS],
}

#[repr(C)]
#[derive(Clone, Copy)]
pub(super) struct Outputs {
    pub(super) r_data: u32,
    /// An assertion has failed.
    pub(super) failed: bool,
    pub(super) interrupt: bool,
    pub(super) aw_ready: bool,
    pub(super) w_ready: bool,
    pub(super) b_valid: bool,
    pub(super) ar_ready: bool,
    pub(super) r_valid: bool,
    pub(super) ports: [PortOutputs; PORTS],
}
