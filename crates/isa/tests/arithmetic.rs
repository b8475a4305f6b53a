//! The scalar arithmetic, against values worked out by hand and against f64.

use millstream_isa::arith::{self, NAN_BITS, add, mul};
use millstream_isa::op::{BinaryFn, ReduceFn, SpecialFn};

const TINY: f32 = f32::MIN_POSITIVE;

#[track_caller]
fn same(actual: f32, expected: f32) {
    let expected = if expected.is_nan() { NAN_BITS } else { expected.to_bits() };
    assert_eq!(actual.to_bits(), expected, "{actual:e} should be {:e}", f32::from_bits(expected));
}

#[test]
fn ties_go_to_even() {
    same(add(1.0, f32::EPSILON / 2.0), 1.0);
    same(add(1.0 + f32::EPSILON, f32::EPSILON / 2.0), 1.0 + 2.0 * f32::EPSILON);
    same(arith::scale_sum((1 << 40) + (1 << 16), 1.0, 1.0), 2f32.powi(40));
    same(arith::scale_sum((1 << 40) + (1 << 16) + 1, 1.0, 1.9), 2f32.powi(40) + 2f32.powi(17));
    assert_eq!([0.5, 1.5, 2.5, -2.5].map(|x| arith::quantize(x, 1.0)), [0, 2, 2, -2]);
}

#[test]
fn subnormals_are_flushed_after_rounding() {
    same(mul(TINY, 0.5), 0.0);
    same(mul(-TINY, 0.5), -0.0);
    same(add(TINY, -1.5 * TINY), -0.0);
    same(add(TINY / 2.0, TINY), TINY);
    same(mul(TINY / 2.0, 4.0), 0.0);
    // The exact product is subnormal, but rounds up to the least normal number.
    same(mul(TINY, 1.0 - f32::EPSILON / 2.0), TINY);
}

#[test]
fn there_is_one_nan_and_zeros_are_ordered() {
    let odd_nan = f32::from_bits(0xff80_1234);
    for function in BinaryFn::ALL {
        same(function.apply(odd_nan, 1.0), f32::NAN);
        same(function.apply(f32::INFINITY, odd_nan), f32::NAN);
    }
    same(mul(f32::INFINITY, 0.0), f32::NAN);
    for (a, b) in [(0.0, -0.0), (-0.0, 0.0)] {
        same(BinaryFn::Max.apply(a, b), 0.0);
        same(BinaryFn::Min.apply(a, b), -0.0);
    }
    let results = BinaryFn::ALL.iter().map(|function| function.apply(-3.0, -2.0));
    assert_eq!(results.collect::<Vec<_>>(), [-5.0, -1.0, 6.0, -3.0, -2.0]);
}

#[test]
fn a_sum_has_the_contracts_order() {
    // Columns 0 and 32 share a partial sum and cancel there; in column order the 1 would be lost.
    let mut row = [0.0; 33];
    (row[0], row[1], row[32]) = (1e9, 1.0, -1e9);
    same(ReduceFn::Sum.apply(row.into_iter()), 1.0);
    // Halving meets column 16 before column 1.
    (row[16], row[32]) = (-1e9, 0.0);
    same(ReduceFn::Sum.apply(row.into_iter()), 1.0);
    (row[1], row[16]) = (-1e9, 1.0);
    same(ReduceFn::Sum.apply(row.into_iter()), 0.0);
}

#[test]
fn a_step_leaves_fifteen_bits() {
    let step = |row: &[f32]| ReduceFn::Step.apply(row.iter().copied());
    same(step(&[0.1, -1.0]), 2f32.powi(-14));
    same(step(&[1.999_999_9]), 2f32.powi(-14));
    same(step(&[0.0]), TINY);
    same(step(&[1.0, f32::NAN]), f32::INFINITY);
    same(ReduceFn::Peak.apply([1.0, -3.0].into_iter()), 3.0);
    same(ReduceFn::Max.apply([-1.0, -3.0].into_iter()), -1.0);
    assert_eq!([1.999_999_9, -4.0, f32::NAN].map(|x| arith::quantize(x, 2f32.powi(-14))), [32767, -32767, 0]);
    // A row that is not finite must not come out of a product looking like a number.
    same(arith::scale_sum(arith::quantize(1.0, f32::INFINITY).into(), 1.0, f32::INFINITY), f32::NAN);
}

#[test]
fn halves_keep_their_subnormals() {
    assert_eq!(
        [2f32.powi(-24), 65520.0, 1.0 + 2f32.powi(-11), -f32::NAN].map(arith::narrow),
        [1, 0x7c00, 0x3c00, 0x7e00]
    );
    same(arith::widen(0x8001), -(2f32.powi(-24)));
    same(arith::widen(0xfc01), f32::NAN);
}

#[test]
fn special_functions_have_ieee_edges() {
    let (nan, inf) = (f32::NAN, f32::INFINITY);
    let arguments = [0.0, -0.0, inf, -inf, nan, TINY / 2.0];
    for (function, results) in [
        (SpecialFn::Exp, [1.0, 1.0, inf, 0.0, nan, 1.0]),
        (SpecialFn::Log, [-inf, -inf, inf, nan, nan, -inf]),
        (SpecialFn::Recip, [inf, -inf, 0.0, -0.0, nan, inf]),
        (SpecialFn::Rsqrt, [inf, -inf, 0.0, nan, nan, inf]),
        (SpecialFn::Sigmoid, [0.5, 0.5, 1.0, 0.0, nan, 0.5]),
    ] {
        arguments.into_iter().zip(results).for_each(|(x, result)| same(function.apply(x), result));
    }
    same(SpecialFn::Log.apply(1.0), 0.0);
    same(SpecialFn::Log.apply(-1.0), nan);
    same(SpecialFn::Rsqrt.apply(-1.0), nan);
    same(SpecialFn::Recip.apply(-1.0), -1.0);
    same(SpecialFn::Recip.apply(f32::MAX), 0.0);
    same(SpecialFn::Exp.apply(-88.0), 0.0);
    same(SpecialFn::Exp.apply(89.0), inf);
}

#[test]
fn special_functions_stay_within_tight_bounds() {
    for function in SpecialFn::ALL {
        let share = function.share_of_bound((0..=u32::MAX).step_by(1021));
        assert!((0.5..=1.0).contains(&share), "{} uses {share} of its bound", function.name());
    }
}

/// A bound leaves room for a change in the last bit, and the contract does not. The RTL's tests check the same bits
/// against another implementation.
#[test]
fn special_functions_keep_their_bits() {
    let checksum = |function: SpecialFn| {
        let results = (0..=u32::MAX).step_by(65_521).map(|bits| function.apply(f32::from_bits(bits)));
        results.fold(0u32, |sum, result| sum.wrapping_mul(31).wrapping_add(result.to_bits()))
    };
    let functions = [SpecialFn::Exp, SpecialFn::Log, SpecialFn::Recip, SpecialFn::Rsqrt, SpecialFn::Sigmoid];
    assert_eq!(functions.map(checksum), [821509653, 3295465539, 763552566, 4206926557, 1210254980]);
}

#[test]
fn an_error_is_measured_against_its_bound_within_the_normal_range() {
    let share = |function: SpecialFn, x: f32| function.share_of_bound([x.to_bits()].into_iter());
    for (function, x, truth, bound) in [
        (SpecialFn::Exp, -3.0, (-3f64).exp(), (1.5e-7 + 3.0 * 7.5e-8) * (-3f64).exp()),
        (SpecialFn::Log, 7.0, 7f64.ln(), 1.3e-7 + 1.3e-7 * 7f64.ln()),
        (SpecialFn::Recip, 7.0, 1.0 / 7.0, 2.3e-7 / 7.0),
        (SpecialFn::Rsqrt, 7.0, 7f64.powf(-0.5), 1.2e-7 * 7f64.powf(-0.5)),
        (SpecialFn::Sigmoid, 3.0, 0.952_574_126_822_433_4, (3.6e-7 + 3.0 * 7.5e-8) * 0.952_574_126_8),
    ] {
        let expected = (f64::from(function.apply(x)) - truth).abs() / bound;
        assert!((share(function, x) / expected - 1.0).abs() < 1e-5, "{}", function.name());
    }
    // These two lie within one part in 10⁵ of the least and the greatest normal number.
    assert_eq!([-87.336_54, 88.722_83].map(|x| share(SpecialFn::Exp, x)), [0.0; 2]);
}
