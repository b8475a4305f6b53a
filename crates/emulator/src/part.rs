//! The share of an operation that a kernel does at once.

use std::ops::Range;

use millstream_isa::Op;

/// Some rows and columns of an operation. The columns of a product are its outputs.
#[derive(Clone, Debug)]
pub(crate) struct Part {
    pub(crate) rows: Range<usize>,
    pub(crate) cols: Range<usize>,
}

impl Part {
    /// All of an operation that has passed its checks.
    #[inline]
    pub(crate) fn whole(op: &Op) -> Self {
        let (rows, cols) = match op {
            Op::Sync(_) | Op::Scalar(_) | Op::Bound(_) | Op::Loop(_) | Op::Read(_) => {
                return Self { rows: 0..0, cols: 0..0 };
            }
            Op::Find(op) => return Self { rows: 0..op.rows.index(), cols: 0..1 },
            Op::MatMul(op) => (op.rows, op.outputs),
            Op::Load(op) => (op.rows, op.cols),
            Op::Binary(op) => (op.rows, op.cols),
            Op::MulAdd(op) => (op.rows, op.cols),
            Op::Special(op) => (op.rows, op.cols),
            Op::Reduce(op) => (op.rows, op.cols),
            Op::Quantize(op) => (op.rows, op.cols),
            Op::Convert(op) => (op.rows, op.cols),
            Op::Move(op) => (op.rows, op.cols),
            Op::Mask(op) => (op.rows, op.cols),
            Op::TopK(op) => (op.rows, op.cols),
            Op::Store(op) => (op.rows, op.cols),
            Op::Pack(op) => (op.rows, op.cols),
        };
        Self { rows: 0..rows.index(), cols: 0..cols.index() }
    }
}

/// One of the `shares` nearly equal runs that make up `0..total`.
#[inline]
pub(crate) fn share(total: usize, shares: usize, number: usize) -> Range<usize> {
    number * total / shares..(number + 1) * total / shares
}
