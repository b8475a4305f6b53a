//! What the ports need of a model of DRAM and its controller.

use crate::Direction;

/// It runs on DRAM's clock, and works in accesses of one burst of the chips.
pub(super) trait Controller: Send {
    /// Takes an access, if its queue has room.
    fn offer(&mut self, direction: Direction, address: u64, tag: u64) -> bool;

    /// Runs a cycle. Adds the tags of the reads whose data has come, and of the writes that have been buffered.
    fn tick(&mut self, done: &mut Vec<u64>);
}
