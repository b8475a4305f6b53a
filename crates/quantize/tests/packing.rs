//! Packed weights, read back through the ISA's definition of each format.

use millstream_isa::Format;
use millstream_isa::format::row_scale;
use millstream_quantize::{Precision, pack_rows};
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
    for (format, most) in Precision::WEIGHT_FORMATS.into_iter().zip([3e-5, 0.0052, 0.0205, 0.041, 0.078]) {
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
        assert!((32..64).all(|at| (got[at] - f64::from(row[at])).abs() < 0.2), "{format}");
        assert!((got[95] - 50.0).abs() < 3.0, "{format}");
    }
}
