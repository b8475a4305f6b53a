//! Where a model's parameters lie in DRAM.

use std::ops::Range;

use millstream_isa::Format;

/// Some rows of a parameter, or of all of a layer's like matrices for each expert or head, one after another.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Placement {
    /// The checkpoint's tensor that the first of them comes from.
    pub tensor: String,
    /// Where in that tensor its row 0 begins.
    pub first_element: usize,
    /// Whether these are matrices of the draft network, which has a head of its own from the same tensor.
    pub is_draft: bool,
    /// Which rows.
    pub rows: Range<usize>,
    /// Elements in a row.
    pub cols: usize,
    /// The format of their tiles. Without one they are rows of f32 that each start on a group.
    pub format: Option<Format>,
    /// The first byte.
    pub address: u64,
}
