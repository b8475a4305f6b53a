//! Rough times of operations on one core of the host, in its cycles. They decide only how work is shared.

use millstream_isa::Op;
use millstream_isa::op::SpecialFn;

use crate::matrix;
use crate::part::Part;
use crate::simd::LANES;

/// With less to do than this, a thread costs more than it saves.
pub(super) const CYCLES_PER_THREAD: usize = 3000;
/// Long enough to hide the taking of a task, and short enough that the threads end together.
pub(super) const CYCLES_PER_TASK: usize = 6000;

const MANY_ROWS: usize = 16;
const CYCLES_PER_OPERATION: usize = 50;
const PRODUCTS_PER_CYCLE: usize = 32;
const DRAM_BYTES_PER_CYCLE: usize = 8;

#[inline]
pub(super) fn cycles(op: &Op) -> usize {
    let elements = op.elements() as usize;
    let per_vector = match op {
        Op::MatMul(product) => {
            let passes = if product.format.is_wide() { 2 } else { 1 };
            let streaming = matrix::weight_bytes(product) / DRAM_BYTES_PER_CYCLE;
            return CYCLES_PER_OPERATION + passes * elements / PRODUCTS_PER_CYCLE + streaming;
        }
        Op::Special(special) if matches!(special.function, SpecialFn::Exp | SpecialFn::Sigmoid) => 24,
        Op::Special(_) | Op::Convert(_) => 128,
        Op::Load(_) | Op::Store(_) | Op::Pack(_) => 8,
        _ => 4,
    };
    CYCLES_PER_OPERATION + per_vector * elements / LANES
}

/// Whether an operation is reason enough to look for work to do beside it. Products are so sooner, since they mostly
/// wait for DRAM, and come in runs. So are those of many rows, which tend to start a long chain.
#[inline]
pub(super) fn is_worth_cutting(op: &Op, cycles: usize) -> bool {
    match op {
        Op::MatMul(_) => cycles >= 1000,
        Op::Pack(_) => false,
        _ if Part::whole(op).rows.len() >= MANY_ROWS => cycles >= 800,
        _ => cycles >= 2000,
    }
}
