//! Scalar f32 arithmetic, bit for bit.
//!
//! It is IEEE 754 with ties to even, except that a subnormal operand or result counts as a zero of its sign
//! and that there is one NaN. The flushing is done here because processors' own flush modes disagree.

use half::f16;

use crate::GROUP;
use crate::op::{BinaryFn, ReduceFn};

/// The only NaN that arithmetic produces.
pub const NAN_BITS: u32 = 0x7fc0_0000;
/// The sign bit of an f32.
pub const SIGN_MASK: u32 = 0x8000_0000;
/// The exponent field of an f32.
pub const EXPONENT_MASK: u32 = 0x7f80_0000;
/// The greatest magnitude that `quantize` produces.
pub const INT16_LIMIT: f32 = 32767.0;

const HALF_NAN_BITS: u16 = 0x7e00;

/// Replaces a subnormal by a zero of its sign, and any NaN by the canonical one.
#[inline]
pub fn clean(x: f32) -> f32 {
    if x.is_nan() {
        f32::from_bits(NAN_BITS)
    } else if x.to_bits() & EXPONENT_MASK == 0 {
        f32::from_bits(x.to_bits() & SIGN_MASK)
    } else {
        x
    }
}

/// `a + b`
#[inline]
pub fn add(a: f32, b: f32) -> f32 {
    clean(clean(a) + clean(b))
}

/// `a × b`
#[inline]
pub fn mul(a: f32, b: f32) -> f32 {
    clean(clean(a) * clean(b))
}

/// An integer that orders as `max` does: −0 below +0, and NaN above everything.
#[inline]
pub fn rank(x: f32) -> i32 {
    let bits = clean(x).to_bits() as i32;
    bits ^ (bits >> 31 & i32::MAX)
}

/// The greater operand, or NaN.
#[inline]
pub fn max(a: f32, b: f32) -> f32 {
    clean(if rank(a) >= rank(b) { a } else { b })
}

impl BinaryFn {
    /// The function's value.
    #[inline]
    pub fn apply(self, a: f32, b: f32) -> f32 {
        match self {
            Self::Add => add(a, b),
            Self::Sub => add(a, -b),
            Self::Mul => mul(a, b),
            Self::Min => clean(-max(-a, -b)),
            Self::Max => max(a, b),
        }
    }
}

impl ReduceFn {
    /// The reduction of one row.
    pub fn apply(self, row: impl Iterator<Item = f32>) -> f32 {
        match self {
            Self::Sum => {
                let mut partial = [0.0; GROUP];
                for (column, x) in row.enumerate() {
                    partial[column % GROUP] = add(partial[column % GROUP], x);
                }
                for half in [16, 8, 4, 2, 1] {
                    for lane in 0..half {
                        partial[lane] = add(partial[lane], partial[lane + half]);
                    }
                }
                partial[0]
            }
            Self::Max => row.fold(f32::NEG_INFINITY, max),
            Self::Peak => row.map(f32::abs).fold(0.0, max),
            Self::Step => step(Self::Peak.apply(row)),
        }
    }
}

/// The least normal power of two that divides `peak` to below 2¹⁵; infinity if `peak` is not finite.
#[inline]
pub fn step(peak: f32) -> f32 {
    let exponent = (peak.to_bits() & EXPONENT_MASK) >> 23;
    if exponent == 255 { f32::INFINITY } else { f32::from_bits(exponent.saturating_sub(14).max(1) << 23) }
}

/// The power of two in a step: its exponent field alone.
#[inline]
pub fn power(step: f32) -> f32 {
    f32::from_bits(step.to_bits() & EXPONENT_MASK)
}

/// One over the power of two in a step; zero where that would be subnormal.
#[inline]
fn inverse_power(step: f32) -> f32 {
    f32::from_bits((254u32 << 23).saturating_sub(step.to_bits() & EXPONENT_MASK))
}

/// `x` in units of the power of two in `step`.
#[inline]
pub fn quantize(x: f32, step: f32) -> i16 {
    // The cast takes NaN to zero.
    mul(x, inverse_power(step)).clamp(-INT16_LIMIT, INT16_LIMIT).round_ties_even() as i16
}

/// A matrix product's result from its exact sum. A transposed product has a row scale of 1.
#[inline]
pub fn scale_sum(sum: i64, row_scale: f32, step: f32) -> f32 {
    mul(mul(sum as f32, row_scale), power(step))
}

/// The bits of the nearest IEEE half.
#[inline]
pub fn narrow(x: f32) -> u16 {
    if x.is_nan() { HALF_NAN_BITS } else { f16::from_f32(x).to_bits() }
}

/// The value of an IEEE half.
#[inline]
pub fn widen(bits: u16) -> f32 {
    clean(f16::from_bits(bits).to_f32())
}
