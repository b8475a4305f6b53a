//! Rectangles of the scratchpad.

use millstream_isa::operand::{Rows, VectorSource};
use millstream_isa::{GROUP, MAX_COUNT};

use super::{Builder, GRANULE, Num};

/// Bytes from one row of f32 to the next when each starts on a group.
pub(crate) fn row_bytes(cols: usize) -> u32 {
    4 * cols.next_multiple_of(GROUP) as u32
}

/// The same for 16-bit elements.
pub(crate) fn half_row_bytes(cols: usize) -> u32 {
    row_bytes(cols) / 2
}

/// `rows × cols` elements. As an instruction's destination, it also gives that instruction's shape.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Block {
    pub(crate) address: Num,
    pub(crate) stride: u32,
    pub(crate) rows: Num,
    pub(crate) cols: Num,
}

/// Rows of int16, each with its step.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Quantized {
    pub(crate) codes: Block,
    /// A single column.
    pub(crate) steps: Block,
}

impl Block {
    pub(crate) fn new(
        address: impl Into<Num>,
        stride: u32,
        rows: impl Into<Num>,
        cols: impl Into<Num>,
    ) -> Self {
        Self { address: address.into(), stride, rows: rows.into(), cols: cols.into() }
    }

    pub(crate) fn with_rows(self, rows: impl Into<Num>) -> Self {
        Self { rows: rows.into(), ..self }
    }

    pub(crate) fn with_cols(self, cols: impl Into<Num>) -> Self {
        Self { cols: cols.into(), ..self }
    }

    pub(crate) fn with_stride(self, stride: u32) -> Self {
        Self { stride, ..self }
    }

    /// Rows that follow each other as one, if their number is fixed and an instruction can count their words.
    pub(crate) fn joined(self) -> Option<Self> {
        let words = self.rows.constant()? * i64::from(self.stride) / 4;
        (words as u64 <= MAX_COUNT).then(|| Self::new(self.address, 0, 1, words))
    }

    /// The same shape, so many rows further down.
    pub(crate) fn down(self, rows: usize) -> Self {
        Self { address: self.address + rows * self.stride as usize, ..self }
    }

    /// The same shape, so many words further along.
    pub(crate) fn along(self, words: usize) -> Self {
        Self { address: self.address + 4 * words, ..self }
    }

    /// The first element of each row, as a source for all columns.
    pub(crate) fn column(self) -> VectorSource {
        VectorSource::Column(self.into())
    }

    /// The first element, as a source for all rows and columns.
    pub(crate) fn scalar(self) -> VectorSource {
        Self { stride: 0, ..self }.column()
    }

    /// The first row, as a source for all rows.
    pub(crate) fn shared_row(self) -> VectorSource {
        Self { stride: 0, ..self }.into()
    }

    /// The elements of one row as a single column, or those of a dense column as one row.
    pub(crate) fn turned(self) -> Self {
        Self { stride: 4, rows: self.cols, cols: self.rows, ..self }
    }
}

impl From<Block> for Rows {
    fn from(block: Block) -> Self {
        // One row has no use for a stride, and without one a turned column is aligned.
        let stride = if block.rows.constant() == Some(1) { 0 } else { block.stride };
        Self { address: block.address.into(), stride }
    }
}

impl From<Block> for VectorSource {
    fn from(block: Block) -> Self {
        Self::Full(block.into())
    }
}

impl Quantized {
    pub(crate) fn with_rows(self, rows: impl Into<Num> + Copy) -> Self {
        Self { codes: self.codes.with_rows(rows), steps: self.steps.with_rows(rows) }
    }

    pub(crate) fn down(self, rows: usize) -> Self {
        Self { codes: self.codes.down(rows), steps: self.steps.down(rows) }
    }

    /// One row in every `period`.
    pub(crate) fn every(self, period: usize) -> Self {
        let spread = |block: Block| Block { stride: block.stride * period as u32, ..block };
        Self { codes: spread(self.codes), steps: spread(self.steps) }
    }

    /// Bytes that [`Self::at`] needs.
    pub(crate) fn bytes(rows: usize, cols: usize) -> u64 {
        (u64::from(row_bytes(rows)) + rows as u64 * u64::from(half_row_bytes(cols))).next_multiple_of(GRANULE)
    }

    pub(crate) fn at(address: Num, rows: usize, cols: usize) -> Self {
        let codes = Block::new(address + row_bytes(rows), half_row_bytes(cols), rows, cols);
        Self { codes, steps: Block::new(address, 4, rows, 1) }
    }
}

/// Temporaries, which last until the end of the scope.
impl Builder<'_> {
    pub(crate) fn floats(&mut self, rows: usize, cols: usize) -> Block {
        let address = self.temporary(rows as u64 * u64::from(row_bytes(cols)));
        Block::new(address, row_bytes(cols), rows, cols)
    }

    /// One word for each row, side by side, so that it can also be [turned](Block::turned) into a row.
    pub(crate) fn column(&mut self, rows: usize) -> Block {
        self.floats(1, rows).turned()
    }

    pub(crate) fn quantized(&mut self, rows: usize, cols: usize) -> Quantized {
        Quantized::at(self.temporary(Quantized::bytes(rows, cols)), rows, cols)
    }

    /// The same rows, from one whose number may be known only when the program runs.
    pub(crate) fn down_quantized(&mut self, rows: Quantized, by: Num) -> Quantized {
        Quantized { codes: self.down(rows.codes, by), steps: self.down(rows.steps, by) }
    }

    /// The same shape, from a row whose number may be known only when the program runs.
    pub(crate) fn down(&mut self, block: Block, rows: Num) -> Block {
        Block { address: self.index(block.address, rows, block.stride), ..block }
    }

    /// One row of a block.
    pub(crate) fn row(&mut self, block: Block, row: Num) -> Block {
        self.down(block, row).with_rows(1)
    }

    /// The same shape, from a column whose number may be known only when the program runs.
    pub(crate) fn along(&mut self, block: Block, words: Num) -> Block {
        Block { address: self.index(block.address, words, 4), ..block }
    }
}
