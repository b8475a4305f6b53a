//! The special functions that models take of whole rows, step for step as `millstream_isa::special` has them.

use millstream_isa::arith::{NAN_BITS, SIGN_MASK};
use millstream_isa::special::{FRACTION_BITS, GUARD_BITS, OFFSET_BITS, Table};

use crate::simd::Simd;

const FRACTION_MASK: u32 = (1 << FRACTION_BITS) - 1;

/// [`Table::evaluate`] of the low 23 bits, for a convex function: its quadratic term fills 32 unsigned bits.
#[inline(always)]
fn evaluate<S: Simd>(s: S, table: &Table, argument: S::V) -> S::V {
    let segment = s.shr(s.and(argument, s.splat(FRACTION_MASK)), OFFSET_BITS);
    let offset = s.and(argument, s.splat((1 << OFFSET_BITS) - 1));
    let bend = s.shr(s.mul(s.look_up(&table.quadratic, segment), offset), OFFSET_BITS);
    let slope = s.add(s.look_up(&table.linear, segment), bend);
    // The product has 39 bits, so it is taken in two parts.
    let low = s.shr_signed(s.mul(slope, s.and(offset, s.splat(0x1ff))), 9);
    let rise = s.shr_signed(s.add(s.mul(slope, s.shr(offset, 9)), low), OFFSET_BITS - 9);
    s.shr(s.add(s.look_up(&table.constant, segment), rise), GUARD_BITS)
}

/// `base + significand`, where `base` is an exponent field; zero if that is subnormal.
#[inline(always)]
fn join<S: Simd>(s: S, base: S::V, significand: S::V) -> S::V {
    let bits = s.add(base, significand);
    s.if_greater(bits, s.splat(FRACTION_MASK), bits, s.splat(0))
}

/// Any lane that is NaN gives something unspecified.
#[inline(always)]
fn exp_of_number<S: Simd>(s: S, exp2: &Table, x: S::V) -> S::V {
    let power = s.float_clamp(s.float_mul(x, s.splat_float(std::f32::consts::LOG2_E)), -127.0, 128.0);
    let fixed = s.round_to_int(s.float_mul(power, s.splat_float((1 << FRACTION_BITS) as f32)));
    join(
        s,
        s.add(s.and(fixed, s.splat(!FRACTION_MASK)), s.splat(126 << FRACTION_BITS)),
        evaluate(s, exp2, fixed),
    )
}

#[inline(always)]
pub(crate) fn exp<S: Simd>(s: S, exp2: &Table, x: S::V) -> S::V {
    s.if_nan(x, s.splat(NAN_BITS), exp_of_number(s, exp2, x))
}

#[inline(always)]
pub(crate) fn sigmoid<S: Simd>(s: S, exp2: &Table, recip: &Table, x: S::V) -> S::V {
    let denominator = s.float_add(s.splat_float(1.0), exp_of_number(s, exp2, s.xor(x, s.splat(SIGN_MASK))));
    let base = s.sub(s.splat(252 << FRACTION_BITS), s.and(denominator, s.splat(!FRACTION_MASK)));
    s.if_nan(x, s.splat(NAN_BITS), join(s, base, evaluate(s, recip, denominator)))
}
