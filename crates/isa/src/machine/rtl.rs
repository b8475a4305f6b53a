//! The machines that `rtl/` can be built for.

use super::Allowed::{self, Between, Multiple, PowerOfTwo};
use super::sizes::MOST_RTL_LANES;
use super::{KEYS, Key, Machine};
use crate::MAX_OUTSTANDING;

/// The keys that are parameters of the RTL, with the values that it supports.
pub const RTL_PARAMETERS: [(&str, Allowed); 17] = [
    ("sequencer.queue_instructions", Between(1, MAX_OUTSTANDING as u64)),
    ("sequencer.loop_buffer_instructions", Between(1, 1 << 16)),
    ("sequencer.address_bits", Between(28, 48)),
    ("matrix.weights_per_cycle", PowerOfTwo(32, 256)),
    ("matrix.rows_per_cycle", PowerOfTwo(1, 4)),
    ("matrix.accumulator_rows", Between(1, 1024)),
    ("matrix.output_lanes", PowerOfTwo(1, 16)),
    ("vector.lanes", PowerOfTwo(8, MOST_RTL_LANES)),
    ("vector.special_lanes", PowerOfTwo(1, 32)),
    ("scratchpad.bytes", Multiple(4096, 1 << 26)),
    ("scratchpad.read_ports", Between(1, 4)),
    ("stream_buffer.bytes", Multiple(256, 1 << 26)),
    ("stream_buffer.read_bytes_per_cycle", PowerOfTwo(64, 256)),
    ("memory.read_bytes_per_cycle", PowerOfTwo(64, 128)),
    ("memory.write_bytes_per_cycle", PowerOfTwo(64, 128)),
    ("memory.burst_bytes", PowerOfTwo(128, 1024)),
    ("memory.bursts_in_flight", Between(1, 4096)),
];

/// These are built into its structure, or exist only in the cost model.
const FIXED: [(&str, Allowed); 10] = [
    ("matrix.engines", Between(1, 1)),
    ("matrix.keep_weights", Between(0, 0)),
    ("matrix.input_slices", Between(1, 1)),
    ("scratchpad.banks", Between(1, 1)),
    ("memory.whole_blocks", Between(0, 0)),
    ("sram.bytes", Between(0, 0)),
    ("host.submission_ns", Between(0, 0)),
    ("host.task_ns", Between(0, 0)),
    ("host.chain_tasks", Between(0, 0)),
    ("scratchpad.write_ports", Between(1, 1)),
];

/// A key whose value the RTL does not support.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("`{key}` is {value}, but must be {allowed}")]
#[allow(missing_docs, reason = "the message is the documentation")]
pub struct UnsupportedKey {
    pub key: &'static str,
    pub value: u64,
    pub allowed: Allowed,
}

impl Machine {
    /// Each key that keeps the RTL from being built for this machine.
    pub fn rtl_obstacles(&self) -> Vec<UnsupportedKey> {
        let obstacle = |key: &Key| {
            let &(_, allowed) = RTL_PARAMETERS.iter().chain(&FIXED).find(|(name, _)| *name == key.name)?;
            let value = (key.get)(self);
            (!allowed.contains(value)).then_some(UnsupportedKey { key: key.name, value, allowed })
        };
        KEYS.iter().filter_map(obstacle).collect()
    }
}
