//! Functions of single elements, as fixed sequences of vector instructions.

use millstream_graph::{Binary, Unary};
use millstream_isa::op::{BinaryFn, SpecialFn};
use millstream_isa::operand::VectorSource;

use super::site::Site;
use super::tensor::Tensor;
use crate::build::{Block, Builder};
use crate::ir::Source;

/// tanh-GELU is `x × sigmoid(x × (LINEAR + CUBIC × x²))`, where `LINEAR` is 2√(2/π).
const GELU_LINEAR: f32 = 1.595_769;
const GELU_CUBIC: f32 = GELU_LINEAR * 0.044715;
/// GELU is `x × sigmoid(x × P(x²))` to within 1e-7, for the polynomial `P` with these terms, highest power first.
/// They are a minimax fit up to the square below, past which the sigmoid is 0 or 1.
const GELU_TERMS: [f32; 7] =
    [3.618_897e-9, -2.673_012_6e-7, 7.946_345e-6, -1.105_567_1e-4, -6.590_702e-5, 0.072_667_82, 1.595_768_9];
const GELU_GREATEST_SQUARE: f32 = 30.0;
/// Above this, softplus is `x` to within f32's precision.
const SOFTPLUS_LINEAR_ABOVE: f32 = 20.0;

/// The result's rows, the first input's, and each of the further `sources`.
fn operands<const COUNT: usize>(
    b: &mut Builder,
    site: &Site,
    sources: [Source; COUNT],
) -> (Block, Block, [VectorSource; COUNT]) {
    let dst = site.output(0).tensor().rows(b);
    let mut inputs = (0..).map(|place| {
        let x = site.input(place).tensor();
        Block { address: x.address, stride: x.head_stride(), ..dst }
    });
    let mut next = || inputs.next().unwrap_or(dst);
    let x = next();
    let sources = sources.map(|source| match source {
        Source::Full => next().into(),
        Source::Column => next().column(),
        Source::Row => next().shared_row(),
        Source::Scalar(value) => value.get().into(),
    });
    (dst, x, sources)
}

pub(super) fn mul_add(b: &mut Builder, site: &Site, by: Source, plus: Source) {
    let (dst, x, [by, plus]) = operands(b, site, [by, plus]);
    b.mul_add(dst, x, by, plus);
}

pub(super) fn binary(b: &mut Builder, site: &Site, function: Binary, by: Source) {
    let function = match function {
        Binary::Add => BinaryFn::Add,
        Binary::Mul => BinaryFn::Mul,
        Binary::Max => BinaryFn::Max,
        Binary::Min => BinaryFn::Min,
    };
    let (dst, x, [by]) = operands(b, site, [by]);
    b.binary(function, dst, x, by);
}

/// `result` may be `input`.
pub(super) fn unary(b: &mut Builder, function: Unary, result: Tensor, input: Tensor) {
    let dst = result.rows(b);
    let x = Block { address: input.address, ..dst };
    // Apart from its input, the result itself can hold what is worked out on the way.
    let spare = |b: &mut Builder| match dst == x {
        true => b.floats(input.most_rows(), input.shape.width).with_rows(dst.rows),
        false => dst,
    };
    match function {
        Unary::Sigmoid => b.special(SpecialFn::Sigmoid, dst, x),
        Unary::Relu => b.binary(BinaryFn::Max, dst, x, 0.0),
        Unary::ReluSquared => {
            b.binary(BinaryFn::Max, dst, x, 0.0);
            b.mul(dst, dst, dst);
        }
        Unary::Silu => {
            let gate = spare(b);
            b.special(SpecialFn::Sigmoid, gate, x);
            b.mul(dst, x, gate);
        }
        Unary::Gelu => {
            let square = b.floats(input.most_rows(), input.shape.width).with_rows(dst.rows);
            let gate = spare(b);
            b.mul(square, x, x);
            b.binary(BinaryFn::Min, square, square, GELU_GREATEST_SQUARE);
            b.mul_add(gate, square, GELU_TERMS[0], GELU_TERMS[1]);
            GELU_TERMS[2..].iter().for_each(|&term| b.mul_add(gate, gate, square, term));
            b.mul(gate, gate, x);
            b.special(SpecialFn::Sigmoid, gate, gate);
            b.mul(dst, x, gate);
        }
        Unary::GeluTanh => {
            let gate = spare(b);
            b.mul(gate, x, x);
            b.mul_add(gate, gate, GELU_CUBIC, GELU_LINEAR);
            b.mul(gate, gate, x);
            b.special(SpecialFn::Sigmoid, gate, gate);
            b.mul(dst, x, gate);
        }
        Unary::Softplus => {
            let soft = spare(b);
            b.binary(BinaryFn::Min, soft, x, SOFTPLUS_LINEAR_ABOVE);
            b.special(SpecialFn::Exp, soft, soft);
            b.add(soft, soft, 1.0);
            b.special(SpecialFn::Log, soft, soft);
            b.binary(BinaryFn::Max, dst, x, soft);
        }
    }
}

/// `x ← cap × tanh(x ÷ cap)`, which is `2 × cap × sigmoid(2x ÷ cap) − cap`.
pub(super) fn soft_cap(b: &mut Builder, x: Block, cap: Option<f32>) {
    if let Some(cap) = cap {
        b.mul(x, x, 2.0 / cap);
        b.special(SpecialFn::Sigmoid, x, x);
        b.mul_add(x, x, 2.0 * cap, -cap);
    }
}
