//! The special functions that models take of whole rows, step for step as `millstream_isa::special` has them.

use std::mem::MaybeUninit;
use std::ops::Range;
use std::sync::LazyLock;

use millstream_isa::arith::NAN_BITS;
use millstream_isa::op::{Special, SpecialFn};
use millstream_isa::special::{EXP2, FRACTION_BITS, GUARD_BITS, OFFSET_BITS, RECIP};

use super::extremes::Extremes;
use super::{Feed, Operands, VectorUnit};
use crate::simd::{Coefficients, LANES, SEGMENT_BYTES, SEGMENTS, Simd, VECTOR_BYTES};

const FRACTION_MASK: u32 = (1 << FRACTION_BITS) - 1;
/// These functions are long chains of dependent operations, of which a processor sees too few at a time. So each is cut
/// at its look-ups, and each cut is a pass over so many vectors.
const VECTORS_PER_PASS: usize = 16;

struct Tables {
    exp2: Coefficients,
    recip: Coefficients,
}

static TABLES: LazyLock<Tables> =
    LazyLock::new(|| Tables { exp2: Coefficients::new(&EXP2), recip: Coefficients::new(&RECIP) });

/// What a table's function is taken of: the low 23 of some bits.
#[derive(Clone, Copy)]
struct Argument<S: Simd> {
    bits: S::V,
    /// Where the coefficients of each lane's segment start.
    places: S::V,
}

impl<S: Simd> Argument<S> {
    #[inline(always)]
    fn new(s: S, bits: S::V) -> Self {
        let mask = s.splat(((SEGMENTS - 1) * SEGMENT_BYTES) as u32);
        Self { bits, places: s.and(s.shr(bits, OFFSET_BITS - SEGMENT_BYTES.ilog2()), mask) }
    }

    /// The function must be convex: its quadratic term fills 32 unsigned bits.
    #[inline(always)]
    fn evaluate(&self, s: S, table: &Coefficients) -> S::V {
        // SAFETY: `new` has masked the places.
        let [constant, linear, quadratic] = unsafe { s.look_up(table, &self.places) };
        let offset = s.and(self.bits, s.splat((1 << OFFSET_BITS) - 1));
        let slope = s.add(linear, s.shr(s.mul(quadratic, offset), OFFSET_BITS));
        // The product has 39 bits, so it is taken in two parts.
        let (low, high) = (s.mul(slope, s.and(offset, s.splat(0x1ff))), s.mul(slope, s.shr(offset, 9)));
        let rise = s.shr_signed(s.add(high, s.shr_signed(low, 9)), OFFSET_BITS - 9);
        s.shr(s.add(constant, rise), GUARD_BITS)
    }

    /// `x × log₂e` in fixed point. A NaN gives something unspecified. A subnormal needs no flushing, since it rounds to zero.
    #[inline(always)]
    fn for_exp(s: S, x: S::V, sign: f32) -> Self {
        // Scaling by a power of two is exact, so it can share the rounding of the product.
        const ONE: f32 = (1 << FRACTION_BITS) as f32;
        let power = s.float_mul(x, s.splat_float(sign * std::f32::consts::LOG2_E * ONE));
        Self::new(s, s.round_to_int(s.float_clamp(power, -127.0 * ONE, 128.0 * ONE)))
    }

    /// The bits of two to this power, if they are those of a normal number. Otherwise they are less, as an integer.
    #[inline(always)]
    fn exp2(&self, s: S, tables: &Tables) -> S::V {
        let base = s.add(s.and(self.bits, s.splat(!FRACTION_MASK)), s.splat(126 << FRACTION_BITS));
        s.add(base, self.evaluate(s, &tables.exp2))
    }

    /// Likewise for the reciprocal of a positive number.
    #[inline(always)]
    fn recip(&self, s: S, tables: &Tables) -> S::V {
        let base = s.sub(s.splat(252 << FRACTION_BITS), s.and(self.bits, s.splat(!FRACTION_MASK)));
        s.add(base, self.evaluate(s, &tables.recip))
    }
}

#[inline(always)]
fn zero_unless_normal<S: Simd>(s: S, bits: S::V) -> S::V {
    s.if_greater(bits, s.splat(FRACTION_MASK), bits, s.splat(0))
}

impl<S: Simd> VectorUnit<'_, S> {
    pub(crate) unsafe fn special(self, op: &Special) {
        // SAFETY: the caller's promise.
        unsafe {
            match op.function {
                SpecialFn::Exp => self.joining_rows(op.dst, &[op.src]).tabulated::<false>(op),
                SpecialFn::Sigmoid => self.joining_rows(op.dst, &[op.src]).tabulated::<true>(op),
                // Models take these of a few numbers for each token.
                SpecialFn::Log | SpecialFn::Recip | SpecialFn::Rsqrt => self.lane_by_lane(op),
            }
        }
    }

    unsafe fn tabulated<const IS_SIGMOID: bool>(self, op: &Special) {
        let (s, memory, tables, dst) = (self.simd, self.memory, &*TABLES, op.dst);
        let (first, cols) = (self.part.cols.start, self.part.cols.len());
        // SAFETY: the caller's promise.
        unsafe {
            self.each_row(
                [op.src],
                Operands::AsTheyAre,
                #[inline(always)]
                move |row, [feed], _| {
                    let to = memory.scratchpad(dst.row(row) + 4 * first);
                    let vectors = cols.div_ceil(LANES);
                    for first in (0..vectors).step_by(VECTORS_PER_PASS) {
                        let run = first..vectors.min(first + VECTORS_PER_PASS);
                        apply::<S, IS_SIGMOID>(s, tables, feed, to, run, cols);
                    }
                },
            );
        }
    }

    unsafe fn lane_by_lane(self, op: &Special) {
        let (s, function) = (self.simd, op.function);
        // SAFETY: the caller's promise.
        unsafe {
            self.each_vector(op.dst, [op.src], Operands::AsTheyAre, move |[x], _, to, col, lanes| {
                let mut values = [0.0; LANES];
                s.store(values.as_mut_ptr().cast(), x);
                for (col, &value) in (col..).zip(&values[..lanes]) {
                    to.cast::<f32>().add(col).write_unaligned(function.apply(value));
                }
            });
        }
    }
}

/// Writes the function of up to [`VECTORS_PER_PASS`] vectors of a row of so many `cols`.
#[inline(always)]
unsafe fn apply<S: Simd, const IS_SIGMOID: bool>(
    s: S,
    tables: &Tables,
    feed: Feed,
    to: *mut u8,
    vectors: Range<usize>,
    cols: usize,
) {
    let mut room = [const { MaybeUninit::uninit() }; VECTORS_PER_PASS];
    let arguments = &mut room[..vectors.len()];
    // SAFETY: the caller's promise, and the first pass writes every argument.
    unsafe {
        for (vector, argument) in (vectors.start..).zip(&mut *arguments) {
            let x = feed.at(s, vector, cols - vector * LANES, Extremes::Absent);
            argument.write(Argument::for_exp(s, x, if IS_SIGMOID { -1.0 } else { 1.0 }));
        }
        if IS_SIGMOID {
            for argument in &mut *arguments {
                let power = zero_unless_normal(s, argument.assume_init_ref().exp2(s, tables));
                argument.write(Argument::new(s, s.float_add(s.splat_float(1.0), power)));
            }
        }
        for (vector, argument) in (vectors.start..).zip(arguments) {
            let (argument, lanes) = (argument.assume_init_ref(), cols - vector * LANES);
            let bits = if IS_SIGMOID { argument.recip(s, tables) } else { argument.exp2(s, tables) };
            let x = feed.at(s, vector, lanes, Extremes::Absent);
            let value = s.if_nan(x, s.splat(NAN_BITS), zero_unless_normal(s, bits));
            s.store_some(to.add(vector * VECTOR_BYTES), value, lanes);
        }
    }
}
