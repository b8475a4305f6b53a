//! The ways in which attention could walk, for the tiling pass to price.

use millstream_isa::Machine;

use crate::ir::{Attention, AttentionPlan};
use crate::kernels::cache::{ATTENTION_BLOCK, CacheRows};

/// Longer runs of blocks spread the vector unit's latencies no further to speak of.
const MOST_BLOCKS: usize = 32;
/// With so many heads in turn, the softmax hides behind the products.
const MOST_LANES: usize = 4;
/// More heads at once would not fit a loop buffer.
const MOST_HEADS: usize = 64;

/// For `cached_heads`, and tiles of so many tokens or of exactly one. Simpler plans come first.
pub(crate) fn attention_plans(
    kernel: &Attention,
    cached_heads: usize,
    tile: Option<usize>,
    context: usize,
    machine: &Machine,
) -> Vec<AttentionPlan> {
    // A turn over whole blocks takes two runs, and should be no more than half of the context.
    let most_blocks = match CacheRows::of(kernel.keys, context).window {
        Some(_) => 0,
        None => context / (4 * ATTENTION_BLOCK),
    };
    match tile {
        None => for_one_token(kernel, cached_heads, most_blocks, machine),
        Some(tile) => for_tile(kernel, cached_heads, tile, most_blocks, machine),
    }
}

fn for_one_token(
    kernel: &Attention,
    cached_heads: usize,
    most_blocks: usize,
    machine: &Machine,
) -> Vec<AttentionPlan> {
    let queue = machine.core.sequencer.queue_instructions as usize;
    let runs = std::iter::successors(Some(1), |blocks| Some(2 * blocks))
        .take_while(|&blocks| blocks <= most_blocks.min(MOST_BLOCKS));
    let mut plans = Vec::new();
    for blocks in [0].into_iter().chain(runs) {
        for heads in
            (1..=cached_heads.min(MOST_HEADS)).rev().filter(|&heads| cached_heads.is_multiple_of(heads))
        {
            // The lanes overlap only if the matrix unit's queue holds the products of both.
            if 2 * blocks * heads <= queue {
                plans.extend(stagings(kernel).map(|staged| AttentionPlan {
                    heads,
                    tokens: None,
                    blocks,
                    staged,
                }));
            }
        }
    }
    plans
}

fn for_tile(
    kernel: &Attention,
    cached_heads: usize,
    tile: usize,
    most_blocks: usize,
    machine: &Machine,
) -> Vec<AttentionPlan> {
    // Parts divide the tile evenly, so that the race checker sees them stay within its buffers.
    let parts = std::iter::successors(Some(tile), |&tokens| {
        (1..=tokens / 2).rfind(|&part| tile.is_multiple_of(part))
    });
    let mut walks = Vec::from_iter(
        (1..=MOST_LANES).filter(|&heads| cached_heads.is_multiple_of(heads)).map(|heads| (heads, 0)),
    );
    if walks.len() == 1 && most_blocks > 0 {
        walks.push((1, 1));
    }
    let mut plans = Vec::new();
    for tokens in parts {
        let fetches_again = (tokens * kernel.group) as u64 > machine.core.matrix.accumulator_rows;
        for &(heads, blocks) in &walks {
            let stagings =
                stagings(kernel).into_iter().filter(|&staged| !staged || kernel.shared || fetches_again);
            let tokens = (tokens < tile).then_some(tokens);
            plans.extend(stagings.map(|staged| AttentionPlan { heads, tokens, blocks, staged }));
        }
    }
    plans
}

/// Whether blocks are copied to the scratchpad first. That comes first for a latent, which is then fetched once for both
/// of its uses.
fn stagings(kernel: &Attention) -> [bool; 2] {
    [kernel.shared, !kernel.shared]
}
