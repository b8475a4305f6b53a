//! Flushing subnormals and replacing NaNs is most of the work of vector arithmetic, and one look at the operands can
//! usually show that there will be none.

use millstream_isa::arith::SIGN_MASK;
use millstream_isa::operand::{Rows, VectorSource};

use crate::memory::Memory;
use crate::part::Part;
use crate::simd::{LANES, Simd, VECTOR_BYTES};

/// The bits of 2⁻⁵¹. If no operand lies between zero and that, every product of two, and every sum of operands and
/// products, is a multiple of 2⁻¹²⁵: zero or normal.
const LEAST_ORDINARY: u32 = (127 - 51) << 23;
/// The top bit of an exponent. So many magnitudes are ordinary, which are those below 2⁷⁷. A product of two may be infinite,
/// but only a sum of several products can be NaN.
const ORDINARY_SPAN: u32 = 1 << 30;

/// Whether some work can meet a subnormal or a NaN. Kernels are compiled once for each answer.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Extremes {
    Possible,
    Absent,
}

impl Extremes {
    /// For sums and products of a part of `sources`.
    ///
    /// # Safety
    /// The part must be in the scratchpad, with no other thread writing it.
    #[inline(never)]
    pub(super) unsafe fn among<S: Simd>(s: S, memory: Memory, sources: &[VectorSource], part: &Part) -> Self {
        // SAFETY: the caller's promise.
        let is_ordinary = s.enable(
            #[inline(always)]
            || unsafe {
                are_ordinary::<S, false>(s, memory, sources, part)
                    || are_ordinary::<S, true>(s, memory, sources, part)
            },
        );
        if is_ordinary { Self::Absent } else { Self::Possible }
    }

    /// [`Simd::flush`]
    #[inline(always)]
    pub(super) fn flush<S: Simd>(self, s: S, v: S::V) -> S::V {
        if self == Self::Possible { s.flush(v) } else { v }
    }

    /// [`Simd::clean`]
    #[inline(always)]
    pub(super) fn clean<S: Simd>(self, s: S, v: S::V) -> S::V {
        if self == Self::Possible { s.clean(v) } else { v }
    }
}

/// Has the bit of [`ORDINARY_SPAN`] if the number is ordinary or zero.
#[inline(always)]
fn mark(bits: u32) -> u32 {
    if bits & !SIGN_MASK == 0 { ORDINARY_SPAN } else { bits.wrapping_add(ORDINARY_SPAN - LEAST_ORDINARY) }
}

/// The [`mark`] of each lane. Zeros are rare, and it takes half the time if they may go unmarked.
#[inline(always)]
fn marks<S: Simd, const MARKS_ZEROS: bool>(s: S, v: S::V) -> S::V {
    let moved = s.add(v, s.splat(ORDINARY_SPAN - LEAST_ORDINARY));
    // Only a magnitude of zero borrows from the sign.
    if MARKS_ZEROS { s.or(moved, s.shr(s.sub(s.and(v, s.splat(!SIGN_MASK)), s.splat(1)), 1)) } else { moved }
}

#[inline(always)]
unsafe fn are_ordinary<S: Simd, const MARKS_ZEROS: bool>(
    s: S,
    memory: Memory,
    sources: &[VectorSource],
    part: &Part,
) -> bool {
    let (mut lanes, mut word) = (s.splat(ORDINARY_SPAN), ORDINARY_SPAN);
    for source in sources {
        let (at, first, words) = match *source {
            VectorSource::Constant(bits) => {
                word &= mark(bits);
                continue;
            }
            VectorSource::Column(at) => (at, 0, 1),
            VectorSource::Full(at) => (at, part.cols.start, part.cols.len()),
        };
        let (rows, words) = runs(at, part.rows.len(), words);
        for row in part.rows.start..part.rows.start + rows {
            let start = at.row(row) + 4 * first;
            // SAFETY: the caller's promise.
            unsafe {
                if words < LANES {
                    (0..words).for_each(|col| word &= mark(memory.word(start + 4 * col)));
                    continue;
                }
                // The last vector may overlap the one before it.
                let (start, last) = (memory.scratchpad(start), 4 * (words - LANES));
                for vector in 0..(words - 1) / LANES {
                    lanes =
                        s.and(lanes, marks::<S, MARKS_ZEROS>(s, s.load(start.add(vector * VECTOR_BYTES))));
                }
                lanes = s.and(lanes, marks::<S, MARKS_ZEROS>(s, s.load(start.add(last))));
            }
        }
    }
    lanes = s.and(lanes, s.move_down(lanes, 8));
    lanes = s.and(lanes, s.move_down(lanes, 4));
    lanes = s.and(lanes, s.move_down(lanes, 2));
    lanes = s.and(lanes, s.move_down(lanes, 1));
    word & s.first_lane(lanes) != 0
}

/// So many rows of so many words, as the fewest rows that hold the same words.
#[inline(always)]
fn runs(at: Rows, rows: usize, words: usize) -> (usize, usize) {
    match at.stride as usize {
        0 => (1, words),
        stride if stride == 4 * words => (1, rows * words),
        _ => (rows, words),
    }
}
