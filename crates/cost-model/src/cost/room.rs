//! What the stream buffer holds.

use millstream_isa::Machine;

/// Amounts in the stream buffer's ring, in bytes, and in the two queues of scales beside it, in lines.
#[derive(Clone, Copy, Default, PartialEq, Hash)]
pub(crate) struct Amounts {
    pub(crate) codes: u64,
    pub(crate) row_scales: u64,
    pub(crate) group_scales: u64,
}

pub(crate) fn stream_room(machine: &Machine) -> Amounts {
    let core = &machine.core;
    Amounts {
        codes: core.stream_buffer.bytes,
        row_scales: core.row_scale_lines(),
        group_scales: core.group_scale_lines(),
    }
}
