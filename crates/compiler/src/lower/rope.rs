//! Rotary position embedding: `x × cos + (x with its halves swapped) × ±sin`.

use millstream_graph::{Rope, Shape};

use super::Target;
use super::tensor::{Positions, Tensor};
use crate::build::{Block, Builder, Result};
use crate::contents::Constant;

pub(super) fn rope(
    b: &mut Builder,
    target: &mut Target,
    result: Tensor,
    x: Tensor,
    rope: &Rope,
    positions: Positions,
) -> Result {
    let (half, tokens) = (rope.frequencies.len(), x.tokens);
    let table = target.dram.constant(Constant::Rope(rope.clone(), target.context), target.model);
    let angles = Tensor::temporary(b, Shape { heads: 2, width: 2 * half }, tokens)?;
    let both = angles.heads(0, 2);
    let first_row = b.index(table, positions.first, both.stride);
    b.load(both, first_row, both.stride);
    let (cosines, sines) = (angles.heads(0, 1), angles.heads(1, 1));

    let swapped = Tensor::temporary(b, Shape { width: 2 * half, ..x.shape }, tokens)?;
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
        return Ok(());
    }
    b.repeat(x.shape.heads, |b, head| {
        let (dst, swapped) = (result.head(b, head).with_cols(2 * half), swapped.head(b, head));
        b.mul(swapped, swapped, sines);
        b.mul_add(dst, dst, cosines, swapped);
        Ok(())
    })
}
