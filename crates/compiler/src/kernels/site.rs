//! One operation on one tile, with an address for everything that it names.

use millstream_graph::Shape;

use super::tensor::{Positions, Tensor, Tokens};
use crate::build::{Address, Block, Num, Quantized, row_bytes};
use crate::ir::{Form, TileOp, View};

/// The copies of the state that a tile reads and writes.
#[derive(Clone, Copy)]
pub(crate) struct Slots {
    pub(crate) from: Num,
    /// With `None`, the state after token `i` goes to slot `i`.
    pub(crate) to: Option<Num>,
}

/// Some consecutive tokens of a call.
#[derive(Clone, Copy)]
pub(crate) struct Tile {
    pub(crate) tokens: Tokens,
    /// How many of the call's tokens come before them.
    pub(crate) first_row: Num,
    pub(crate) positions: Positions,
    pub(crate) slots: Slots,
    /// All the call's tokens, and the last of those, which get logits.
    pub(crate) call: Tokens,
    pub(crate) logits: Tokens,
    /// The positions that caches have room for.
    pub(crate) context: usize,
}

pub(crate) struct Site<'a> {
    pub(crate) op: &'a TileOp,
    pub(crate) tile: Tile,
    /// The addresses of its inputs, then of its outputs.
    pub(crate) buffers: Vec<Address>,
    pub(crate) symbols: Vec<Address>,
}

#[derive(Clone, Copy)]
pub(super) struct Operand {
    pub(super) view: View,
    pub(super) address: Address,
    pub(super) tokens: Tokens,
}

impl Site<'_> {
    pub(super) fn input(&self, place: usize) -> Operand {
        self.operand(self.op.inputs[place], place)
    }

    pub(super) fn output(&self, place: usize) -> Operand {
        self.operand(self.op.outputs[place], self.op.inputs.len() + place)
    }

    fn operand(&self, view: View, place: usize) -> Operand {
        let tokens = if view.spilled { self.tile.call } else { self.tile.tokens };
        Operand { view, address: self.buffers[place], tokens }
    }
}

/// Addresses count from the start of the buffer's region, so for a spilled one these give offsets in DRAM.
impl Operand {
    pub(super) fn tensor(self) -> Tensor {
        Tensor { address: self.address.offset, shape: self.view.shape, tokens: self.tokens }
    }

    /// A row for each head of as many tokens as there is room for.
    pub(super) fn quantized(self) -> Quantized {
        let Shape { heads, width } = self.view.shape;
        Quantized::at(self.address.offset, self.tokens.most * heads, width)
    }

    /// A column with a word for each token.
    pub(super) fn steps(self) -> Block {
        Block::new(self.address.offset, 4, self.tokens.count, 1)
    }

    /// All the rows of a fixed buffer, or those of a window that come before the tile's.
    pub(super) fn fixed(self) -> Block {
        let Shape { heads, width } = self.view.shape;
        let rows = if let Form::Window(past) = self.view.form { past } else { heads };
        Block::new(self.address.offset, row_bytes(width), rows, width)
    }

    /// The address in the same region of a block that was made from this operand.
    pub(super) fn address_of(self, block: Block) -> Address {
        self.address.moved_to(block.address)
    }
}
