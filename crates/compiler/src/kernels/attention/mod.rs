//! Attention, block by block with an online softmax. Each cached head is read once for its whole query group.
//!
//! A block's sums depend only on the running maximum up to that block. So any number of blocks and heads can be worked
//! on at once, as long as their sums are folded in ascending order.

mod blocks;
mod plans;
mod softmax;

use millstream_isa::op::ScalarFn;
pub(crate) use plans::attention_plans;

use self::blocks::{Extent, Lane, Walk};
use self::softmax::Softmax;
use super::cache::{ATTENTION_BLOCK, CacheRows};
use super::site::Site;
use super::tensor::{Positions, Tokens};
use crate::build::{Block, Builder, Num};
use crate::ir::Attention;

/// Scales and quantizes queries. Each cached head gets a run of rows: for each token, those of its group.
pub(super) fn queries(b: &mut Builder, site: &Site, scale: f32, group: usize) {
    let x = site.input(0).tensor();
    // The rows of one token are in that order already.
    let at_once = if x.tokens.single() { x.shape.heads } else { group };
    let scaled = b.floats(x.tokens.most * at_once, x.shape.width);
    let rows = b.times(x.tokens.count, at_once);
    b.repeat(x.shape.heads / at_once, |b, run| {
        let src = x.heads(0, at_once);
        let src = Block { address: b.index(src.address, run, at_once * x.head_stride() as usize), ..src };
        b.mul(Block { address: scaled.address, stride: scaled.stride * at_once as u32, ..src }, src, scale);
        let first = b.times(run, x.tokens.most * at_once);
        let room = b.down_quantized(site.output(0).quantized(), first);
        b.quantize(room, scaled.with_rows(rows));
    });
}

pub(super) fn attention(b: &mut Builder, site: &Site, kernel: &Attention) {
    let tile = site.tile;
    let kept = CacheRows::of(kernel.keys, tile.context);
    let cached_heads = site.input(0).view.shape.heads / kernel.group;
    let first_head = site.op.piece.first / kernel.group;
    let keys = kept.head(kernel.keys, site.symbols[0], first_head);
    let values = kept.head(kernel.values, site.symbols[1], first_head);
    let heads = kernel.plan.heads;
    if heads > 1 && !tile.tokens.single() {
        b.settle();
    }
    b.repeat(cached_heads / heads, |b, run| {
        let (keys, values) =
            blocks::advance_both(b, (keys, values), run, |matrix| heads as u64 * matrix.bytes());
        let attend = |b: &mut Builder, first_token: Num, tokens: Tokens, positions: Positions| {
            let head_rows = b.times(tokens.count, kernel.group);
            let walk = Walk { kernel, kept, keys, values, tokens, positions, head_rows };
            attend(b, site, &walk, run, first_token);
        };
        let Some(most) = kernel.plan.tokens else { return attend(b, 0.into(), tile.tokens, tile.positions) };
        let pieces = b.pieces(tile.tokens.count, most);
        b.repeat(pieces, |b, piece| {
            let first_token = b.times(piece, most);
            // Later pieces see more positions, so the price must be that of their mean.
            b.expect(first_token, (b.typical(tile.tokens.count) as usize).saturating_sub(most) / 2);
            let count = b.piece(tile.tokens.count, first_token, most);
            let first = b.compute(ScalarFn::Add, tile.positions.first, first_token);
            let end = b.chain(first + most, [(ScalarFn::Min, tile.positions.end)]);
            attend(b, first_token, Tokens { count, most }, Positions { first, end });
        });
    });
}

/// Takes the walk's tokens, from `first_token` of the tile, through all blocks, for the heads of one `run`.
fn attend(b: &mut Builder, site: &Site, walk: &Walk, run: Num, first_token: Num) {
    let Attention { group, plan, .. } = *walk.kernel;
    let result = site.output(0).tensor();
    let query_rows = site.tile.tokens.most * group;
    let first_row = b.chain(
        run,
        [
            (ScalarFn::Mul, (plan.heads * site.tile.tokens.most).into()),
            (ScalarFn::Add, first_token),
            (ScalarFn::Mul, group.into()),
        ],
    );
    let queries = b.down_quantized(site.input(0).quantized(), first_row);

    // With one token, the rows of several cached heads follow each other and can share vector instructions.
    let together = if walk.tokens.single() { plan.heads } else { 1 };
    let rows = b.times(walk.head_rows, together);
    let most_rows = walk.tokens.most * group * together;
    let softmaxes = Vec::from_iter(
        (0..plan.heads / together)
            .map(|_| Softmax::new(b, rows, most_rows, result.shape.width, plan.blocks > 1)),
    );
    if site.op.inputs.len() > 1 {
        b.scope(|b| {
            let first_head = b.times(run, plan.heads * group);
            let sinks = b.along(site.input(1).fixed().along(site.op.piece.first), first_head);
            for (number, softmax) in softmaxes.iter().enumerate() {
                softmax.start_from(
                    b,
                    sinks.along(number * group).with_cols(together * group),
                    walk.tokens.count,
                );
            }
        });
    }
    let lanes_at = |block: usize| {
        softmaxes.iter().enumerate().map(move |(number, softmax)| Lane {
            softmax,
            queries: queries.down(number * query_rows),
            heads: number * together..(number + 1) * together,
            block,
        })
    };

    b.scope(|b| {
        let first_block = match plan.blocks {
            0 => first_block_seen(b, walk),
            blocks => {
                let lanes = Vec::from_iter(lanes_at(0).chain(lanes_at(blocks)));
                whole_blocks(b, walk, &lanes, blocks)
            }
        };
        edge_blocks(b, walk, &Vec::from_iter(lanes_at(0)), first_block);
    });

    let head_bytes = group * result.head_stride() as usize;
    let dst = result.heads(0, together * group);
    let dst = Block { address: b.index(dst.address, run, plan.heads * head_bytes), ..dst };
    let dst = b.down(dst, first_token).with_rows(walk.tokens.count);
    for (number, softmax) in softmaxes.iter().enumerate() {
        let dst = Block { address: dst.address + number * head_bytes, ..dst };
        softmax.finish(b, dst, together * group, result.head_stride());
    }
}

fn first_block_seen(b: &mut Builder, walk: &Walk) -> Num {
    walk.kept.window.map_or(0.into(), |window| {
        let oldest = walk.positions.first + (1 - window as i64);
        b.chain(oldest, [(ScalarFn::Max, 0.into()), (ScalarFn::Shr, ATTENTION_BLOCK.ilog2().into())])
    })
}

/// Visits blocks that every token sees whole, two runs of `blocks` at a time. Gives the first block that is left.
fn whole_blocks(b: &mut Builder, walk: &Walk, lanes: &[Lane], blocks: usize) -> Num {
    let turns = b.divide(walk.positions.first + 1, 2 * blocks * ATTENTION_BLOCK);
    b.settle();
    b.repeat(turns, |b, turn| {
        let block = b.times(turn, 2 * blocks);
        b.overlapped(lanes.len(), |b| walk.visit(b, lanes, block, Extent::Whole(blocks)));
        // A run's buffers are filled again only once it is done with them.
        b.expect_round_trip();
        b.expect_round_trip();
    });
    b.times(turns, 2 * blocks)
}

/// Visits the remaining blocks one by one, with masks.
fn edge_blocks(b: &mut Builder, walk: &Walk, lanes: &[Lane], first_block: Num) {
    let shift = ATTENTION_BLOCK.ilog2().into();
    let count = b.chain(
        walk.positions.end + (ATTENTION_BLOCK - 1),
        [(ScalarFn::Shr, shift), (ScalarFn::Sub, first_block)],
    );
    let positions = b.typical(walk.positions.end) - b.typical(first_block) * ATTENTION_BLOCK as i64;
    let mean_cols = if b.typical(count) > 0 { positions / b.typical(count) } else { ATTENTION_BLOCK as i64 };
    if b.typical(count) == 0 && b.typical(first_block) > 0 {
        // On average, half a turn of the whole blocks is left over.
        b.expect(count, walk.kernel.plan.blocks);
    }
    b.repeat(count, |b, index| {
        let block = b.compute(ScalarFn::Add, first_block, index);
        let start = b.times(block, ATTENTION_BLOCK);
        let cols = b.piece(walk.positions.end, start, ATTENTION_BLOCK);
        b.expect(cols, mean_cols as usize);
        let visit = |b: &mut Builder| walk.visit(b, lanes, block, Extent::Edge { start, cols });
        if lanes.len() > 1 { b.overlapped(lanes.len(), visit) } else { visit(b) }
    });
}
