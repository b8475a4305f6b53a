//! The arithmetic units, on random bits and on numbers built to reach their edges.

use std::fmt::Write;

use millstream_isa::format::MAX_SHIFT;
use millstream_isa::{Format, MAX_INPUTS};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::bench::{Test, WRITABLE, tiny, words};

const ELEMENTS: usize = 8192;
const BYTES: usize = 4 * ELEMENTS;
const TWO_OPERANDS: [&str; 5] = ["binary.add", "binary.sub", "binary.mul", "binary.min", "binary.max"];
const ONE_OPERAND: [&str; 7] = [
    "special.exp",
    "special.log",
    "special.recip",
    "special.rsqrt",
    "special.sigmoid",
    "convert.narrow",
    "convert.widen",
];

/// Runs every element-wise function on `rounds` sets of operands.
fn check(rounds: u64, mut operands: impl FnMut(&mut ChaCha8Rng) -> [u32; 3]) {
    let [a, b, c, dst] = [0, 1, 2, 3].map(|operand| format!("[{}]", operand * BYTES));
    let mut lines: Vec<_> = TWO_OPERANDS.iter().map(|name| format!("{name} a={a} b={b}")).collect();
    lines.extend(ONE_OPERAND.iter().map(|name| format!("{name} src={a}")));
    lines.extend([format!("muladd a={a} b={b} c={c}"), format!("quantize src={a} step={b}")]);
    let mut text = format!("load dst=[0] src=dram[{WRITABLE}] rows=1 cols={}\n", 3 * ELEMENTS);
    for (index, line) in lines.iter().enumerate() {
        let (shape, result) = (format!("rows=1 cols={ELEMENTS}"), WRITABLE + (3 + index) * BYTES);
        writeln!(text, "{line} dst={dst} {shape}\nstore dst=dram[{result}] src={dst} {shape}").unwrap();
    }
    let mut test = Test::new(&tiny(), &text, &[], (3 + lines.len()) * BYTES, 1);
    for seed in 0..rounds {
        let mut rng = ChaCha8Rng::seed_from_u64(seed);
        let sets: Vec<_> = (0..ELEMENTS).map(|_| operands(&mut rng)).collect();
        let columns = (0..3).flat_map(|operand| sets.iter().flat_map(move |set| set[operand].to_le_bytes()));
        test.pair.write(WRITABLE as u64, &columns.collect::<Vec<_>>());
        test.run(&[0; 8], |address| {
            let (line, offset) = (&lines[(address - WRITABLE) / BYTES - 3], address % BYTES);
            let halves = line.starts_with("quantize") || line.starts_with("convert.narrow");
            format!(
                "{line} of {:08x?}",
                if halves { &sets[offset / 2..][..2] } else { &sets[offset / 4..][..1] }
            )
        });
    }
}

/// A fraction of a few runs of ones, which makes ties and long carries common.
fn runs_of_ones(rng: &mut ChaCha8Rng) -> u32 {
    (0..rng.random_range(0..4)).fold(0, |bits, _| bits ^ ((1 << rng.random_range(0..=23)) - 1))
}

fn float(rng: &mut ChaCha8Rng, exponent: i32) -> u32 {
    let fraction = if rng.random_ratio(3, 4) { runs_of_ones(rng) } else { rng.random::<u32>() >> 9 };
    rng.random::<u32>() << 31 | (exponent.clamp(0, 255) as u32) << 23 | fraction
}

#[test]
fn random_bits() {
    check(1, |rng| rng.random());
}

#[test]
fn sums_that_tie_or_cancel_and_arguments_in_the_useful_range() {
    check(2, |rng| {
        let exponent = rng.random_range(98..146);
        [0, 28, 28].map(|spread| {
            let distance = rng.random_range(-spread..=spread) >> rng.random_range(0..4);
            float(rng, exponent + distance)
        })
    });
}

#[test]
fn results_at_the_ends_of_the_range() {
    const EXPONENTS: [i32; 12] = [0, 1, 2, 3, 24, 126, 127, 128, 252, 253, 254, 255];
    check(2, |rng| {
        [(); 3].map(|()| {
            let exponent = EXPONENTS[rng.random_range(0..EXPONENTS.len())];
            float(rng, exponent)
        })
    });
}

#[test]
fn the_greatest_sums_fit_the_accumulators() {
    // The longest row that leaves the tiny scratchpad a line each for the step and the result.
    let inputs = (MAX_INPUTS as usize).min((tiny().core.scratchpad.bytes as usize - 128) / 2);
    let floats = |sum: f32| [sum.to_bits(); 16];
    for (format, byte_pair, weight) in [(Format::W16, 0x8000u16, -32768.0), (Format::W8, 0x8080, 16384.0)] {
        let tile = byte_pair.to_le_bytes().repeat(format.tile_bytes(inputs) / 2);
        assert_eq!(sums_of_least_inputs(format, tile, inputs), floats(inputs as f32 * -32768.0 * weight));
    }
}

#[test]
fn shifted_sums_are_exact_up_to_48_bits_and_then_wrap() {
    for (inputs, first_shift) in [(32, 0), (32, 10), (42, 10), (64, 10), (32, 240)] {
        // Every level is −12, and each row has its own shift.
        let mut tile = vec![0xff; Format::Mxfp4.tile_bytes(inputs)];
        let shifts: [u8; 16] = std::array::from_fn(|row| first_shift + row as u8);
        tile[64..128].copy_from_slice(&shifts.repeat(4));
        let sum = |shift: u8| if shift > MAX_SHIFT { 0 } else { (inputs as i64 * 12 * 32768) << shift };
        let expected = shifts.map(|shift| ((sum(shift) << 16 >> 16) as f32).to_bits());
        assert_eq!(sums_of_least_inputs(Format::Mxfp4, tile, inputs), expected);
    }
}

/// The bits of a tile's products with a row of −32,768, under row scales of 1.
fn sums_of_least_inputs(format: Format, mut tile: Vec<u8>, inputs: usize) -> Vec<u32> {
    let step = (2 * inputs).next_multiple_of(64);
    let dst = step + 64;
    tile[..64].copy_from_slice(&1f32.to_le_bytes().repeat(16));
    let text = format!(
        "copy dst=[0] src=0x80008000 rows=1 cols={}
         copy dst=[{step}] src=1.0 rows=1 cols=1
         matmul.{format}.plain dst=[{dst}] src=[0] step=[{step}] weights=dram[{WRITABLE}] rows=1 \
             inputs={inputs} outputs=16
         store dst=dram[{WRITABLE}] src=[{dst}] rows=1 cols=16",
        inputs / 2
    );
    let mut test = Test::new(&tiny(), &text, &[], tile.len(), 1);
    test.pair.write(WRITABLE as u64, &tile);
    words(&test.run(&[0; 8], |_| format.to_string()).0[..64])
}
