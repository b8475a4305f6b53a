//! Operators that only rearrange elements.

use millstream_graph::Shape;

use super::tensor::Tensor;
use crate::build::{Block, Builder, Result};

/// Whether two shapes of equal size put every element at the same address.
pub(super) fn same_bytes(a: Shape, b: Shape) -> bool {
    a == b || Tensor::is_dense(a) && Tensor::is_dense(b)
}

pub(super) fn reshape(b: &mut Builder, result: Tensor, x: Tensor) -> Result {
    if !Tensor::is_dense(result.shape) && !Tensor::is_dense(x.shape) {
        let flat = Tensor::temporary(b, Shape::flat(x.shape.elements()), x.tokens)?;
        reshape(b, flat, x)?;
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
        return Ok(());
    }
    b.repeat(heads, |b, head| {
        let [dst, src] = [result, x].map(|tensor| Block {
            address: b.index(tensor.address, head, head_stride(tensor)),
            ..tensor.flat()
        });
        b.copy(dst.with_cols(width), src);
        Ok(())
    })
}

pub(super) fn slice(b: &mut Builder, result: Tensor, x: Tensor, first: usize) {
    b.copy(
        result.heads(0, result.shape.heads),
        x.heads(first / x.shape.width, 1).along(first % x.shape.width),
    );
}

pub(super) fn concat(b: &mut Builder, result: Tensor, first: Tensor, second: Tensor) {
    let (dst, first_rows, second_rows) = (result.rows(b), first.rows(b), second.rows(b));
    b.copy(dst.with_cols(first.shape.width), first_rows);
    b.copy(dst.along(first.shape.width).with_cols(second.shape.width), second_rows);
}
