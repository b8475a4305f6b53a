//! The fixed delays of the core, in cycles. They follow from its pipelines, not from the machine's keys.

/// From one instruction's issue to the next.
pub const ISSUE: u64 = 2;
/// Added to that by `reg.mul`.
pub const MULTIPLY: u64 = 2;
/// Added to that by `read`.
pub const READ: u64 = 3;
/// From an instruction's issue until its unit can start it.
pub const QUEUE: u64 = 2;
/// From a load's last beat until it is complete.
pub const LOAD: u64 = 2;
/// From a product's last sum being drained until it is complete.
pub const MATRIX: u64 = 12;
/// From a vector instruction's last step until it is complete, if it only moves or compares.
pub const MOVE: u64 = 5;
/// The same with a multiplication or an addition.
pub const ARITHMETIC: u64 = 9;
/// The same for a special function.
pub const SPECIAL: u64 = 14;
/// The same for a reduction, which also sums by halving.
pub const REDUCE: u64 = 20;
/// From the answer to a store's last burst until it is complete.
pub const STORE: u64 = 2;
