//! Each format that the device lacks, against values built from its specification.

use millstream_quantize::{AnyFormat, Extremes, Precision};

fn format(written: &str) -> AnyFormat {
    Precision::read_toml(&format!("weights = {written}")).unwrap().weights
}

/// As one row, which is the whole tensor.
fn rounded(written: &str, weights: &[f32]) -> Vec<f32> {
    let (AnyFormat::Own(format), mut row) = (format(written), weights.to_vec()) else { panic!("{written}") };
    format.round(&mut row, Extremes::default().with(weights));
    row
}

/// The value of each code of a float type without its sign, from the fields of its bits.
fn values(codes: u32, mantissa_bits: u32, bias: i32) -> Vec<f32> {
    let value = |code: u32| {
        let (exponent, fraction) = (code >> mantissa_bits, (code % (1 << mantissa_bits)) as f32);
        let significand = fraction / (1 << mantissa_bits) as f32 + f32::from(u8::from(exponent > 0));
        significand * 2f32.powi(exponent.max(1) as i32 - bias)
    };
    (0..codes).map(value).collect()
}

#[test]
fn floats_keep_every_code_and_round_ties_to_the_even_one() {
    for (name, values, largest) in [
        ("'fp8_e4m3'", values(0x7f, 3, 7), 448.0),
        ("'fp8_e5m2'", values(0x7c, 2, 15), 57344.0),
        ("'nvfp4'", values(8, 1, 1), 6.0),
    ] {
        assert_eq!(values[values.len() - 1], largest);
        // With this factor every scale is exact, NVFP4's two as well.
        let factor = -448.0 / 1024.0;
        for (code, pair) in values.windows(2).enumerate() {
            let (low, high, middle) = (pair[0], pair[1], (pair[0] + pair[1]) / 2.0);
            let given = [largest, low, middle * 0.999, middle, middle * 1.001, -high].map(|x| x * factor);
            let expected = [largest, low, low, pair[code % 2], high, -high].map(|x| x * factor);
            assert_eq!(rounded(name, &given), expected, "{name}");
        }
    }
}

#[test]
fn nvfp4_scales_each_sixteen_by_an_e4m3_number() {
    let mut row = [0.0; 50];
    // The tensor's scale is 1. The second block's would be 17.5, which rounds to 18, and the third's 1/6, to 11/64.
    (row[0], row[15], row[16], row[17], row[32]) = (2688.0, 100.0, 105.0, -26.0, 1.0);
    let mut expected = [0.0; 50];
    (expected[0], expected[16], expected[17], expected[32]) = (2688.0, 108.0, -27.0, 6.0 * 11.0 / 64.0);
    assert_eq!(rounded("'nvfp4'", &row), expected);
    assert_eq!(rounded("'nvfp4'", &[0.0; 20]), [0.0; 20]);
}

#[test]
fn integers_are_scaled_by_group_with_or_without_a_zero_point() {
    let row = [3.0, -1.5, 0.5, 0.75, -0.3, 0.1, 7.0];
    let expected = [3.0, -2.0, 0.0, 0.75, -0.25, 0.0, 7.0];
    assert_eq!(rounded("{type = 'int3', group = 3, scale = 'f32'}", &row), expected);
    // A third is 1365/4096 in half precision, and 171/512 in bfloat16.
    assert_eq!(rounded("'int3'", &[1.0]), [3.0 * 1365.0 / 4096.0]);
    assert_eq!(rounded("{type = 'int3', scale = 'bf16'}", &[1.0]), [3.0 * 171.0 / 512.0]);
    // The scale is 2 and the zero point 1, so the codes stand for -2, 0, 2 and 4.
    assert_eq!(rounded("{type = 'int2', zero_point = true}", &[-1.5, 0.9, 1.1, 4.5]), [-2.0, 0.0, 2.0, 4.0]);

    let (AnyFormat::Own(whole), mut row) = (format("{type = 'int3', group = 'tensor'}"), [2.5, 0.9]) else {
        panic!()
    };
    whole.round(&mut row, Extremes::default().with(&[-6.0]));
    assert_eq!(row, [2.0, 0.0]);
}

#[test]
fn nf4_has_the_quantiles_of_a_normal_distribution() {
    let ramp = Vec::from_iter((-31..=31).map(|step| step as f32 / 31.0));
    let mut levels = rounded("'nf4'", &ramp);
    levels.dedup();
    // QLoRA's outermost quantile, and its deviate.
    let (outermost, deviate) = (0.967_708_3, 1.848_131);
    for (level, step) in levels.iter().zip(-7..) {
        let width = f64::from(*level) * deviate / 1000.0;
        let density = |slice: i32| (-((f64::from(slice) + 0.5) * width).powi(2) / 2.0).exp();
        let mass = (0..1000).map(density).sum::<f64>() * width / std::f64::consts::TAU.sqrt();
        let expected = (outermost - 0.5) * f64::from(step) / if step < 0 { 7.0 } else { 8.0 };
        assert!((mass - expected).abs() < 1e-6, "{level}");
    }
    assert_eq!(levels.len(), 16);
    assert_eq!(rounded("{levels = [-4, 1, 2]}", &[-8.0, -2.9, 3.1, 7.0]), [-8.0, 2.0, 4.0, 4.0]);
}

#[test]
fn sizes_count_scales_and_zero_points() {
    for (written, bits) in [
        ("'fp8_e4m3'", 8.0 + 32.0 / 256.0),
        ("'nvfp4'", 4.5 + 32.0 / 1024.0),
        ("'nf4'", 4.5),
        ("{type = 'int4', zero_point = true}", 4.0 + 20.0 / 128.0),
        ("{levels = [-1, 0, 1], group = 100}", 2.0 + 3.0 * 32.0 / 256.0),
    ] {
        assert_eq!(format(written).matrix_bits(4, 256) as f64 / 1024.0, bits, "{written}");
    }
}

#[test]
fn what_cannot_be_judged_is_refused() {
    for (map, cause) in [
        ("weights = 'int9'", "int2 to int8"),
        ("weights = {type = 'w4', group = 64}", "in `weights`, `type` is \"w4\""),
        ("weights = {type = 'int4', group = 0}", "`group` is 0"),
        ("weights = {type = 'int4', size = 8}", "`size` is no key"),
        ("weights = {group = 8}", "either `type` or `levels`"),
        ("weights = {levels = [1, 1]}", "that ascend"),
        ("weights = {levels = [0, 1e300]}", "finite"),
        ("weights = {type = 'nf4', zero_point = true}", "only to integers"),
        ("weights = 'nf4'\ncache_bits = 8", "`cache_bits` cannot apply"),
    ] {
        let refusal = Precision::read_toml(map).unwrap_err().to_string();
        assert!(refusal.contains(cause), "{refusal}");
    }
    let refusal = Precision::from_toml("rule = [{family = 'mlp', format = 'nvfp4'}]").unwrap_err();
    assert!(refusal.to_string().contains("only `eval` takes it"), "{refusal}");
}
