//! Sends each operation to its kernel.

use millstream_isa::Op;
use millstream_isa::op::MatMul;

use crate::matrix::Piece;
use crate::memory::Memory;
use crate::part::Part;
use crate::prefetch::Streams;
use crate::simd::Simd;
use crate::vector::VectorUnit;
use crate::{matrix, transfer};

/// One kind of kernels.
///
/// Each method requires an operation that has passed its checks against `memory`, and a part of it that is not empty.
/// Meanwhile no other thread may write what the part reads, or touch what it writes.
pub(crate) trait Backend: Send + Sync {
    /// Takes any operation that [`has_kernel`]. Only those that work element by element can be cut into columns.
    unsafe fn execute(&self, op: &Op, part: Part, memory: Memory);

    /// `ahead` is where the weights lie that this thread is likely to want next.
    unsafe fn multiply(&self, op: &MatMul, piece: &Piece, memory: Memory, ahead: Streams);
}

/// The others are the sequencer's, or so rare and small that their definition will do.
#[inline]
pub(crate) fn has_kernel(op: &Op) -> bool {
    op.unit().is_some() && !matches!(op, Op::TopK(_) | Op::Find(_))
}

/// The instruction sets that stand in for two units. Those that differ only in their products share the rest.
pub(crate) struct Units<M, V> {
    pub(crate) matrix: M,
    pub(crate) vector: V,
}

impl<M: Simd, V: Simd> Backend for Units<M, V> {
    unsafe fn execute(&self, op: &Op, part: Part, memory: Memory) {
        let vector = |part| VectorUnit { simd: self.vector, memory, part };
        // SAFETY: the caller's promise.
        unsafe {
            match op {
                Op::MatMul(op) => {
                    // What lies after these weights may never have been written, and is then slow to ask for.
                    let piece = Piece::of(part);
                    self.multiply(op, &piece, memory, piece.weights(op, memory));
                }
                Op::Binary(op) => vector(part).binary(op),
                Op::MulAdd(op) => vector(part).mul_add(op),
                Op::Special(op) => vector(part).special(op),
                Op::Reduce(op) => vector(part).reduce(op),
                Op::Quantize(op) => vector(part).quantize(op),
                Op::Convert(op) => vector(part).convert(op),
                Op::Load(op) => transfer::load(op, part, memory),
                Op::Store(op) => transfer::store(op, part, memory),
                Op::Pack(op) => transfer::pack(op, part, memory),
                Op::Move(op) => transfer::copy(op, part, memory),
                Op::Mask(op) => transfer::mask(op, part, memory),
                Op::Sync(_)
                | Op::Scalar(_)
                | Op::Bound(_)
                | Op::Loop(_)
                | Op::Read(_)
                | Op::TopK(_)
                | Op::Find(_) => {
                    unreachable!("it has no kernel")
                }
            }
        }
    }

    unsafe fn multiply(&self, op: &MatMul, piece: &Piece, memory: Memory, ahead: Streams) {
        // SAFETY: the caller's promise.
        unsafe { matrix::multiply(self.matrix, op, piece, memory, ahead) }
    }
}
