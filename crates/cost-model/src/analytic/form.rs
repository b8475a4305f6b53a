//! What a run issues, as a tree of loops.

use millstream_isa::{Op, Unit, Waits};

/// An instruction with one set of sizes.
pub(super) struct Form {
    pub(super) index: usize,
    /// As it was first issued. Later turns have other addresses.
    pub(super) op: Op,
    pub(super) unit: Option<Unit>,
    pub(super) waits: Waits,
    pub(super) times: u64,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Node {
    Issue(u32),
    /// So many turns of a loop.
    Turns(u64, Vec<Node>),
}
