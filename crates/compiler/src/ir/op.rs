//! Operations, and the runs that they are grouped in.

use std::borrow::Cow;

use super::buffer::View;
use super::kernel::Kernel;
use super::symbol::Symbol;

/// Which part of an operator's heads or columns an operation has.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Piece {
    /// Counted from 0, and how many pieces there are; 0 for a whole operator.
    pub(crate) number: usize,
    pub(crate) count: usize,
    /// The place in its segment of the operation that it is cut from.
    pub(crate) source: usize,
    /// Its first head, or its first column if the operator's value is flat.
    pub(crate) first: usize,
}

/// A kernel with its operands. The order of operations gives their meaning; buffers may be written more than once.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct TileOp {
    pub(crate) kernel: Kernel,
    pub(crate) inputs: Vec<View>,
    pub(crate) outputs: Vec<View>,
    pub(crate) symbols: Vec<Symbol>,
    pub(crate) piece: Piece,
    /// Which of its stage's tiles it works on, where those are interleaved.
    pub(crate) stream: usize,
    /// The operator that profiles charge it to.
    pub(crate) label: Cow<'static, str>,
    pub(crate) layer: Option<usize>,
}

impl TileOp {
    pub(crate) fn views(&self) -> impl Iterator<Item = View> {
        self.inputs.iter().chain(&self.outputs).copied()
    }

    pub(crate) fn views_mut(&mut self) -> impl Iterator<Item = &mut View> {
        self.inputs.iter_mut().chain(&mut self.outputs)
    }

    /// Whether two operations that name one symbol could touch the same part of it.
    pub(crate) fn may_overlap(&self, other: &Self) -> bool {
        (self.layer, self.piece.count) != (other.layer, other.piece.count)
            || self.piece.number == other.piece.number
    }

    /// Another operation of the same operator and piece, without symbols.
    pub(crate) fn beside(&self, kernel: Kernel, inputs: Vec<View>, outputs: Vec<View>) -> Self {
        Self { kernel, inputs, outputs, symbols: Vec::new(), label: self.label.clone(), ..*self }
    }
}

/// The operations of one layer, or of a run that belongs to none. Layers that are alike get the same decisions.
#[derive(Clone, Default)]
pub(crate) struct Segment {
    /// The buffers that are live before it, and after it.
    pub(crate) imports: Vec<View>,
    pub(crate) exports: Vec<View>,
    pub(crate) ops: Vec<TileOp>,
}

/// When the scheduler expects an operation to run, in cycles from the start of its tile.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Timing {
    pub(crate) start: f64,
    pub(crate) end: f64,
}

/// Operations that take all of a call's tokens, a tile at a time, before the next stage takes any. Only spilled
/// buffers pass from one stage to another.
#[derive(Clone, Default)]
pub(crate) struct Stage {
    /// The most tokens in a tile.
    pub(crate) tile: usize,
    /// Tiles whose operations are interleaved. With one, a call that has more tokens loops over them.
    pub(crate) streams: usize,
    /// So many operations at the front run once, and load weights that stay on chip for every tile.
    pub(crate) preloads: usize,
    pub(crate) ops: Vec<TileOp>,
}
