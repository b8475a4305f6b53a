//! The machine keys that shape the core, and the values of them that it supports.

use millstream_isa::machine::Allowed::{self, Between, Multiple, PowerOfTwo};
use millstream_isa::machine::KEYS;
use millstream_isa::{DeviceError, MAX_OUTSTANDING, Machine};

use crate::verilated::error::{BuildError, UnsupportedKey};

/// These become parameters of `ms_machine_pkg`.
const PARAMETERS: [(&str, Allowed); 15] = [
    ("sequencer.queue_instructions", Between(1, MAX_OUTSTANDING as u64)),
    ("sequencer.loop_buffer_instructions", Between(1, 1 << 16)),
    ("sequencer.address_bits", Between(28, 48)),
    ("matrix.weights_per_cycle", PowerOfTwo(32, 256)),
    ("matrix.rows_per_cycle", PowerOfTwo(1, 4)),
    ("matrix.accumulator_rows", Between(1, 1024)),
    ("matrix.output_lanes", PowerOfTwo(1, 16)),
    ("vector.special_lanes", PowerOfTwo(1, 32)),
    ("scratchpad.bytes", Multiple(4096, 1 << 26)),
    ("stream_buffer.bytes", Multiple(256, 1 << 26)),
    ("stream_buffer.read_bytes_per_cycle", PowerOfTwo(64, 256)),
    ("memory.read_bytes_per_cycle", PowerOfTwo(64, 128)),
    ("memory.write_bytes_per_cycle", PowerOfTwo(64, 128)),
    ("memory.burst_bytes", PowerOfTwo(128, 1024)),
    ("memory.bursts_in_flight", Between(1, 4096)),
];

/// These are built into its structure, or exist only in the timing models.
const FIXED: [(&str, Allowed); 13] = [
    ("matrix.engines", Between(1, 1)),
    ("matrix.keep_weights", Between(0, 0)),
    ("matrix.input_slices", Between(1, 1)),
    ("vector.row_packing", Between(1, 1)),
    ("scratchpad.banks", Between(1, 1)),
    ("memory.whole_blocks", Between(0, 0)),
    ("sram.bytes", Between(0, 0)),
    ("host.submission_ns", Between(0, 0)),
    ("host.task_ns", Between(0, 0)),
    ("host.chain_tasks", Between(0, 0)),
    ("vector.lanes", Between(32, 32)),
    ("scratchpad.read_ports", Between(1, 1)),
    ("scratchpad.write_ports", Between(1, 1)),
];

pub(crate) fn parameter_keys() -> [&'static str; PARAMETERS.len()] {
    PARAMETERS.map(|(name, _)| name)
}

/// Refuses a machine that the core cannot be built for, naming every key in the way.
pub fn check_machine(machine: &Machine) -> Result<(), DeviceError> {
    machine.validate().map_err(BuildError::Machine)?;
    let refusals: Vec<_> = KEYS
        .iter()
        .filter_map(|key| {
            let &(_, allowed) = PARAMETERS.iter().chain(&FIXED).find(|(name, _)| *name == key.name)?;
            let value = (key.get)(machine);
            (!allowed.contains(value)).then_some(UnsupportedKey { key: key.name, value, allowed })
        })
        .collect();
    if refusals.is_empty() {
        return Ok(());
    }
    Err(BuildError::Keys(refusals).into())
}
