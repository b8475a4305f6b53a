//! The special functions: one table-driven quadratic in integers, which is all that a hardware lane needs.

use std::f64::consts::LN_2;
use std::sync::LazyLock;

use crate::arith::{NAN_BITS, SIGN_MASK, add, clean, mul};
use crate::op::SpecialFn;

/// Segments in each table.
pub(crate) const SEGMENTS: usize = 64;
/// Bits in an f32's fraction, and so in a table's argument.
pub const FRACTION_BITS: u32 = 23;
/// The low bits of the argument, which place it within a segment.
pub const OFFSET_BITS: u32 = FRACTION_BITS - SEGMENTS.ilog2();
/// Fractional bits that a table carries beyond its result's.
pub const GUARD_BITS: u32 = 3;

const ONE: i32 = 1 << FRACTION_BITS;
const FRACTION_MASK: i32 = ONE - 1;

/// A function on [0, 1), as a parabola through the ends and the middle of each segment.
#[derive(Debug)]
pub struct Table {
    /// The value at each segment's start, with half of the result's last bit added for rounding.
    pub constant: [i32; SEGMENTS],
    /// The linear coefficients.
    pub linear: [i32; SEGMENTS],
    /// The quadratic coefficients.
    pub quadratic: [i32; SEGMENTS],
}

impl Table {
    fn of(function: impl Fn(f64) -> f64) -> Self {
        let at = |segment: usize, offset: f64| function((segment as f64 + offset) / SEGMENTS as f64);
        let coefficient = |[start, middle, end]: [f64; 3]| -> [i32; SEGMENTS] {
            std::array::from_fn(|segment| {
                let value = start * at(segment, 0.0) + middle * at(segment, 0.5) + end * at(segment, 1.0);
                libm::round(value * f64::from(ONE << GUARD_BITS)) as i32
            })
        };
        Self {
            constant: coefficient([1.0, 0.0, 0.0]).map(|value| value + (1 << (GUARD_BITS - 1))),
            linear: coefficient([-3.0, 4.0, -1.0]),
            quadratic: coefficient([2.0, -4.0, 2.0]),
        }
    }

    /// The function of `fraction ÷ 2²³`, times 2²³.
    #[inline]
    pub fn evaluate(&self, fraction: i32) -> i32 {
        let segment = (fraction >> OFFSET_BITS) as usize % SEGMENTS;
        let offset = i64::from(fraction & ((1 << OFFSET_BITS) - 1));
        let slope =
            i64::from(self.linear[segment]) + ((i64::from(self.quadratic[segment]) * offset) >> OFFSET_BITS);
        (self.constant[segment] + ((slope * offset) >> OFFSET_BITS) as i32) >> GUARD_BITS
    }
}

/// 2ᶠ
pub static EXP2: LazyLock<Table> = LazyLock::new(|| Table::of(libm::exp2));
/// log₂(1 + f)
pub(crate) static LOG2: LazyLock<Table> = LazyLock::new(|| Table::of(|f| libm::log2(1.0 + f)));
/// 2 ÷ (1 + f)
pub static RECIP: LazyLock<Table> = LazyLock::new(|| Table::of(|f| 2.0 / (1.0 + f)));
/// 2 ÷ √(1 + f) for even exponents, and 2 ÷ √(2 + 2f) for odd ones.
pub(crate) static RSQRT: LazyLock<[Table; 2]> =
    LazyLock::new(|| [1.0, 2.0].map(|base| Table::of(|f| 2.0 / libm::sqrt(base * (1.0 + f)))));

/// The exponent and fraction of a normal number's magnitude.
fn split(x: f32) -> (i32, i32) {
    let bits = (x.to_bits() & !SIGN_MASK) as i32;
    ((bits >> FRACTION_BITS) - 127, bits & FRACTION_MASK)
}

/// `2^exponent × significand ÷ 2²³` for a significand from 2²³ to 2²⁴; zero if that is subnormal.
fn join(exponent: i32, significand: i32) -> f32 {
    clean(f32::from_bits((((exponent + 126) << FRACTION_BITS) + significand).max(0) as u32))
}

fn exp(x: f32) -> f32 {
    if x.is_nan() {
        return x;
    }
    let power = mul(x, std::f32::consts::LOG2_E).clamp(-127.0, 128.0);
    let fixed = (power * ONE as f32).round_ties_even() as i32;
    join(fixed >> FRACTION_BITS, EXP2.evaluate(fixed & FRACTION_MASK))
}

fn log(x: f32) -> f32 {
    if x == 0.0 {
        return f32::NEG_INFINITY;
    }
    if !x.is_finite() || x < 0.0 {
        return if x > 0.0 { x } else { f32::from_bits(NAN_BITS) };
    }
    let (exponent, fraction) = split(x);
    mul(((exponent << FRACTION_BITS) + LOG2.evaluate(fraction)) as f32, (LN_2 / f64::from(ONE)) as f32)
}

fn recip(x: f32) -> f32 {
    if x == 0.0 || !x.is_finite() {
        return clean(1.0 / x);
    }
    let (exponent, fraction) = split(x);
    join(-exponent - 1, RECIP.evaluate(fraction)).copysign(x)
}

fn rsqrt(x: f32) -> f32 {
    if x <= 0.0 || !x.is_finite() {
        return clean(1.0 / x.sqrt());
    }
    let (exponent, fraction) = split(x);
    join(-(exponent >> 1) - 1, RSQRT[(exponent & 1) as usize].evaluate(fraction))
}

/// How far a special function may be from the true value: `absolute + (relative + growth × |x|) × |truth|`.
/// It holds wherever the true value is a normal number, one part in 10⁵ clear of both ends of that range.
#[derive(Clone, Copy, Debug)]
pub(crate) struct ErrorBound {
    /// Error that does not shrink with the result.
    pub absolute: f64,
    /// Error in proportion to the result.
    pub relative: f64,
    /// Relative error in proportion to the argument, from rounding `x × log₂e`.
    pub growth: f64,
}

impl SpecialFn {
    /// The function's value.
    #[inline]
    pub fn apply(self, x: f32) -> f32 {
        let x = clean(x);
        match self {
            Self::Exp => exp(x),
            Self::Log => log(x),
            Self::Recip => recip(x),
            Self::Rsqrt => rsqrt(x),
            Self::Sigmoid => recip(add(1.0, exp(-x))),
        }
    }

    /// The bound that the tests hold it to, against f64.
    pub(crate) const fn error_bound(self) -> ErrorBound {
        let (absolute, relative, growth) = match self {
            Self::Exp => (0.0, 1.5e-7, 7.5e-8),
            Self::Log => (1.3e-7, 1.3e-7, 0.0),
            Self::Recip => (0.0, 2.3e-7, 0.0),
            Self::Rsqrt => (0.0, 1.2e-7, 0.0),
            Self::Sigmoid => (0.0, 3.6e-7, 7.5e-8),
        };
        ErrorBound { absolute, relative, growth }
    }

    /// The greatest error over arguments with these bits, as a share of the bound.
    pub fn share_of_bound(self, arguments: impl Iterator<Item = u32>) -> f64 {
        let ErrorBound { absolute, relative, growth } = self.error_bound();
        let normal = f64::from(f32::MIN_POSITIVE) * 1.00001..f64::from(f32::MAX) * 0.99999;
        let share = |argument: f32| {
            let x = f64::from(argument);
            let truth = match self {
                Self::Exp => libm::exp(x),
                Self::Log => libm::log(x),
                Self::Recip => 1.0 / x,
                Self::Rsqrt => 1.0 / x.sqrt(),
                Self::Sigmoid => 1.0 / (1.0 + libm::exp(-x)),
            };
            let error = (f64::from(self.apply(argument)) - truth).abs();
            normal
                .contains(&truth.abs())
                .then(|| error / (absolute + (relative + growth * x.abs()) * truth.abs()))
        };
        let shares = arguments.map(f32::from_bits).filter(|x| x.is_normal()).filter_map(share);
        shares.max_by(f64::total_cmp).unwrap_or(0.0)
    }
}
