//! Functions of single elements, as fixed sequences of vector instructions.

use millstream_graph::{Binary, Unary};
use millstream_isa::op::{BinaryFn, SpecialFn};
use millstream_isa::operand::VectorSource;

use super::tensor::Tensor;
use crate::build::{Block, Builder, Result};

/// tanh-GELU is `x × sigmoid(x × (LINEAR + CUBIC × x²))`, where `LINEAR` is 2√(2/π).
const GELU_LINEAR: f32 = 1.595_769;
const GELU_CUBIC: f32 = GELU_LINEAR * 0.044715;
/// Above this, softplus is `x` to within f32's precision.
const SOFTPLUS_LINEAR_ABOVE: f32 = 20.0;

pub(super) fn binary(b: &mut Builder, function: Binary, result: Tensor, x: Tensor, operand: VectorSource) {
    let function = match function {
        Binary::Add => BinaryFn::Add,
        Binary::Mul => BinaryFn::Mul,
        Binary::Max => BinaryFn::Max,
        Binary::Min => BinaryFn::Min,
    };
    let dst = result.rows(b);
    b.binary(function, dst, Block { address: x.address, ..dst }, operand);
}

/// `dst` may be `x`. They have at most `most` rows and columns.
pub(super) fn unary(b: &mut Builder, function: Unary, dst: Block, x: Block, most: (usize, usize)) -> Result {
    let spare =
        |b: &mut Builder| b.floats(most.0, most.1).map(|spare| spare.with_rows(dst.rows).with_cols(dst.cols));
    match function {
        Unary::Sigmoid => b.special(SpecialFn::Sigmoid, dst, x),
        Unary::Relu => b.binary(BinaryFn::Max, dst, x, 0.0),
        Unary::ReluSquared => {
            b.binary(BinaryFn::Max, dst, x, 0.0);
            b.mul(dst, dst, dst);
        }
        Unary::Silu => {
            let gate = spare(b)?;
            b.special(SpecialFn::Sigmoid, gate, x);
            b.mul(dst, x, gate);
        }
        Unary::GeluTanh => {
            let gate = spare(b)?;
            b.mul(gate, x, x);
            b.mul_add(gate, gate, GELU_CUBIC, GELU_LINEAR);
            b.mul(gate, gate, x);
            b.special(SpecialFn::Sigmoid, gate, gate);
            b.mul(dst, x, gate);
        }
        Unary::Softplus => {
            let soft = spare(b)?;
            b.binary(BinaryFn::Min, soft, x, SOFTPLUS_LINEAR_ABOVE);
            b.special(SpecialFn::Exp, soft, soft);
            b.add(soft, soft, 1.0);
            b.special(SpecialFn::Log, soft, soft);
            b.binary(BinaryFn::Max, dst, x, soft);
        }
    }
    Ok(())
}

/// `x ← cap × tanh(x ÷ cap)`, which is `2 × cap × sigmoid(2x ÷ cap) − cap`.
pub(super) fn soft_cap(b: &mut Builder, x: Block, cap: Option<f32>) {
    if let Some(cap) = cap {
        b.mul(x, x, 2.0 / cap);
        b.special(SpecialFn::Sigmoid, x, x);
        b.mul_add(x, x, 2.0 * cap, -cap);
    }
}
