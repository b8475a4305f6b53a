//! What the store unit sends, and in what pieces.

use millstream_isa::Machine;
use millstream_isa::op::Pack;
use millstream_isa::operand::Space;

use super::runs::Runs;
use super::sizes::{LANES, TILE, count};

/// What the store unit sends in a cycle. On chip, where rows go side by side, each slice of lanes has a write port's width.
pub(crate) fn store_beat_bytes(machine: &Machine, in_dram: bool) -> u64 {
    let ports = if in_dram || !machine.packs_rows() { 1 } else { machine.core.vector.lanes / LANES };
    machine.core.port_bytes().min(ports * machine.core.port.write_bytes_per_cycle)
}

/// A `store`, or a `pack` with the bytes of its blocks. Each run is a row.
#[derive(Clone, Copy, Debug, PartialEq, Hash)]
pub(crate) struct Stored {
    pub(crate) runs: Runs,
    pub(crate) block_bytes: Option<u64>,
}

impl Stored {
    pub(super) fn of_pack(op: &Pack) -> Self {
        // A row has a few bytes in every line of its tile.
        let runs = Runs {
            in_dram: op.dst.space == Space::Dram,
            address: op.dst.address.get().wrapping_add(count(op.first) / TILE * u64::from(op.dst.stride)),
            bytes: if count(op.cols) == 0 { 0 } else { op.format.tile_bytes(count(op.cols) as usize) as u64 },
            count: count(op.rows),
            passes: 1,
            ..Runs::default()
        };
        Self { runs, block_bytes: Some(op.format.block_bytes() as u64) }
    }

    /// A `pack` reads its row's line of scales, and then whole blocks: so many bytes at a time. Each read is cut into
    /// bursts of its own.
    #[inline]
    pub(crate) fn packed_piece_bytes(&self, machine: &Machine) -> Option<u64> {
        self.block_bytes.map(|block| block * (store_beat_bytes(machine, self.runs.in_dram) / block).max(1))
    }
}
