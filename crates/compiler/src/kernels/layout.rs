//! Operators that only rearrange elements.

use millstream_graph::Shape;

use super::tensor::Tensor;
use crate::build::{Block, Builder};

pub(super) fn reshape(b: &mut Builder, result: Tensor, x: Tensor) {
    if Tensor::is_dense(result.shape) && Tensor::is_dense(x.shape) {
        return b.copy(result.heads(0, result.shape.heads), x.heads(0, x.shape.heads));
    }
    if !Tensor::is_dense(result.shape) && !Tensor::is_dense(x.shape) {
        let flat = Tensor::temporary(b, Shape::flat(x.shape.elements()), x.tokens);
        reshape(b, flat, x);
        return reshape(b, result, flat);
    }
    // One side has padded heads. The other is seen as the same heads with no padding.
    let Shape { heads, width } = if Tensor::is_dense(x.shape) { result.shape } else { x.shape };
    let head_stride =
        |tensor: Tensor| if Tensor::is_dense(tensor.shape) { 4 * width as u32 } else { tensor.head_stride() };
    if x.tokens.single() {
        let [dst, src] =
            [result, x].map(|tensor| Block::new(tensor.address, head_stride(tensor), heads, width));
        b.copy(dst, src);
        return;
    }
    b.repeat(heads, |b, head| {
        let [dst, src] = [result, x].map(|tensor| Block {
            address: b.index(tensor.address, head, head_stride(tensor)),
            ..tensor.flat()
        });
        b.copy(dst.with_cols(width), src);
    })
}

/// The words of `whole` that a piece shaped as `piece` has, from its head or column `first`.
fn part_of(whole: Tensor, piece: Tensor, first: usize) -> Block {
    match whole.shape.heads {
        1 => whole.flat().along(first).with_cols(piece.shape.width),
        _ => whole.heads(first, piece.shape.heads),
    }
}

pub(super) fn slice(b: &mut Builder, piece: Tensor, whole: Tensor, first: usize) {
    b.copy(piece.heads(0, piece.shape.heads), part_of(whole, piece, first));
}

pub(super) fn place(b: &mut Builder, whole: Tensor, piece: Tensor, first: usize) {
    b.copy(part_of(whole, piece, first), piece.heads(0, piece.shape.heads));
}

pub(super) fn concat(b: &mut Builder, result: Tensor, first: Tensor, second: Tensor) {
    let (dst, first_rows, second_rows) = (result.rows(b), first.rows(b), second.rows(b));
    b.copy(dst.with_cols(first.shape.width), first_rows);
    b.copy(dst.along(first.shape.width).with_cols(second.shape.width), second_rows);
}
