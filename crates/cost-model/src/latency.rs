//! The fixed delays and depths of the core's pipelines, in cycles. They are those of `rtl/`.

/// From the start until the registers hold the arguments.
pub(crate) const START: u64 = millstream_isa::REGISTERS as u64;
/// From a read of the scratchpad until its word can be used.
pub(crate) const READ: u64 = 3;
/// From a push until an entry is at the head of its queue.
pub(crate) const QUEUE: u64 = 2;
/// From a product's last read of weights until its sums can drain, without the passes and the adder tree.
pub(crate) const SUMS: u64 = 8;
/// From sums being taken until they are written.
pub(crate) const DRAIN: u32 = 8;
/// From a vector step until its result is queued for writing, if it only moves or converts.
pub(crate) const MOVE: u64 = 4;
/// The same with a multiplication or an addition, and for the marks of `topk`.
pub(crate) const ARITHMETIC: u64 = 7;
/// The same for a reduction, which also sums by halving.
pub(crate) const REDUCE: u64 = 16;
/// The same for a reciprocal or an inverse square root.
pub(crate) const INVERSE: u64 = 13;
/// The same for `exp`.
pub(crate) const EXP: u64 = 15;
/// The same for `log`.
pub(crate) const LOG: u64 = 17;
/// The same for `sigmoid`.
pub(crate) const SIGMOID: u64 = 20;
/// From the end of one row of a reduction to the end of the next, at least.
pub(crate) const HALVING: u64 = 4;
/// From the store unit's read of the scratchpad until the data can be sent.
pub(crate) const PIECE: u64 = 4;
