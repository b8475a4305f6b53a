//! The special functions that models take of whole rows, step for step as `millstream_isa::special` has them.

use std::sync::LazyLock;

use millstream_isa::arith::{NAN_BITS, SIGN_MASK};
use millstream_isa::op::{Special, SpecialFn};
use millstream_isa::special::{EXP2, FRACTION_BITS, GUARD_BITS, OFFSET_BITS, RECIP};

use super::subnormals::Subnormals;
use super::{Feed, Operands, VectorUnit};
use crate::simd::{Coefficients, LANES, Simd, VECTOR_BYTES};

const FRACTION_MASK: u32 = (1 << FRACTION_BITS) - 1;

struct Tables {
    exp2: Coefficients,
    recip: Coefficients,
}

static TABLES: LazyLock<Tables> =
    LazyLock::new(|| Tables { exp2: Coefficients::new(&EXP2), recip: Coefficients::new(&RECIP) });

/// Evaluates an expression for each of `N` vectors. These functions are long chains of dependent operations, of which a
/// processor sees too few at a time unless each step is taken for several vectors before the next.
macro_rules! each {
    ($s:ident, |$($name:ident),+| $value:expr) => {{
        let mut results = [$s.splat(0); N];
        for (at, result) in results.iter_mut().enumerate() {
            $(let $name = $name[at];)+
            *result = $value;
        }
        results
    }};
}

/// A table's function of the low 23 bits. It must be convex: its quadratic term fills 32 unsigned bits.
#[inline(always)]
fn evaluate<S: Simd, const N: usize>(s: S, table: &Coefficients, argument: [S::V; N]) -> [S::V; N] {
    let mut found = [[s.splat(0); 3]; N];
    for (found, argument) in found.iter_mut().zip(argument) {
        *found = s.look_up(table, s.shr(argument, OFFSET_BITS));
    }
    let offset = each!(s, |argument| s.and(argument, s.splat((1 << OFFSET_BITS) - 1)));
    let bend = each!(s, |found, offset| s.mul(found[2], offset));
    let slope = each!(s, |found, bend| s.add(found[1], s.shr(bend, OFFSET_BITS)));
    // The product has 39 bits, so it is taken in two parts.
    let low = each!(s, |slope, offset| s.mul(slope, s.and(offset, s.splat(0x1ff))));
    let high = each!(s, |slope, offset| s.mul(slope, s.shr(offset, 9)));
    let rise = each!(s, |low, high| s.shr_signed(s.add(high, s.shr_signed(low, 9)), OFFSET_BITS - 9));
    each!(s, |found, rise| s.shr(s.add(found[0], rise), GUARD_BITS))
}

/// `base + significand`, where `base` is an exponent field; zero if that is subnormal.
#[inline(always)]
fn join<S: Simd, const N: usize>(s: S, base: [S::V; N], significand: [S::V; N]) -> [S::V; N] {
    let bits = each!(s, |base, significand| s.add(base, significand));
    each!(s, |bits| s.if_greater(bits, s.splat(FRACTION_MASK), bits, s.splat(0)))
}

/// Any lane that is NaN gives something unspecified. A subnormal one needs no flushing, since it rounds to zero.
#[inline(always)]
fn exp<S: Simd, const N: usize>(s: S, exp2: &Coefficients, x: [S::V; N]) -> [S::V; N] {
    // Scaling by a power of two is exact, so it can share the rounding of the product.
    const ONE: f32 = (1 << FRACTION_BITS) as f32;
    let power = each!(s, |x| s.float_mul(x, s.splat_float(std::f32::consts::LOG2_E * ONE)));
    let power = each!(s, |power| s.float_clamp(power, -127.0 * ONE, 128.0 * ONE));
    let fixed = each!(s, |power| s.round_to_int(power));
    let significand = evaluate(s, exp2, fixed);
    join(
        s,
        each!(s, |fixed| s.add(s.and(fixed, s.splat(!FRACTION_MASK)), s.splat(126 << FRACTION_BITS))),
        significand,
    )
}

#[inline(always)]
fn sigmoid<S: Simd, const N: usize>(s: S, Tables { exp2, recip }: &Tables, x: [S::V; N]) -> [S::V; N] {
    let power = exp(s, exp2, each!(s, |x| s.xor(x, s.splat(SIGN_MASK))));
    let denominator = each!(s, |power| s.float_add(s.splat_float(1.0), power));
    let significand = evaluate(s, recip, denominator);
    let base = each!(s, |denominator| s
        .sub(s.splat(252 << FRACTION_BITS), s.and(denominator, s.splat(!FRACTION_MASK))));
    join(s, base, significand)
}

impl<S: Simd> VectorUnit<'_, S> {
    pub(crate) unsafe fn special(self, op: &Special) {
        // SAFETY: the caller's promise.
        unsafe {
            match op.function {
                SpecialFn::Exp => self.tabulated::<false>(op),
                SpecialFn::Sigmoid => self.tabulated::<true>(op),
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
                    let interleaved = cols / (S::INTERLEAVE * LANES) * S::INTERLEAVE;
                    for vector in (0..interleaved).step_by(S::INTERLEAVE) {
                        match S::INTERLEAVE {
                            4 => apply::<S, IS_SIGMOID, 4>(s, tables, feed, to, vector, LANES),
                            _ => apply::<S, IS_SIGMOID, 2>(s, tables, feed, to, vector, LANES),
                        }
                    }
                    for vector in interleaved..cols.div_ceil(LANES) {
                        apply::<S, IS_SIGMOID, 1>(s, tables, feed, to, vector, cols - vector * LANES);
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

/// Writes the function of `N` vectors of a row, from the `first` on. Each has so many `lanes`.
#[inline(always)]
unsafe fn apply<S: Simd, const IS_SIGMOID: bool, const N: usize>(
    s: S,
    tables: &Tables,
    feed: Feed,
    to: *mut u8,
    first: usize,
    lanes: usize,
) {
    let mut x = [s.splat(0); N];
    for (vector, x) in (first..).zip(&mut x) {
        // SAFETY: the caller's promise.
        *x = unsafe { feed.at(s, vector, lanes, Subnormals::Absent) };
    }
    let values = if IS_SIGMOID { sigmoid(s, tables, x) } else { exp(s, &tables.exp2, x) };
    for (vector, value) in (first..).zip(each!(s, |x, values| s.if_nan(x, s.splat(NAN_BITS), values))) {
        // SAFETY: the caller's promise.
        unsafe { s.store_some(to.add(vector * VECTOR_BYTES), value, lanes) };
    }
}
