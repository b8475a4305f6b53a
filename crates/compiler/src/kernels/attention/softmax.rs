//! The online softmax: a running maximum, and sums that are rescaled whenever it grows.

use millstream_isa::GROUP;
use millstream_isa::op::{BinaryFn, ReduceFn, SpecialFn};

use crate::build::{Block, Builder, Num};

/// The state for some rows of queries.
pub(super) struct Softmax {
    rows: Num,
    pub(super) most_rows: usize,
    /// Of a value.
    width: usize,
    running_max: Block,
    /// The running sum of `exp(score − max)`, unless it is one more column of the accumulator. That saves an instruction
    /// for each block, and costs a step for each row.
    running_sum: Option<Block>,
    /// The values, weighted likewise.
    accumulator: Block,
}

/// What some blocks add, with the rows of each after those of the last.
#[derive(Clone, Copy)]
pub(super) struct Fresh {
    /// For the caller to fill.
    pub(super) values: Block,
    /// The factors that bring earlier sums to each block's maximum.
    rescale: Block,
}

impl Softmax {
    pub(super) fn new(b: &mut Builder, rows: Num, most_rows: usize, width: usize, joins_sum: bool) -> Self {
        let running_max = b.column(most_rows).with_rows(rows);
        let running_sum = (!joins_sum).then(|| b.column(most_rows).with_rows(rows));
        let cols = if joins_sum { width.next_multiple_of(GROUP) + 1 } else { width };
        let accumulator = b.floats(most_rows, cols).with_rows(rows);
        // Finite, so that a row that is masked throughout a block stays as it was.
        b.copy(running_max.turned(), f32::MIN);
        running_sum.into_iter().for_each(|sum| b.copy(sum.turned(), 0.0));
        b.copy(accumulator, 0.0);
        Self { rows, most_rows, width, running_max, running_sum, accumulator }
    }

    /// Starts each row as if it had seen its sink, with a value of zero. `sinks` has those of one token's rows.
    pub(super) fn start_from(&self, b: &mut Builder, sinks: Block, tokens: Num) {
        let stride = 4 * sinks.cols.constant().unwrap_or_default() as u32;
        b.copy(Block::new(self.running_max.address, stride, tokens, sinks.cols), sinks.shared_row());
        b.copy(self.running_sum.map_or_else(|| self.joined_sums(self.accumulator), Block::turned), 1.0);
    }

    /// A temporary with these rows for each of so many blocks. There are several only if the rows are fixed.
    pub(super) fn rows_for(&self, b: &mut Builder, blocks: usize, cols: usize) -> Block {
        let rows = b.times(self.rows, blocks);
        b.floats(blocks * self.most_rows, cols).with_rows(rows)
    }

    fn column_for(&self, b: &mut Builder, blocks: usize) -> Block {
        let rows = b.times(self.rows, blocks);
        b.column(blocks * self.most_rows).with_rows(rows)
    }

    /// The column in which rows that are shaped as the accumulator's keep their sums.
    fn joined_sums(&self, rows: Block) -> Block {
        rows.along(self.width.next_multiple_of(GROUP)).with_cols(1)
    }

    /// Turns each block's scores into `exp(score − max)`, with the maximum up to that block.
    pub(super) fn update(&self, b: &mut Builder, scores: Block, blocks: usize) -> Fresh {
        let rescale = self.column_for(b, blocks);
        let spare = self.column_for(b, blocks);
        b.reduce(ReduceFn::Max, spare, scores, 1.0);
        let maxima =
            if blocks == 1 { self.raise(b, spare, rescale) } else { self.scan(b, spare, rescale, blocks) };
        b.sub(scores, scores, maxima.column());
        b.special(SpecialFn::Exp, rescale.turned(), rescale.turned());
        b.special(SpecialFn::Exp, scores, scores);

        let cols = self.accumulator.cols.constant().unwrap_or_default() as usize;
        let values = self.rows_for(b, blocks, cols).with_cols(self.width);
        match self.running_sum.map(Block::turned) {
            Some(running_sum) => {
                b.reduce(ReduceFn::Sum, spare, scores, 1.0);
                b.mul_add(running_sum, running_sum, rescale.turned(), spare.turned());
            }
            None => b.reduce(ReduceFn::Sum, self.joined_sums(values), scores, 1.0),
        }
        Fresh { values, rescale }
    }

    /// Takes the running maximum through one block's `maxima`, and gives it. `drop` gets the old less the new.
    fn raise(&self, b: &mut Builder, maxima: Block, drop: Block) -> Block {
        let running_max = self.running_max.turned();
        b.copy(drop.turned(), running_max);
        b.binary(BinaryFn::Max, running_max, running_max, maxima.turned());
        b.sub(drop.turned(), drop.turned(), running_max);
        self.running_max
    }

    /// The same through several blocks. A maximum is exact in any order, so the scan doubles its reach in each pass.
    fn scan(&self, b: &mut Builder, maxima: Block, drop: Block, blocks: usize) -> Block {
        let by_block =
            |column: Block| Block::new(column.address, 4 * self.most_rows as u32, blocks, self.rows);
        let [mut scanned, mut other] = [(); 2].map(|()| b.floats(blocks, self.most_rows));
        b.copy(scanned, by_block(maxima));
        for reach in (0..).map(|pass| 1 << pass).take_while(|&reach| reach < blocks) {
            b.copy(other.with_rows(reach), scanned);
            b.binary(
                BinaryFn::Max,
                other.down(reach).with_rows(blocks - reach),
                scanned.down(reach),
                scanned,
            );
            std::mem::swap(&mut scanned, &mut other);
        }
        // Row 0 is the maximum before these blocks, and each later row that after one more.
        let before = b.floats(blocks + 1, self.most_rows).with_rows(blocks);
        let after = before.down(1);
        let running_max = self.running_max.turned();
        b.copy(before.with_rows(1), running_max);
        b.binary(BinaryFn::Max, after, scanned, running_max.shared_row());
        b.copy(running_max, before.down(blocks).with_rows(1));
        b.sub(other, before, after);
        b.copy(by_block(maxima), after);
        b.copy(by_block(drop), other);
        maxima
    }

    /// Adds the blocks' values, in order.
    pub(super) fn fold(&self, b: &mut Builder, fresh: Fresh, blocks: usize) {
        for first in (0..blocks).map(|block| block * self.most_rows) {
            let rescale = fresh.rescale.down(first).column();
            b.mul_add(self.accumulator, self.accumulator, rescale, fresh.values.down(first));
        }
    }

    /// Writes the weighted means. A row of `dst` takes `token_rows` of them, `head_stride` apart.
    pub(super) fn finish(&self, b: &mut Builder, dst: Block, token_rows: usize, head_stride: u32) {
        let sums = self.running_sum.unwrap_or_else(|| self.joined_sums(self.accumulator));
        let inverted = if self.running_sum.is_some() { sums.turned() } else { sums };
        b.special(SpecialFn::Recip, inverted, inverted);
        let values = self.accumulator.with_cols(self.width);
        if dst.rows.constant() == Some(1) {
            return b.mul(
                Block { address: dst.address, stride: head_stride, ..values },
                values,
                sums.column(),
            );
        }
        b.mul(values, values, sums.column());
        b.copy(dst, values.with_stride(values.stride * token_rows as u32));
    }
}
