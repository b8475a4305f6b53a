//! What operators refer to, and the type of a value: a shape along a sequence axis.

/// The result of the node with this index.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct ValueId(pub usize);

/// An index into [`Model::banks`](crate::Model::banks).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct BankId(pub usize);

/// What a value has a row for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Axis {
    /// The tokens of one call. Within an expert, those of them that were routed to it.
    Tokens,
    /// All positions so far, as in a cache.
    Positions,
    /// The tokens of a call whose logits are wanted.
    Wanted,
}

/// The shape of one row of a value. A value with one head is *flat*.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Shape {
    /// Number of heads.
    pub heads: usize,
    /// Elements in each head.
    pub width: usize,
}

impl Shape {
    /// One head of `width` elements.
    pub const fn flat(width: usize) -> Self {
        Self { heads: 1, width }
    }

    /// Elements in one row.
    pub const fn elements(self) -> usize {
        self.heads * self.width
    }
}
