//! Chooses experts and weighs them, as dense rows with a column for each expert.

use millstream_graph::{Choose, Experts, Groups, Shape};
use millstream_isa::op::ReduceFn;

use super::layout::reshape;
use super::norm::divide_by_sum;
use super::tensor::Tensor;
use crate::build::{Block, Builder, Result};

pub(super) fn choose(b: &mut Builder, result: Tensor, scores: Tensor, op: &Choose) -> Result {
    let scores = match op.groups {
        Some(groups) => keep_best_groups(b, scores, groups)?,
        None => scores,
    };
    b.top_k(result.flat(), scores.flat(), op.count);
    Ok(())
}

/// The scores, with those outside the best groups replaced.
fn keep_best_groups(b: &mut Builder, scores: Tensor, groups: Groups) -> Result<Tensor> {
    let (tokens, shape) =
        (scores.tokens, Shape { heads: groups.total, width: scores.shape.width / groups.total });
    let (grouped, best_two) = (Tensor::temporary(b, shape, tokens)?, Tensor::temporary(b, shape, tokens)?);
    regroup(b, grouped, scores)?;
    let rows = grouped.rows(b);
    let marks = Block { address: best_two.address, ..rows };
    b.top_k(marks, rows, 2);
    let by_group = b.column(grouped.most_rows())?.with_rows(rows.rows);
    b.reduce(ReduceFn::Sum, by_group, rows, marks);

    let by_token = Block::new(by_group.address, 4 * groups.total as u32, tokens.count, groups.total);
    let mut aligned = || b.floats(tokens.most, groups.total).map(|block| block.with_rows(tokens.count));
    let (ranks, kept) = (aligned()?, aligned()?);
    b.copy(ranks, by_token);
    b.top_k(kept, ranks, groups.kept);
    b.copy(by_token, kept);

    // score × kept + (1 − kept) × dropped, with a finite `dropped` so that zero times it is zero.
    let dropped = f32::MIN;
    b.mul(rows, rows, by_group.column());
    b.mul_add(by_group.turned(), by_group.turned(), -dropped, dropped);
    b.add(rows, rows, by_group.column());
    let result = Tensor::temporary(b, scores.shape, tokens)?;
    regroup(b, result, grouped)?;
    Ok(result)
}

/// A reshape that always copies.
fn regroup(b: &mut Builder, result: Tensor, x: Tensor) -> Result {
    if Tensor::is_dense(result.shape) && Tensor::is_dense(x.shape) {
        b.copy(result.heads(0, result.shape.heads), x.heads(0, x.shape.heads));
        return Ok(());
    }
    reshape(b, result, x)
}

/// The weight of each expert for each token, in a temporary; zero for those not chosen.
pub(super) fn weights(b: &mut Builder, chosen: Tensor, scores: Tensor, op: &Experts) -> Result<Block> {
    let weights = Tensor::temporary(b, scores.shape, scores.tokens)?.flat();
    b.mul(weights, scores.flat(), chosen.flat());
    if op.normalise {
        let sums = b.column(scores.tokens.most)?.with_rows(weights.rows);
        divide_by_sum(b, weights, sums);
    }
    b.mul(weights, weights, op.scale);
    Ok(weights)
}
