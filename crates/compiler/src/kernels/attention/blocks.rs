//! One visit of attention to some blocks of its caches.
//!
//! A visit has one lane or several. Each phase is issued for every lane before the next phase, so that the vector unit
//! works on one lane's softmax while the matrix unit multiplies for another.

use std::ops::Range;

use millstream_isa::LINE_BYTES;
use millstream_isa::format::TILE_ROWS;
use millstream_isa::op::{Orientation, ScalarFn};

use super::softmax::Softmax;
use crate::build::{Block, Builder, Matrix, Num, Quantized};
use crate::ir::{Attention, Float};
use crate::kernels::cache::{ATTENTION_BLOCK, CacheRows};
use crate::kernels::elementwise::soft_cap;
use crate::kernels::tensor::{Positions, Tokens};

const BLOCK_TILES: usize = ATTENTION_BLOCK / TILE_ROWS;

/// Some tokens' way through the caches of some heads.
pub(super) struct Walk<'a> {
    pub(super) kernel: &'a Attention,
    pub(super) kept: CacheRows,
    /// The first of those heads' matrices.
    pub(super) keys: Matrix,
    pub(super) values: Matrix,
    pub(super) tokens: Tokens,
    pub(super) positions: Positions,
    /// Query rows that meet one cached head.
    pub(super) head_rows: Num,
}

/// Heads whose rows share one softmax, at some blocks.
pub(super) struct Lane<'a> {
    pub(super) softmax: &'a Softmax,
    pub(super) queries: Quantized,
    /// Counted from the walk's first head.
    pub(super) heads: Range<usize>,
    /// Counted from the visit's first block.
    pub(super) block: usize,
}

/// What each lane of a visit covers.
#[derive(Clone, Copy)]
pub(super) enum Extent {
    /// So many blocks, all of whose positions every token sees.
    Whole(usize),
    /// The first `cols` positions of the block at position `start`, which need masks.
    Edge { start: Num, cols: Num },
}

/// One head of one block. A lane's cells are in the order of blocks, and so are its rows of scores.
#[derive(Clone, Copy)]
struct Cell {
    keys: Matrix,
    values: Matrix,
}

/// Moves two matrices on by `index` times their `step`. They share a register if they can.
pub(super) fn advance_both(
    b: &mut Builder,
    (keys, values): (Matrix, Matrix),
    index: Num,
    step: impl Fn(Matrix) -> u64,
) -> (Matrix, Matrix) {
    let moved = b.advance(keys.address, index, step(keys));
    let values_address = if step(keys) == step(values) {
        values.address.indexed_like(moved, keys.address)
    } else {
        b.advance(values.address, index, step(values))
    };
    (Matrix { address: moved, ..keys }, Matrix { address: values_address, ..values })
}

fn block_of(matrix: Matrix) -> Matrix {
    Matrix { rows: ATTENTION_BLOCK, ..matrix }
}

impl Extent {
    fn blocks(self) -> usize {
        if let Self::Whole(blocks) = self { blocks } else { 1 }
    }

    fn cols(self) -> Num {
        if let Self::Edge { cols, .. } = self { cols } else { ATTENTION_BLOCK.into() }
    }
}

impl Walk<'_> {
    pub(super) fn visit(&self, b: &mut Builder, lanes: &[Lane], block: Num, extent: Extent) {
        let block = self.kept.wrap(b, block, ATTENTION_BLOCK);
        let first = advance_both(b, (self.keys, self.values), block, |matrix| block_of(matrix).bytes());
        let tiles = b.pieces(extent.cols(), TILE_ROWS);
        let blocks = extent.blocks();

        let fetched = Vec::from_iter(lanes.iter().map(|lane| {
            let cells = self.cells(lane, first, blocks);
            let scales = b.floats(cells.len(), ATTENTION_BLOCK);
            (self.fetch(b, cells, scales, tiles), scales)
        }));
        let scores = Vec::from_iter(lanes.iter().zip(&fetched).map(|(lane, (cells, _))| {
            let scores = lane.softmax.rows_for(b, blocks, ATTENTION_BLOCK).with_cols(extent.cols());
            for (number, cell) in cells.iter().enumerate() {
                let queries = lane.queries.down(number % lane.heads.len() * self.kernel.group);
                b.matmul(self.of_cell(scores, number), queries, cell.keys, Orientation::Plain);
            }
            scores
        }));
        let mut sums = Vec::new();
        for ((lane, (cells, scales)), scores) in lanes.iter().zip(&fetched).zip(scores) {
            soft_cap(b, scores, self.kernel.soft_cap.map(Float::get));
            self.mask(b, lane, scores, extent);
            let fresh = lane.softmax.update(b, scores, blocks);
            let weights = self.weigh(b, lane, cells, scores, *scales);
            for (number, cell) in cells.iter().enumerate() {
                let weights = weights.down(number * self.kernel.group);
                b.matmul(self.of_cell(fresh.values, number), weights, cell.values, Orientation::Transposed);
            }
            sums.push(fresh);
        }
        lanes.iter().zip(sums).for_each(|(lane, fresh)| lane.softmax.fold(b, fresh, blocks));
    }

    /// A lane's cells in DRAM, from the walk's first head at the visit's first block.
    fn cells(&self, lane: &Lane, (keys, values): (Matrix, Matrix), blocks: usize) -> Vec<Cell> {
        let cell = |block: usize, head: usize| {
            let [keys, values] = [keys, values].map(|matrix| block_of(matrix.skip(head)).skip(block));
            Cell { keys, values }
        };
        let blocks = lane.block..lane.block + blocks;
        blocks.flat_map(|block| lane.heads.clone().map(move |head| cell(block, head))).collect()
    }

    /// The rows of one cell. A lane has several cells only for one token.
    fn of_cell(&self, rows: Block, cell: usize) -> Block {
        rows.down(cell * self.kernel.group).with_rows(self.head_rows)
    }

    /// Starts to bring what the cells' products will not fetch themselves. Gives the cells as they are to be multiplied.
    fn fetch(&self, b: &mut Builder, cells: Vec<Cell>, scales: Block, tiles: Num) -> Vec<Cell> {
        if !self.kernel.plan.staged {
            b.in_background(|b| {
                for (number, cell) in cells.iter().enumerate() {
                    let lines = Block::new(scales.down(number).address, LINE_BYTES as u32, tiles, TILE_ROWS);
                    b.load(lines, cell.values.address, cell.values.tile_bytes() as u32);
                }
            });
            return cells;
        }
        let stage = |b: &mut Builder, of: fn(&Cell) -> Matrix| {
            let Matrix { format, cols, .. } = of(&cells[0]);
            let room = block_of(b.matrix(format, cells.len() * ATTENTION_BLOCK, cols));
            for (number, cell) in cells.iter().enumerate() {
                let words = room.skip(number).words().with_rows(tiles);
                // One long row takes fewer bursts than its tiles would.
                let words = words.joined().unwrap_or(words);
                b.load(words, of(cell).address, words.stride);
            }
            room
        };
        let keys = stage(b, |cell| cell.keys);
        let values = if self.kernel.shared { keys } else { stage(b, |cell| cell.values) };
        (0..cells.len()).map(|number| Cell { keys: keys.skip(number), values: values.skip(number) }).collect()
    }

    fn mask(&self, b: &mut Builder, lane: &Lane, scores: Block, extent: Extent) {
        let Extent::Edge { start, .. } = extent else { return };
        if !self.tokens.single() || self.kept.window.is_some() {
            b.scope(|b| {
                let last = b.compute(ScalarFn::Sub, self.positions.first, start);
                let token_rows = lane.heads.len() * self.kernel.group;
                b.mask(scores, f32::NEG_INFINITY, last, self.kept.window, token_rows);
            });
        }
    }

    /// Quantizes the probabilities. A value's scale lies along the summed axis, so it goes into them first.
    fn weigh(&self, b: &mut Builder, lane: &Lane, cells: &[Cell], scores: Block, scales: Block) -> Quantized {
        let group = self.kernel.group;
        if self.kernel.plan.staged {
            let tiles = cells[0].values.words();
            b.copy(
                Block::new(scales.address, LINE_BYTES as u32, cells.len() * BLOCK_TILES, TILE_ROWS),
                tiles,
            );
        }
        if group < cells.len() {
            for query in 0..group {
                let rows =
                    scores.down(query).with_stride(scores.stride * group as u32).with_rows(cells.len());
                b.mul(rows, rows, scales);
            }
        } else {
            for number in 0..cells.len() {
                let rows = self.of_cell(scores, number);
                b.mul(rows, rows, scales.down(number).shared_row());
            }
        }
        let blocks = cells.len() / lane.heads.len();
        let room = b.quantized(blocks * lane.softmax.most_rows, ATTENTION_BLOCK);
        b.quantize(room, scores)
    }
}
