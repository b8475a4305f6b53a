//! Chooses experts and weighs them, as dense rows with a column for each expert.

use millstream_graph::{Groups, Shape};
use millstream_isa::op::ReduceFn;

use super::layout::reshape;
use super::norm::divide_by_sum;
use super::tensor::Tensor;
use crate::build::{Block, Builder};

pub(super) fn choose(b: &mut Builder, result: Tensor, scores: Tensor, count: usize, groups: Option<Groups>) {
    let scores = match groups {
        Some(groups) => keep_best_groups(b, scores, groups),
        None => scores,
    };
    b.top_k(result.flat(), scores.flat(), count);
}

/// The scores, with those outside the best groups replaced.
fn keep_best_groups(b: &mut Builder, scores: Tensor, groups: Groups) -> Tensor {
    let (tokens, shape) =
        (scores.tokens, Shape { heads: groups.total, width: scores.shape.width / groups.total });
    let (grouped, best_two) = (Tensor::temporary(b, shape, tokens), Tensor::temporary(b, shape, tokens));
    reshape(b, grouped, scores);
    let rows = grouped.rows(b);
    let marks = Block { address: best_two.address, ..rows };
    b.top_k(marks, rows, 2);
    let by_group = b.column(grouped.most_rows()).with_rows(rows.rows);
    b.reduce(ReduceFn::Sum, by_group, rows, marks);

    let by_token = Block::new(by_group.address, 4 * groups.total as u32, tokens.count, groups.total);
    let mut aligned = || b.floats(tokens.most, groups.total).with_rows(tokens.count);
    let (ranks, kept) = (aligned(), aligned());
    b.copy(ranks, by_token);
    b.top_k(kept, ranks, groups.kept);
    b.copy(by_token, kept);

    // score × kept + (1 − kept) × dropped, with a finite `dropped` so that zero times it is zero.
    let dropped = f32::MIN;
    b.mul(rows, rows, by_group.column());
    b.mul_add(by_group.turned(), by_group.turned(), -dropped, dropped);
    b.add(rows, rows, by_group.column());
    let result = Tensor::temporary(b, scores.shape, tokens);
    reshape(b, result, grouped);
    result
}

/// The weight of each expert for each token; zero for those not chosen.
pub(super) fn weigh(
    b: &mut Builder,
    result: Tensor,
    marks: Tensor,
    scores: Tensor,
    normalise: bool,
    scale: f32,
) {
    let weights = result.flat();
    b.mul(weights, scores.flat(), marks.flat());
    if normalise {
        let sums = b.column(scores.tokens.most).with_rows(weights.rows);
        divide_by_sum(b, weights, sums);
    }
    b.mul(weights, weights, scale);
}
