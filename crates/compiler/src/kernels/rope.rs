//! Rotary position embedding: `x × cos + (x with its halves swapped) × ±sin`.

use millstream_graph::Shape;

use super::tensor::Tensor;
use crate::build::{Block, Builder};

pub(super) fn rope(b: &mut Builder, result: Tensor, x: Tensor, angles: Tensor) {
    let half = angles.shape.width / 2;
    let tokens = x.tokens;
    let (cosines, sines) = (angles.heads(0, 1), angles.heads(1, 1));

    let swapped = Tensor::temporary(b, Shape { width: 2 * half, ..x.shape }, tokens);
    let (src, swapped_rows) = (x.rows(b), swapped.rows(b));
    b.copy(swapped_rows.with_cols(half), src.along(half));
    b.copy(swapped_rows.along(half).with_cols(half), src);
    let dst = Block { address: result.address, ..src };
    if dst != src {
        b.copy(dst, src);
    }
    if tokens.single() {
        b.mul(swapped_rows, swapped_rows, sines.shared_row());
        b.mul_add(dst.with_cols(2 * half), dst, cosines.shared_row(), swapped_rows);
        return;
    }
    b.repeat(x.shape.heads, |b, head| {
        let (dst, swapped) = (result.head(b, head).with_cols(2 * half), swapped.head(b, head));
        b.mul(swapped, swapped, sines);
        b.mul_add(dst, dst, cosines, swapped);
    })
}
