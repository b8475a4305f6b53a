//! Operators that scale each head by something summed over it.

use millstream_isa::op::{ReduceFn, SpecialFn};

use super::tensor::Tensor;
use crate::build::{Block, Builder};

pub(super) fn rms_norm(b: &mut Builder, result: Tensor, x: Tensor, epsilon: f32) {
    let src = x.rows(b);
    let factors = b.column(x.most_rows()).with_rows(src.rows);
    b.reduce(ReduceFn::Sum, factors, src, src);
    inverse_roots(b, factors.turned(), x.shape.width, epsilon);
    b.mul(Block { address: result.address, ..src }, src, factors.column());
}

/// Turns sums of so many squares into the factors of an RMS norm.
pub(super) fn inverse_roots(b: &mut Builder, sums: Block, squares: usize, epsilon: f32) {
    b.mul_add(sums, sums, 1.0 / squares as f32, epsilon);
    b.special(SpecialFn::Rsqrt, sums, sums);
}

pub(super) fn layer_norm(b: &mut Builder, result: Tensor, x: Tensor, epsilon: f32) {
    let src = x.rows(b);
    let means = b.column(x.most_rows()).with_rows(src.rows);
    b.reduce(ReduceFn::Sum, means, src, 1.0 / x.shape.width as f32);
    b.sub(Block { address: result.address, ..src }, src, means.column());
    rms_norm(b, result, result, epsilon)
}

pub(super) fn softmax(b: &mut Builder, result: Tensor, x: Tensor) {
    let src = x.rows(b);
    let (dst, row_max) =
        (Block { address: result.address, ..src }, b.column(x.most_rows()).with_rows(src.rows));
    b.reduce(ReduceFn::Max, row_max, src, 1.0);
    b.sub(dst, src, row_max.column());
    b.special(SpecialFn::Exp, dst, dst);
    divide_by_sum(b, dst, row_max);
}

/// Divides each row by its sum, with the help of a spare column. A row of zeros stays so.
pub(super) fn divide_by_sum(b: &mut Builder, x: Block, sums: Block) {
    b.reduce(ReduceFn::Sum, sums, x, 1.0);
    b.add(sums.turned(), sums.turned(), f32::MIN_POSITIVE);
    b.special(SpecialFn::Recip, sums.turned(), sums.turned());
    b.mul(x, x, sums.column());
}
