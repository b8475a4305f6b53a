//! The Verilated core's pins.

use millstream_isa::Arguments;

use crate::verilated::Sources;
use crate::verilated::simulation::Pins;

pub(crate) struct CorePins;

// SAFETY: the structs below mirror those of `shim.cpp`.
unsafe impl Pins for CorePins {
    type Inputs = Inputs;
    type Outputs = Outputs;
    const TOP: &str = Sources::TOP;
    const SHIM: &str = include_str!("shim.cpp");
}

/// The widest beat of either port.
pub(crate) const BEAT_BYTES: usize = 128;
/// The widest port of the scratchpad, in such beats.
const PORT_BEATS: usize = 4;

#[repr(C)]
pub(crate) struct Inputs {
    pub(crate) program_line: u64,
    pub(crate) read_only_bytes: u64,
    pub(crate) total_bytes: u64,
    pub(crate) arguments: Arguments,
    pub(crate) program_length: u32,
    pub(crate) first_profiled: u32,
    /// The bits of `assignment_t`.
    pub(crate) assignment: u32,
    /// The cycle goes into the waveform, if there is one.
    pub(crate) dump: bool,
    pub(crate) reset: bool,
    pub(crate) start: bool,
    pub(crate) counter_select: u8,
    pub(crate) read_ready: bool,
    pub(crate) read_data_valid: bool,
    pub(crate) write_ready: bool,
    pub(crate) write_answered: bool,
    pub(crate) read_data: [u8; BEAT_BYTES],
}

#[repr(C)]
pub(crate) struct Outputs {
    pub(crate) counter: u64,
    pub(crate) read_line: u64,
    pub(crate) write_line: u64,
    /// One for each two bytes.
    pub(crate) written_strobes: [u64; PORT_BEATS],
    pub(crate) written_line: u32,
    pub(crate) issued_index: u32,
    pub(crate) fault_index: u32,
    pub(crate) issued: u8,
    /// These three have a bit for each unit.
    pub(crate) issued_to: u8,
    pub(crate) complete: u8,
    pub(crate) written_by: u8,
    pub(crate) written_data: [[u8; BEAT_BYTES]; PORT_BEATS],
    /// An assertion has failed.
    pub(crate) failed: u8,
    pub(crate) busy: u8,
    pub(crate) fault: u8,
    pub(crate) read_valid: u8,
    pub(crate) read_lines: u8,
    pub(crate) write_valid: u8,
    pub(crate) write_lines: u8,
    pub(crate) write_last: u8,
    pub(crate) write_strobes: [u8; BEAT_BYTES / 8],
    pub(crate) write_data: [u8; BEAT_BYTES],
}
