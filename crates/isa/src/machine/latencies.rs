//! The delays of the core's pipelines.

/// The delays of the core's pipelines, in cycles. Both timing engines read them from here. They have no keys, because
/// `rtl/` has just one depth for each.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Latencies {
    /// From the start until the registers hold the arguments.
    pub start: u64,
    /// The stages that check an instruction before it issues.
    pub check: u64,
    /// From reading the registers of `reg.mul` to its result. Other scalar functions take a cycle.
    pub scalar_multiply: u64,
    /// From a read of the scratchpad until its word can be used.
    pub read: u64,
    /// From a push until an entry is at the head of its queue.
    pub queue: u64,
    /// From a product's last read of weights until its sums can drain, without the passes and the adder tree.
    pub sums: u64,
    /// From sums being taken until they are written.
    pub drain: u64,
    /// From a vector step until its result is queued for writing, if it only moves or converts.
    pub copy: u64,
    /// The same with a multiplication or an addition, and for the marks of `topk`.
    pub arithmetic: u64,
    /// The same for a reduction, which also sums by halving.
    pub reduce: u64,
    /// The same for a reciprocal or an inverse square root.
    pub inverse: u64,
    /// The same for `exp`.
    pub exp: u64,
    /// The same for `log`.
    pub log: u64,
    /// The same for `sigmoid`.
    pub sigmoid: u64,
    /// From the end of one row of a reduction to the end of the next, at least.
    pub halving: u64,
    /// From the store unit's read of the scratchpad until the data can be sent.
    pub store: u64,
}

impl Default for Latencies {
    fn default() -> Self {
        Self {
            start: crate::REGISTERS as u64,
            check: 3,
            scalar_multiply: 2,
            read: 3,
            queue: 2,
            sums: 8,
            drain: 8,
            copy: 4,
            arithmetic: 7,
            reduce: 16,
            inverse: 13,
            exp: 15,
            log: 17,
            sigmoid: 20,
            halving: 4,
            store: 4,
        }
    }
}
