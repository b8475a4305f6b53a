//! Networks built through the library: their meaning, their bits, and what is refused.

use std::collections::BTreeSet;

use millstream::network::{Builder, Network, Shape, Value, Window};
use millstream::{Device, Machine, Options, Precision, Result};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

fn network(input: Shape, body: impl FnOnce(&mut Builder, Value) -> Result<Value>) -> Result<Network> {
    let (mut builder, x) = Builder::new(input)?;
    let output = body(&mut builder, x)?;
    builder.finish(output)
}

fn on(preset: &str, settings: &[&str]) -> Options {
    let machine = Machine::preset(preset).unwrap().with(settings).unwrap();
    Options::new().machine(machine).threads(1).cache(env!("CARGO_TARGET_TMPDIR"))
}

fn bits(network: &Network, options: &Options, samples: &[Vec<f32>]) -> Vec<u32> {
    network.load(options).unwrap().run(samples).unwrap().concat().into_iter().map(f32::to_bits).collect()
}

/// The greatest error at `w16`, as a share of the greatest output.
fn error(network: &Network, samples: &[Vec<f32>]) -> f64 {
    let exact = network.evaluate(samples).unwrap().concat();
    let found = bits(network, &on("kv260", &[]).precision(Precision::W16), samples);
    assert_eq!(exact.len(), found.len());
    let errors =
        exact.iter().zip(found).map(|(exact, found)| (exact - f64::from(f32::from_bits(found))).abs());
    errors.max_by(f64::total_cmp).unwrap() / exact.iter().map(|x| x.abs()).max_by(f64::total_cmp).unwrap()
}

fn noise(random: &mut ChaCha8Rng, count: usize) -> Vec<f32> {
    (0..count).map(|_| random.random_range(-1.0..1.0)).collect()
}

#[test]
fn operators_mean_what_can_be_worked_out_by_hand() {
    // Each weight is a power of ten, so the digits of a result show which pixels the window covered.
    let picture = vec![1.0, 2.0, 3.0, 4.0, 5.0, 6.0];
    let conv =
        |input, window, weights: &[f32]| network(input, |b, x| b.conv2d(x, window, weights, None)).unwrap();
    let (grey, square, digits) = (Shape::image(2, 3, 1), Window::new(2, 2), [1000.0, 100.0, 10.0, 1.0]);
    let normal = network(Shape::image(1, 3, 2), |b, x| b.layer_norm(x, 0.75)).unwrap();
    let ramp = network(grey, |b, x| b.shift(x, &[-4.0]).and_then(|x| b.relu(x))).unwrap();
    for (network, expected) in [
        (conv(grey, square, &digits), vec![1245.0, 2356.0]),
        (conv(grey, square.padding(1, 0), &digits), vec![12.0, 23.0, 1245.0, 2356.0, 4500.0, 5600.0]),
        (conv(grey, square.padding(0, 1).stride(1, 2), &digits), vec![104.0, 2356.0]),
        (conv(grey, square.stride(9, usize::MAX), &digits), vec![1245.0]),
        (conv(Shape::image(3, 1, 2), Window::new(2, 1), &digits), vec![1234.0, 3456.0]),
        (
            conv(Shape::image(1, 3, 2), Window::new(1, 1).stride(1, 2), &digits),
            vec![1200.0, 12.0, 5600.0, 56.0],
        ),
        (normal, [-0.5, 0.5].repeat(3)),
        (ramp, vec![0.0, 0.0, 0.0, 0.0, 1.0, 2.0]),
    ] {
        assert_eq!(network.evaluate(&[&picture]).unwrap(), [expected]);
        assert!(error(&network, std::slice::from_ref(&picture)) < 1e-4);
    }
}

/// A convolution of any shape, then a few of the other operators, with some samples.
fn random_network(seed: u64) -> (Network, Vec<Vec<f32>>) {
    let random = &mut ChaCha8Rng::seed_from_u64(seed);
    let channels = |random: &mut ChaCha8Rng| [3, 5, 16, 32, 33, 70][random.random_range(0..6)];
    let input = Shape::image(random.random_range(1..9), random.random_range(1..9), channels(random) - 2);
    let built = network(input, |b, mut x| {
        for step in 0..5 {
            let Shape { height, width, channels: depth, .. } = x.shape();
            x = match if step == 0 { 0 } else { random.random_range(0..12) } {
                0 | 1 => {
                    let [(high, above, down), (wide, beside, across)] = [height, width].map(|size| {
                        let window = random.random_range(1..=size.min(4) + 1);
                        let padding = random.random_range(usize::from(window > size)..window);
                        (window, padding, random.random_range(1..=size.min(3)))
                    });
                    let (window, outputs) = (
                        Window::new(high, wide).padding(above, beside).stride(down, across),
                        channels(random),
                    );
                    let inputs = high * wide * depth;
                    let weights: Vec<f32> =
                        noise(random, outputs * inputs).iter().map(|w| w / (inputs as f32).sqrt()).collect();
                    b.conv2d(x, window, &weights, Some(&noise(random, outputs)))?
                }
                2 => {
                    let weights = noise(random, 7 * x.shape().elements());
                    b.dense(x, &weights, None).and_then(|x| b.scale(x, &[0.2; 7]))?
                }
                3 => b.layer_norm(x, 1e-2)?,
                4 => b.rms_norm(x, 1e-2)?,
                5 => b.softmax(x)?,
                6 => b.relu(x).and_then(|y| b.add(x, y))?,
                7 => b.sigmoid(x).and_then(|y| b.mul(y, x))?,
                8 => b.gelu(x).and_then(|y| b.concat(x, y))?,
                9 => b.silu(x).and_then(|y| b.gelu_exact(y))?,
                10 => b.reshape(x, Shape::image(height, 1, width * depth))?,
                _ => b.shift(x, &noise(random, depth))?,
            };
        }
        Ok(x)
    });
    (built.unwrap(), (0..5).map(|_| noise(random, input.elements())).collect())
}

#[test]
fn random_networks_follow_their_f64_meaning_with_the_same_bits_everywhere() {
    let mut operators = BTreeSet::new();
    for seed in 0..60 {
        let (network, samples) = random_network(seed);
        assert!(error(&network, &samples) < 1e-3, "seed {seed}: {}", error(&network, &samples));
        let expected = bits(&network, &on("kv260", &[]), &samples);
        assert!(bits(&network, &on("hbm", &[]).threads(2), &samples) == expected, "seed {seed}");
        let one_by_one = samples.chunks(1).flat_map(|sample| bits(&network, &on("tiny", &[]), sample));
        assert!(one_by_one.eq(expected), "seed {seed}");
        operators.extend(
            network.profile(&on("kv260", &[])).unwrap().operators.into_iter().map(|operator| operator.name),
        );
    }
    for name in
        "conv2d dense layer_norm rms_norm softmax relu gelu gelu_exact silu sigmoid add mul concat reshape scale shift"
            .split(' ')
    {
        assert!(operators.contains(name), "{name} was never tried");
    }
}

#[test]
fn relu_keeps_a_nan() {
    let (ramp, samples) = (network(Shape::vector(1), |b, x| b.relu(x)).unwrap(), [[f32::NAN]]);
    assert!(ramp.evaluate(&samples).unwrap()[0][0].is_nan());
    assert!(ramp.load(&Options::new()).unwrap().run(&samples).unwrap()[0][0].is_nan());
}

#[test]
fn the_rtl_gives_the_emulators_bits() {
    for seed in 100..108 {
        let (network, samples) = random_network(seed);
        let [emulated, simulated] = [Device::Emulator, Device::Rtl]
            .map(|device| bits(&network, &on("tiny", &[]).device(device), &samples[..2]));
        assert!(emulated == simulated, "seed {seed}");
    }
}

#[test]
fn an_image_whose_patches_do_not_fit_goes_in_bands() {
    let (random, input) = (&mut ChaCha8Rng::seed_from_u64(1), Shape::image(12, 12, 32));
    let weights = noise(random, 8 * 25 * 32);
    let network =
        network(input, |b, x| b.conv2d(x, Window::new(5, 5).padding(2, 2), &weights, None)).unwrap();
    let samples = [noise(random, input.elements()), noise(random, input.elements())];
    let machines = ["scratchpad.bytes=0x100000", "scratchpad.bytes=0x30000", "scratchpad.bytes=0x20000"]
        .map(|size| on("kv260", &[size]));
    let profiles = machines.each_ref().map(|options| network.profile(options).unwrap());
    // Each band reads the weights again.
    assert!(profiles.is_sorted_by(|a, b| a.dram_read_bytes < b.dram_read_bytes));
    assert!(
        machines
            .iter()
            .all(|options| bits(&network, options, &samples) == bits(&network, &machines[0], &samples))
    );
    let conv = profiles[0].operators.iter().find(|operator| operator.name == "conv2d").unwrap();
    assert_eq!(conv.flops, 2 * 144 * 8 * 25 * 32);
    let refusal = network.load(&on("kv260", &["scratchpad.bytes=0x10000"])).err().unwrap().to_string();
    assert!(refusal.contains("conv2d of layer 0 needs") && refusal.contains("scratchpad.bytes"), "{refusal}");
}

#[test]
fn mistakes_are_refused_by_name() {
    type Body = fn(&mut Builder, Value) -> Result<Value>;
    const HUGE: usize = usize::MAX;
    let mistakes: [(Body, &str); 13] = [
        (|b, x| b.dense(x, &[1.0; 33], None), "dense has 33 weights; give 32 for each output"),
        (|b, x| b.dense(x, &[], None), "dense has 0 weights"),
        (|b, x| b.dense(x, &[1.0; 64], Some(&[0.0])), "dense.bias has 1 elements; give one for each of 2"),
        (|b, x| b.dense(x, &[f32::NAN; 32], None), "element 0 of dense.weights is NaN"),
        (|b, x| b.conv2d(x, Window::new(5, 1), &[1.0; 10], None), "cannot slide"),
        (|b, x| b.conv2d(x, Window::new(0, 0), &[1.0], None), "cannot slide"),
        (|b, x| b.conv2d(x, Window::new(1, 1).stride(0, 1), &[1.0; 2], None), "cannot slide"),
        (
            |b, x| b.conv2d(x, Window::new(HUGE, 1).padding(HUGE - 1, 0), &[1.0; 2], None),
            "the limit is 131071",
        ),
        (|b, x| b.layer_norm(x, 0.0), "epsilon is 0"),
        (|b, x| b.reshape(x, Shape::image(HUGE, HUGE, 2)), "cannot be reshaped"),
        (|b, x| b.reshape(x, Shape::image(2, 8, 2)).and_then(|y| b.add(x, y)), "4 × 4 × 2 and 2 × 8 × 2"),
        (|b, x| b.reshape(x, Shape::vector(32)).and_then(|y| b.concat(x, y)), "concat needs the same pixels"),
        (|b, _| b.relu(Builder::new(Shape::vector(1))?.1), "another builder"),
    ];
    let identity = |input| network(input, |_, x| Ok(x));
    let refusals = mistakes.map(|(body, cause)| (network(Shape::image(4, 4, 2), body).err(), cause));
    let plain = identity(Shape::vector(2)).unwrap();
    for (error, cause) in refusals.into_iter().chain([
        (identity(Shape::vector(0)).err(), "from 1 to 1048575 elements"),
        (identity(Shape::image(HUGE, 2, 2)).err(), "from 1 to 1048575 elements"),
        (plain.evaluate(&[vec![0.0; 2], vec![0.0; 3]]).err(), "sample 1 has 3 elements"),
        (plain.load(&Options::new()).unwrap().run(&[[0.0]]).err(), "sample 0 has 1 elements"),
        (plain.load(&Options::new().threads(0)).err(), "use from 1 to 256"),
        (plain.load(&Options::new().context(8)).err(), "no context"),
    ]) {
        let message = error.map(|error| error.to_string()).unwrap_or_default();
        assert!(message.contains(cause), "{cause}: {message}");
    }
}
