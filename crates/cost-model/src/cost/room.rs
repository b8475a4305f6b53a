//! What the matrix unit's buffers hold.

use millstream_isa::Machine;

use super::sizes::LINE;

/// The fewest groups that the drain has room for, which is a pipeline's worth.
pub(crate) const LEAST_DRAIN_GROUPS: u64 = 8;

/// Amounts in the stream buffer's ring, in bytes, and in the two queues of scales beside it, in lines.
#[derive(Clone, Copy, Default, PartialEq, Hash)]
pub(crate) struct Amounts {
    pub(crate) codes: u64,
    pub(crate) row_scales: u64,
    pub(crate) group_scales: u64,
}

pub(crate) fn stream_room(machine: &Machine) -> Amounts {
    let codes = machine.core.stream_buffer.bytes;
    let lines = codes / LINE;
    Amounts { codes, row_scales: (lines / 32).max(16), group_scales: (lines / 16).max(16) }
}

/// The groups that may wait for the drain: those of two panels.
pub(crate) fn drain_room(machine: &Machine) -> u64 {
    let matrix = &machine.core.matrix;
    (2 * (matrix.accumulator_rows / matrix.rows_per_cycle)).max(LEAST_DRAIN_GROUPS)
}
