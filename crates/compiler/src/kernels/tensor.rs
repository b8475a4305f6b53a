//! A graph value in the scratchpad: for each token, for each head, a row that starts on a group.

use millstream_graph::Shape;
use millstream_isa::GROUP;

use crate::build::{Block, Builder, Num, row_bytes};

/// How many tokens a kernel works on.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Tokens {
    pub(crate) count: Num,
    pub(crate) most: usize,
}

/// The positions that those tokens have.
#[derive(Clone, Copy)]
pub(crate) struct Positions {
    pub(crate) first: Num,
    /// One past the last.
    pub(crate) end: Num,
}

impl Tokens {
    /// Whether there is always exactly one, so that heads can take the place of tokens as rows.
    pub(super) fn single(self) -> bool {
        self.count.constant() == Some(1)
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Tensor {
    pub(super) address: Num,
    pub(super) shape: Shape,
    pub(super) tokens: Tokens,
}

impl Tensor {
    pub(super) fn bytes(shape: Shape, tokens: Tokens) -> u64 {
        (tokens.most * shape.heads) as u64 * u64::from(row_bytes(shape.width))
    }

    pub(super) fn temporary(b: &mut Builder, shape: Shape, tokens: Tokens) -> Self {
        Self { address: b.temporary(Self::bytes(shape, tokens)), shape, tokens }
    }

    pub(super) fn head_stride(self) -> u32 {
        row_bytes(self.shape.width)
    }

    /// The most rows that [`Self::rows`] can have.
    pub(super) fn most_rows(self) -> usize {
        self.tokens.most * self.shape.heads
    }

    /// Whether a token's heads follow each other without padding.
    pub(super) fn is_dense(shape: Shape) -> bool {
        shape.heads == 1 || shape.width.is_multiple_of(GROUP)
    }

    /// A row for each head of each token.
    pub(super) fn rows(self, b: &mut Builder) -> Block {
        Block::new(
            self.address,
            self.head_stride(),
            b.times(self.tokens.count, self.shape.heads),
            self.shape.width,
        )
    }

    /// A row for each token, holding `count` heads from `first` on and any padding between them.
    pub(super) fn heads(self, first: usize, count: usize) -> Block {
        let head = self.head_stride() as usize;
        let cols = (count - 1) * head / 4 + self.shape.width;
        Block::new(self.address + first * head, (self.shape.heads * head) as u32, self.tokens.count, cols)
    }

    /// A row for each token, holding the first head: all of a flat value.
    pub(super) fn flat(self) -> Block {
        self.heads(0, 1)
    }

    /// The first head's elements, with the stride from head to head.
    pub(super) fn first_head(self) -> Block {
        Block::new(self.address, self.head_stride(), 1, self.shape.width)
    }

    /// A row for each token, holding one head.
    pub(super) fn head(self, b: &mut Builder, head: Num) -> Block {
        Block { address: b.index(self.address, head, self.head_stride()), ..self.flat() }
    }
}
