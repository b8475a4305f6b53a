//! Flushing subnormals in software is most of the work of vector arithmetic, and one look at the operands can
//! usually show that it has nothing to do.

use millstream_isa::arith::{NAN_BITS, SIGN_MASK};
use millstream_isa::operand::{Rows, VectorSource};

use crate::memory::Memory;
use crate::part::Part;
use crate::simd::{LANES, Simd, VECTOR_BYTES};

/// The bits of 2⁻⁵¹. If no operand lies between zero and that, every product of two, and every sum of operands and
/// products, is a multiple of 2⁻¹²⁵: zero or normal.
const LEAST_SAFE: u32 = (127 - 51) << 23;

/// Whether some work can meet a subnormal. Kernels are compiled once for each answer.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Subnormals {
    Possible,
    Absent,
}

impl Subnormals {
    /// For sums and products of a part of `sources`.
    ///
    /// # Safety
    /// The part must be in the scratchpad, with no other thread writing it.
    #[inline(never)]
    pub(super) unsafe fn among<S: Simd>(s: S, memory: Memory, sources: &[VectorSource], part: &Part) -> Self {
        // SAFETY: the caller's promise.
        let greatest = s.enable(
            #[inline(always)]
            || unsafe { greatest_smallness(s, memory, sources, part) },
        );
        if greatest > smallness(LEAST_SAFE) { Self::Possible } else { Self::Absent }
    }

    /// [`Simd::flush`]
    #[inline(always)]
    pub(super) fn flush<S: Simd>(self, s: S, v: S::V) -> S::V {
        if self == Self::Possible { s.flush(v) } else { v }
    }

    /// [`Simd::clean`]
    #[inline(always)]
    pub(super) fn clean<S: Simd>(self, s: S, v: S::V) -> S::V {
        s.if_nan(v, s.splat(NAN_BITS), self.flush(s, v))
    }
}

/// Least for zero, and otherwise greatest for the smallest magnitude.
#[inline(always)]
fn smallness(bits: u32) -> i32 {
    SIGN_MASK.wrapping_sub(bits & !SIGN_MASK) as i32
}

#[inline(always)]
unsafe fn greatest_smallness<S: Simd>(s: S, memory: Memory, sources: &[VectorSource], part: &Part) -> i32 {
    let (mut lanes, mut word) = (s.splat(SIGN_MASK), i32::MIN);
    let distinct_rows = |at: Rows| part.rows.clone().take(if at.stride == 0 { 1 } else { usize::MAX });
    for source in sources {
        match *source {
            VectorSource::Constant(bits) => word = word.max(smallness(bits)),
            VectorSource::Column(at) => {
                for row in distinct_rows(at) {
                    // SAFETY: the caller's promise.
                    word = word.max(smallness(unsafe { memory.word(at.row(row)) }));
                }
            }
            VectorSource::Full(at) => {
                // Rows that follow each other are scanned as one.
                let (rows, words) = match at.stride as usize == 4 * part.cols.len() {
                    true => (1, part.rows.len() * part.cols.len()),
                    false => (usize::MAX, part.cols.len()),
                };
                let (vectors, rest) = (words / LANES, words % LANES);
                for row in distinct_rows(at).take(rows) {
                    let first = memory.scratchpad(at.row(row) + 4 * part.cols.start);
                    // SAFETY: the caller's promise.
                    unsafe {
                        for vector in 0..vectors {
                            lanes = s.max(lanes, smallnesses(s, s.load(first.add(vector * VECTOR_BYTES))));
                        }
                        if rest > 0 {
                            lanes = s.max(
                                lanes,
                                smallnesses(s, s.load_some(first.add(vectors * VECTOR_BYTES), rest)),
                            );
                        }
                    }
                }
            }
        }
    }
    lanes = s.max(lanes, s.move_down(lanes, 8));
    lanes = s.max(lanes, s.move_down(lanes, 4));
    lanes = s.max(lanes, s.move_down(lanes, 2));
    lanes = s.max(lanes, s.move_down(lanes, 1));
    word.max(s.first_lane(lanes) as i32)
}

/// The [`smallness`] of each lane.
#[inline(always)]
fn smallnesses<S: Simd>(s: S, v: S::V) -> S::V {
    s.sub(s.splat(SIGN_MASK), s.and(v, s.splat(!SIGN_MASK)))
}
