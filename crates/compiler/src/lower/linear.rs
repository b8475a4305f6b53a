//! Matrix products with the model's weights.

use millstream_isa::op::Orientation;

use super::tensor::Tensor;
use crate::build::{Builder, Matrix, Quantized, Result};

/// Each head of `x` times the matrix of the same number.
pub(super) fn linear(b: &mut Builder, result: Tensor, x: Quantized, weights: Matrix) -> Result {
    let heads = result.shape.heads;
    b.repeat(heads, |b, head| {
        let x = Quantized { codes: b.down(x.codes, head), steps: b.down(x.steps, head) }.every(heads);
        let (dst, matrix) = (result.head(b, head), b.nth(weights, head));
        b.matmul(dst, x, matrix, Orientation::Plain);
        Ok(())
    })
}
