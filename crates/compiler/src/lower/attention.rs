//! Attention, block by block with an online softmax. Each cached head is read once for its whole query group.

use std::ops::Range;

use millstream_isa::LINE_BYTES;
use millstream_isa::format::TILE_ROWS;
use millstream_isa::op::{BinaryFn, Orientation, ReduceFn, ScalarFn, SpecialFn};

use super::cache::{ATTENTION_BLOCK, Cache};
use super::elementwise::soft_cap;
use super::tensor::{Positions, Tensor};
use crate::build::{Block, Builder, Num, Quantized, Result, row_bytes};

/// Instructions in the loop over blocks: at most this many, and so many more for each cached head.
const LOOP_INSTRUCTIONS: (u64, u64) = (32, 4);

pub(super) struct Attention<'a> {
    pub(super) op: &'a millstream_graph::Attention,
    pub(super) result: Tensor,
    pub(super) queries: Tensor,
    pub(super) keys: Cache,
    pub(super) values: Cache,
    pub(super) positions: Positions,
}

/// The state of the softmax for a batch of cached heads, with a row for each query of each token.
struct Batch {
    heads: Range<usize>,
    /// Rows that belong to one cached head.
    head_rows: Num,
    most_rows: usize,
    queries: Quantized,
    /// The running maximum of the scores.
    running_max: Block,
    /// The running sum of `exp(score − max)`.
    running_sum: Block,
    /// The values, weighted likewise.
    accumulator: Block,
}

impl Attention<'_> {
    fn group(&self) -> usize {
        self.queries.shape.heads / self.keys.heads
    }

    pub(super) fn lower(&self, b: &mut Builder) -> Result {
        let (first_block, blocks) = self.blocks(b);
        let batch_size = self.batch_size(b);
        for first in (0..self.keys.heads).step_by(batch_size) {
            b.scope(|b| {
                let batch = self.begin(b, first..self.keys.heads.min(first + batch_size))?;
                b.repeat(blocks, |b, index| {
                    let block = b.compute(ScalarFn::Add, first_block, index);
                    self.visit(b, &batch, block)
                })?;
                b.special(SpecialFn::Recip, batch.running_sum.turned(), batch.running_sum.turned());
                b.mul(batch.accumulator, batch.accumulator, batch.running_sum.column());
                let dst = self.result.heads(first * self.group(), batch.heads.len() * self.group());
                b.copy(dst, self.by_token(batch.accumulator, &batch.heads));
                Ok(())
            })?;
        }
        Ok(())
    }

    /// The first block that any token sees, and how many there are from it.
    fn blocks(&self, b: &mut Builder) -> (Num, Num) {
        let first = self.keys.window.map_or(0.into(), |window| {
            let oldest = b.compute(ScalarFn::Max, self.positions.first + (1 - window as i64), 0);
            b.divide(oldest, ATTENTION_BLOCK)
        });
        let end = b.divide(self.positions.end + (ATTENTION_BLOCK - 1), ATTENTION_BLOCK);
        (first, b.compute(ScalarFn::Sub, end, first))
    }

    /// With one token, the rows of several cached heads follow each other and can share vector instructions.
    fn batch_size(&self, b: &Builder) -> usize {
        if !self.queries.tokens.single() {
            return 1;
        }
        let row = self.queries.head_stride() + self.result.head_stride() + row_bytes(ATTENTION_BLOCK);
        let by_room = b.room() / (3 * self.group() as u64 * u64::from(row));
        let by_loop = b.machine.core.sequencer.loop_buffer_instructions.saturating_sub(LOOP_INSTRUCTIONS.0)
            / LOOP_INSTRUCTIONS.1;
        (by_room.min(by_loop) as usize).clamp(1, self.keys.heads)
    }

    /// A batch's rows, with all those of a token as one.
    fn by_token(&self, rows: Block, heads: &Range<usize>) -> Block {
        Block {
            stride: rows.stride * (heads.len() * self.group()) as u32,
            rows: self.queries.tokens.count,
            ..rows
        }
    }

    fn begin(&self, b: &mut Builder, heads: Range<usize>) -> Result<Batch> {
        let (tokens, width, queries_each) =
            (self.queries.tokens, self.queries.shape.width, heads.len() * self.group());
        let head_rows = b.times(tokens.count, self.group());
        let (rows, most_rows) = (b.times(head_rows, heads.len()), tokens.most * queries_each);
        let room = b.quantized(most_rows, width)?;
        let queries = b.scope(|b| {
            let (scaled, src) =
                (b.floats(most_rows, width)?, self.queries.heads(heads.start * self.group(), queries_each));
            b.mul(self.by_token(scaled, &heads).with_cols(src.cols), src, self.op.scale);
            Ok(b.quantize(room, scaled.with_rows(rows)))
        })?;
        let (running_max, running_sum) =
            (b.column(most_rows)?.with_rows(rows), b.column(most_rows)?.with_rows(rows));
        let accumulator = b.floats(most_rows, self.result.shape.width)?.with_rows(rows);
        // Finite, so that a row that is masked throughout a block stays as it was.
        b.copy(running_max.turned(), f32::MIN);
        b.copy(running_sum.turned(), 0.0);
        b.copy(accumulator, 0.0);
        Ok(Batch { heads, head_rows, most_rows, queries, running_max, running_sum, accumulator })
    }

    fn visit(&self, b: &mut Builder, batch: &Batch, block: Num) -> Result {
        let (group, rows) = (self.group(), batch.accumulator.rows);
        let of_head = |block: Block, within: usize| block.down(within * group).with_rows(batch.head_rows);
        let start = b.times(block, ATTENTION_BLOCK);
        let left = b.compute(ScalarFn::Sub, self.positions.end, start);
        let cols = b.compute(ScalarFn::Min, left, ATTENTION_BLOCK);
        let (keys, values) = (self.keys.block(b, block), self.values.block(b, block));

        let tiles = b.divide(cols + (TILE_ROWS - 1), TILE_ROWS);
        let value_scales = b.floats(batch.heads.len(), ATTENTION_BLOCK)?;
        let scores = b.floats(batch.most_rows, ATTENTION_BLOCK)?.with_rows(rows).with_cols(cols);
        for (within, head) in batch.heads.clone().enumerate() {
            let lines = Block::new(value_scales.down(within).address, LINE_BYTES as u32, tiles, TILE_ROWS);
            b.load(lines, self.values.skip_heads(values, head).address, values.tile_bytes() as u32);
            b.matmul(
                of_head(scores, within),
                batch.queries.down(within * group),
                self.keys.skip_heads(keys, head),
                Orientation::Plain,
            );
        }
        soft_cap(b, scores, self.op.soft_cap);
        if !self.queries.tokens.single() || self.keys.window.is_some() {
            let last = b.compute(ScalarFn::Sub, self.positions.first, start);
            b.mask(scores, f32::NEG_INFINITY, last, self.keys.window, batch.heads.len() * group);
        }
        let rescale = self.update_softmax(b, batch, scores)?;

        // A value's scale lies along the summed axis, so it goes into the probability.
        for within in 0..batch.heads.len() {
            b.mul(of_head(scores, within), of_head(scores, within), value_scales.down(within).shared_row());
        }
        let room = b.quantized(batch.most_rows, ATTENTION_BLOCK)?;
        let weights = b.quantize(room, scores);
        let fresh = b.floats(batch.most_rows, self.result.shape.width)?.with_rows(rows);
        for (within, head) in batch.heads.clone().enumerate() {
            b.matmul(
                of_head(fresh, within),
                weights.down(within * group),
                self.values.skip_heads(values, head),
                Orientation::Transposed,
            );
        }
        b.mul_add(batch.accumulator, batch.accumulator, rescale.column(), fresh);
        Ok(())
    }

    /// Turns scores into `exp(score − max)`. Returns the factor that rescales earlier sums to the new maximum.
    fn update_softmax(&self, b: &mut Builder, batch: &Batch, scores: Block) -> Result<Block> {
        let rescale = b.column(batch.most_rows)?.with_rows(scores.rows);
        let spare = b.column(batch.most_rows)?.with_rows(scores.rows);
        let (running_max, running_sum) = (batch.running_max.turned(), batch.running_sum.turned());
        b.copy(rescale.turned(), running_max);
        b.reduce(ReduceFn::Max, spare, scores, 1.0);
        b.binary(BinaryFn::Max, running_max, running_max, spare.turned());
        b.sub(rescale.turned(), rescale.turned(), running_max);
        b.sub(scores, scores, batch.running_max.column());
        b.special(SpecialFn::Exp, rescale.turned(), rescale.turned());
        b.special(SpecialFn::Exp, scores, scores);
        b.reduce(ReduceFn::Sum, spare, scores, 1.0);
        b.mul_add(running_sum, running_sum, rescale.turned(), spare.turned());
        Ok(rescale)
    }
}
