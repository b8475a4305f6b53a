//! Trains an MLP and a CNN on generated data, builds each from Millstream's operators, and runs it on the emulator
//! and on the RTL. It needs Verilator, and fails if accuracy falls by a point or the two devices differ in a bit.
//!
//! `cargo run --release --example classify`

mod data;
mod train;

use millstream::network::{Builder, Network, Shape, Window};
use millstream::{Device, Machine, Options};
use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;

use crate::data::Samples;
use crate::train::{EPSILON, Layer, Stack};

type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error>>;

const TRAINING_SAMPLES: usize = 3000;
const TEST_SAMPLES: usize = 1000;
/// The RTL is slow.
const RTL_SAMPLES: usize = 32;

fn main() -> Result {
    let random = &mut ChaCha8Rng::seed_from_u64(1);

    let mut mlp =
        Stack::new(Shape::vector(2), random).dense(48).norm().relu().dense(48).relu().dense(3).layers;
    train::fit(&mut mlp, &data::spirals(TRAINING_SAMPLES, random), 20);
    check("MLP", &build(Shape::vector(2), &mlp)?, &data::spirals(TEST_SAMPLES, random))?;

    let mut cnn =
        Stack::new(data::PICTURE, random).conv(8, 1).relu().conv(16, 2).norm().relu().dense(4).layers;
    train::fit(&mut cnn, &data::glyphs(TRAINING_SAMPLES, random), 6);
    check("CNN", &build(data::PICTURE, &cnn)?, &data::glyphs(TEST_SAMPLES, random))
}

/// Hands trained layers to Millstream.
fn build(input: Shape, layers: &[Layer]) -> millstream::Result<Network> {
    let (mut builder, mut x) = Builder::new(input)?;
    for layer in layers {
        x = match layer {
            Layer::Dense(dense) => builder.dense(x, &dense.weights, Some(&dense.bias))?,
            Layer::Conv { filters, stride, .. } => {
                let window = Window::new(3, 3).stride(*stride, *stride).padding(1, 1);
                builder.conv2d(x, window, &filters.weights, Some(&filters.bias))?
            }
            Layer::Norm { gain, bias } => {
                let normal = builder.layer_norm(x, EPSILON)?;
                let scaled = builder.scale(normal, gain)?;
                builder.shift(scaled, bias)?
            }
            Layer::Relu => builder.relu(x)?,
        };
    }
    builder.finish(x)
}

fn check(name: &str, network: &Network, test: &Samples) -> Result {
    let exact = test.accuracy(&network.evaluate(&test.inputs)?);
    let emulated = network.load(&Options::new())?.run(&test.inputs)?;
    let quantized = test.accuracy(&emulated);
    let cycles = network.profile(&Options::new())?.cycles;
    println!(
        "{name}: {exact:.1}% right in f64 and {quantized:.1}% at w8; {cycles} simulated cycles a sample"
    );
    if (exact - quantized).abs() > 1.0 {
        return Err(format!("the {name}'s accuracy moved by more than a point").into());
    }

    // Bits do not depend on the machine, and this one is the quickest to build.
    let rtl = Options::new().device(Device::Rtl).machine(Machine::preset("tiny")?);
    let mut core = network.load(&rtl)?;
    let on_rtl = [core.run(&test.inputs[..1])?, core.run(&test.inputs[1..RTL_SAMPLES])?].concat();
    let bits = |outputs: &[Vec<f32>]| outputs.iter().flatten().map(|x| x.to_bits()).collect::<Vec<_>>();
    if bits(&on_rtl) != bits(&emulated[..RTL_SAMPLES]) {
        return Err(format!("the RTL and the emulator differ on the {name}").into());
    }
    println!("{name}: the RTL gives the emulator's bits on {RTL_SAMPLES} samples");
    Ok(())
}
