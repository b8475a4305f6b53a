//! The sizes that all rules count in.

use millstream_isa::format::TILE_ROWS;
use millstream_isa::operand::Term32;
use millstream_isa::{GROUP, LINE_BYTES, MAX_COUNT, Machine};

pub(crate) const LINE: u64 = LINE_BYTES as u64;
pub(crate) const LANES: u64 = GROUP as u64;
pub(crate) const TILE: u64 = TILE_ROWS as u64;

/// A count of a resolved operation. One that a device would refuse is brought into range, so that it too has a cost.
pub(super) fn count(term: Term32) -> u64 {
    term.offset.clamp(0, MAX_COUNT as i64) as u64
}

/// What one read of the scratchpad brings of a column.
#[inline]
pub(crate) fn column_bytes(machine: &Machine) -> u64 {
    if machine.packs_rows() { machine.core.port_bytes() } else { 4 * machine.core.column_words() }
}
