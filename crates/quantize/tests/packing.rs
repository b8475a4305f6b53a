//! Packed weights, read back through the ISA's definition of each format.

use millstream_isa::Format;
use millstream_isa::format::{MXFP4_LEVELS, row_scale};
use millstream_quantize::{Precision, pack_rows, rounded_rows};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

fn round_trip(format: Format, weights: &[f32], cols: usize) -> Vec<f64> {
    let tiles = pack_rows(format, weights, cols);
    let weight = |at: usize| {
        let (tile, row, col) =
            (&tiles[at / cols / 16 * format.tile_bytes(cols)..], at / cols % 16, at % cols);
        f64::from(format.code(tile, row, col))
            * f64::from(format.group_scale(tile, row, col / 32))
            * f64::from(row_scale(tile, row))
    };
    (0..weights.len()).map(weight).collect()
}

fn relative_error(format: Format, weights: &[f32], cols: usize) -> f64 {
    let pairs = round_trip(format, weights, cols).into_iter().zip(weights.iter().map(|&x| f64::from(x)));
    let (error, size) =
        pairs.fold((0.0, 0.0), |(error, size), (got, x)| (error + (got - x).powi(2), size + x * x));
    (error / size).sqrt()
}

#[test]
fn each_format_is_as_close_as_its_bits_allow() {
    let mut rng = ChaCha8Rng::seed_from_u64(1);
    let bell = |_| (0..12).map(|_| rng.random::<f32>()).sum::<f32>() - 6.0;
    let weights: Vec<f32> = (0..37 * 333).map(bell).collect();
    // Rounding to steps of a group's peak (about 2.35σ) over 2^(bits − 1) leaves 0.68σ ÷ 2^(bits − 1).
    let most = [3e-5, 0.0052, 0.0205, 0.041, 0.07, 0.078, 0.12, 0.136, 0.275, 0.345];
    for (format, most) in Precision::WEIGHT_FORMATS.into_iter().zip(most) {
        for size in [1.0, 1e-20, 1e30] {
            let error = relative_error(format, &weights.iter().map(|x| x * size).collect::<Vec<_>>(), 333);
            assert!((most / 1.5..most).contains(&error), "{format} at {size}: {error}");
        }
    }
}

#[test]
fn zeros_stay_zeros_and_an_outlier_spoils_only_its_group() {
    let mut row = [0.0; 96];
    row[32..].iter_mut().zip(0..).for_each(|(weight, at)| *weight = (at as f32).sin());
    row[95] = 50.0;
    for format in Precision::WEIGHT_FORMATS {
        assert_eq!(round_trip(format, &[0.0, 1e-42], 2), [0.0; 2]);
        let got = round_trip(format, &row, 96);
        assert_eq!(got[..32], [0.0; 32]);
        let most = if format.code_bits() < 4 { 0.7 } else { 0.2 };
        assert!((32..64).all(|at| (got[at] - f64::from(row[at])).abs() < most), "{format}");
        assert!((got[95] - 50.0).abs() < 15.0 * most, "{format}");
    }
}

fn rounded(format: Format, weights: &[f32], cols: usize) -> usize {
    rounded_rows(format, weights, cols, &pack_rows(format, weights, cols))
}

#[test]
fn w2_holds_ternary_rows_exactly() {
    let mut rng = ChaCha8Rng::seed_from_u64(2);
    let row = |number: i32| {
        let size = rng.random::<f32>() * 10f32.powi(number - 20);
        // Some rows lack one sign, and some groups are all zeros.
        let signs = -(number % 3).min(1)..=(number % 5).min(1);
        Vec::from_iter(
            (0..100).map(|col| size * (rng.random_range(signs.clone()) * (col / 32 % 3)).signum() as f32),
        )
    };
    let mut weights = Vec::from_iter((0..40).flat_map(row));
    assert_eq!(rounded(Format::W2, &weights, 100), 0);
    weights[3999] = 1.2345e18;
    assert_eq!(rounded(Format::W2, &weights, 100), 1);
}

#[test]
fn mxfp4_holds_its_own_numbers_exactly() {
    let mut rng = ChaCha8Rng::seed_from_u64(3);
    let mut weights = Vec::new();
    for least in (-120..100).step_by(5) {
        for _group in 0..90 {
            let (power, levels) = (2f32.powi(least + rng.random_range(0..17)), rng.random_range(1..=16));
            weights.extend((0..32).map(|_| f32::from(MXFP4_LEVELS[rng.random_range(0..levels)]) * power));
        }
    }
    assert_eq!(rounded(Format::Mxfp4, &weights, 2880), 0);
}

#[test]
fn mxfp4_rounds_only_the_rows_whose_sums_could_pass_48_bits() {
    // So many groups of twelves, so far above one that needs its last bit.
    for (loud_groups, span, is_rounded) in [
        (1, 23, false),
        (1, 24, true),
        (2, 22, false),
        (2, 23, true),
        (89, 16, false),
        (89, 17, true),
        (4094, 11, false),
        (4094, 12, true),
        (3, 100, true),
    ] {
        let mut row = [1.0, 12.0].repeat(16);
        row.resize(32 * (1 + loud_groups), -12.0 * 2f32.powi(span));
        let (format, cols) = (Format::Mxfp4, row.len());
        let tile = pack_rows(format, &row, cols);
        assert_eq!(
            rounded_rows(format, &row, cols, &tile),
            usize::from(is_rounded),
            "{loud_groups} at {span}"
        );
        let weight =
            |col| i64::from(format.code(&tile, 0, col)) * i64::from(format.group_scale(&tile, 0, col / 32));
        assert!((0..cols).map(|col| weight(col).abs() * 32768).sum::<i64>() < 1 << 47);
        assert!(relative_error(format, &row, cols) < 1e-4);
    }
}
