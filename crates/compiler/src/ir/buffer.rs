//! Virtual buffers, whose sizes follow from the number of tokens in a tile.

use millstream_graph::Shape;
use millstream_isa::GROUP;

use crate::build::{GRANULE, Quantized, row_bytes};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct BufferId(pub(crate) u32);

/// How a buffer holds its shape.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Form {
    /// For each token, for each head, a row of f32 that starts on a group.
    Floats,
    /// The same rows in int16, after all their steps.
    Codes,
    /// Only the steps.
    Steps,
    /// Like codes, but all the rows that meet one cached head are together.
    Queries,
    /// Flat rows of f32: so many earlier tokens, then the tile's.
    Window(usize),
    /// A row of words for each head, however many tokens there are.
    Fixed,
}

/// A buffer as an operation sees it. Views of one buffer may differ in shape, if they agree on every address.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct View {
    pub(crate) buffer: BufferId,
    pub(crate) form: Form,
    pub(crate) shape: Shape,
    /// It is in DRAM, and has rows for all the tokens of a call.
    pub(crate) spilled: bool,
}

impl View {
    pub(crate) fn bytes(self, tokens: usize) -> u64 {
        let Shape { heads, width } = self.shape;
        let row = u64::from(row_bytes(width));
        let bytes = match self.form {
            Form::Floats => (tokens * heads) as u64 * row,
            Form::Codes | Form::Queries => Quantized::bytes(tokens * heads, width),
            Form::Steps => row_bytes(tokens * heads).into(),
            Form::Window(past) => (past + tokens) as u64 * row,
            Form::Fixed => heads as u64 * row,
        };
        bytes.next_multiple_of(GRANULE)
    }

    /// Whether tiles of one size can write it to DRAM, and tiles of another read it back.
    pub(crate) fn can_spill(self) -> bool {
        match self.form {
            Form::Floats | Form::Steps => true,
            // Transfers move whole words.
            Form::Codes => self.shape.width.is_multiple_of(2),
            Form::Queries | Form::Window(_) | Form::Fixed => false,
        }
    }

    /// Whether a token's heads follow each other without padding.
    pub(crate) fn is_dense(self) -> bool {
        self.shape.heads == 1 || self.shape.width.is_multiple_of(GROUP)
    }

    pub(crate) fn is_flat(self) -> bool {
        self.shape.heads == 1
    }
}

/// Hands out buffers that are new.
#[derive(Clone, Default)]
pub(crate) struct Buffers {
    count: u32,
}

impl Buffers {
    pub(crate) fn view(&mut self, form: Form, shape: Shape) -> View {
        self.count += 1;
        View { buffer: BufferId(self.count - 1), form, shape, spilled: false }
    }

    pub(crate) fn like(&mut self, view: View) -> View {
        self.view(view.form, view.shape)
    }
}
