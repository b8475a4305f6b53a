//! Flushing subnormals in software is most of the work of vector arithmetic, and one look at the operands can
//! usually show that it has nothing to do.

use std::ops::Range;

use millstream_isa::arith::{NAN_BITS, SIGN_MASK};
use millstream_isa::operand::VectorSource;

use crate::shared::Shared;
use crate::simd::{LANES, Simd, VECTOR_BYTES};

/// The bits of 2⁻⁵¹. If no operand lies between zero and that, every product of two, and every sum of operands and
/// products, is a multiple of 2⁻¹²⁵: zero or normal.
const LEAST_SAFE: u32 = (127 - 51) << 23;

/// Whether some work can meet a subnormal. Kernels are compiled once for each answer.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Subnormals {
    Possible,
    Absent,
}

impl Subnormals {
    /// For sums and products of some rows of `sources`.
    ///
    /// # Safety
    /// The rows must be in the scratchpad.
    #[inline(always)]
    pub(crate) unsafe fn among<S: Simd>(
        s: S,
        scratchpad: Shared,
        sources: &[VectorSource],
        rows: Range<usize>,
        cols: usize,
    ) -> Self {
        // As a signed number, this is least for zero, and otherwise greatest for the smallest magnitude.
        let smallness = |bits: u32| SIGN_MASK.wrapping_sub(bits & !SIGN_MASK);
        let (mut lanes, mut word) = (s.splat(SIGN_MASK), i32::MIN);
        for source in sources {
            match *source {
                VectorSource::Constant(bits) => word = word.max(smallness(bits) as i32),
                VectorSource::Column(at) => {
                    for row in rows.clone() {
                        // SAFETY: the caller's promise.
                        word = word.max(smallness(unsafe { scratchpad.word(at.row(row)) }) as i32);
                    }
                }
                VectorSource::Full(at) => {
                    for row in rows.clone().take(if at.stride == 0 { 1 } else { usize::MAX }) {
                        for vector in 0..cols.div_ceil(LANES) {
                            // SAFETY: a row's last vector is inside the scratchpad. Its padding can only raise a false alarm.
                            let v = unsafe { s.load(scratchpad.at(at.row(row) + vector * VECTOR_BYTES)) };
                            lanes = s.max(lanes, s.sub(s.splat(SIGN_MASK), s.and(v, s.splat(!SIGN_MASK))));
                        }
                    }
                }
            }
        }
        lanes = s.max(lanes, s.move_down(lanes, 8));
        lanes = s.max(lanes, s.move_down(lanes, 4));
        lanes = s.max(lanes, s.move_down(lanes, 2));
        lanes = s.max(lanes, s.move_down(lanes, 1));
        if word.max(s.first_lane(lanes) as i32) > smallness(LEAST_SAFE) as i32 {
            Self::Possible
        } else {
            Self::Absent
        }
    }

    /// [`Simd::flush`]
    #[inline(always)]
    pub(crate) fn flush<S: Simd>(self, s: S, v: S::V) -> S::V {
        if self == Self::Possible { s.flush(v) } else { v }
    }

    /// [`Simd::clean`]
    #[inline(always)]
    pub(crate) fn clean<S: Simd>(self, s: S, v: S::V) -> S::V {
        s.if_nan(v, s.splat(NAN_BITS), self.flush(s, v))
    }
}
