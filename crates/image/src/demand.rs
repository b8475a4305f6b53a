//! What each operator of a model must compute and move.

use crate::Origin;

/// The needs of one operator. A multiplication and an addition are a FLOP each, and so is any other function
/// of an element.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Demand {
    /// The operator.
    pub origin: Origin,
    /// FLOPs for each token, or in the head for each token that gets logits.
    pub flops: u64,
    /// Passes of a multiplier for each such token. A 16-bit weight takes two.
    pub passes: u64,
    /// Bytes of weights that any call reads once.
    pub weight_bytes: u64,
    /// Bytes read for each token.
    pub token_read_bytes: u64,
    /// Bytes written for each token, or in the head for each token that gets logits.
    pub token_write_bytes: u64,
    /// Bytes of recurrent state, read once and written once.
    pub state_bytes: u64,
    /// Bytes of weights for each routed expert that is used.
    pub expert_bytes: u64,
    /// FLOPs for each token and each position that it sees.
    pub position_flops: u64,
    /// Passes of a multiplier, likewise.
    pub position_passes: u64,
    /// Bytes of cache for each earlier position that any token sees.
    pub position_bytes: u64,
    /// The most positions that a token sees.
    pub window: Option<usize>,
}

/// The label of the output head.
pub const HEAD_LABEL: &str = "head";
