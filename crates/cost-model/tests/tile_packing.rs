//! Wide arrays, which take several tiles at once, on both engines. `by_hand.rs` counts the rule's cycles.

mod common;

use common::{DRAM, FirstColumns, huge, preset, simulated};
use millstream_cost_model::{Execution, Prices};
use millstream_isa::access::Limits;
use millstream_isa::assembly::assemble;
use millstream_isa::machine::Key;
use millstream_isa::{Format, Instruction, Machine};
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

const SEEDS: u64 = 200;

/// `weights` is the start of an operand, up to its stride.
fn product(
    kind: &str,
    weights: &str,
    stride: usize,
    [rows, inputs, outputs]: [usize; 3],
) -> Vec<Instruction> {
    let operands = format!("dst=[0:4096] src=[0x100000:4096] step=[0x200000:4] weights={weights}:{stride}]");
    assemble(&format!("matmul.{kind} {operands} rows={rows} inputs={inputs} outputs={outputs}")).unwrap()
}

/// The two products of attention over a block of 256 positions that lies in the scratchpad.
fn attention(rows: usize, key_width: usize, value_width: usize) -> [Vec<Instruction>; 2] {
    let stride = Format::W16.tile_bytes(key_width);
    [
        product("w16.plain", "[0x300000", stride, [rows, key_width, 256]),
        product("w16.transposed", "[0x300000", stride, [rows, 256, value_width]),
    ]
}

fn estimated(machine: &Machine, program: &[Instruction]) -> u64 {
    let limits = Limits { scratchpad_bytes: machine.core.scratchpad.bytes, dram: DRAM };
    let execution = Execution::new(program, limits, &Default::default(), &mut FirstColumns).unwrap();
    execution.estimate(machine).unwrap().total().cycles
}

/// The cycles of one more turn, once many have filled the pipelines.
fn sustained(engine: fn(&Machine, &[Instruction]) -> u64, machine: &Machine, turn: &[Instruction]) -> f64 {
    const TURNS: usize = 16;
    (engine(machine, &turn.repeat(2 * TURNS)) - engine(machine, &turn.repeat(TURNS))) as f64 / TURNS as f64
}

fn busy(machine: &Machine, turn: &[Instruction]) -> f64 {
    turn.iter().map(|instruction| Prices::of(machine).price(&instruction.op, DRAM).busy).sum()
}

#[test]
fn latent_attention_fills_the_array_of_hbm() {
    let [scores, values] = attention(32, 576, 512);
    let pair = [&scores[..], &values].concat();
    let hbm = preset("hbm", &[]);
    // 32 × 576 × 256 products take two passes of 32,768 multipliers, and so do 32 × 256 × 512.
    for (turn, cycles) in [(&scores, 288.0), (&values, 256.0), (&pair, 544.0)] {
        assert_eq!([simulated, estimated].map(|engine| sustained(engine, &hbm, turn).round()), [cycles; 2]);
        assert_eq!(busy(&hbm, turn), cycles);
    }
    // A tile at a time, 36 half-blocks take three steps, and the fetch asks for 512 half-blocks in 32 passes.
    let unpacked = preset("hbm", &["matrix.tile_packing=off"]);
    assert_eq!(sustained(simulated, &unpacked, &scores).round(), 384.0);
    assert_eq!(sustained(simulated, &unpacked, &values).round(), 512.0 + 32.0);
}

#[test]
fn a_narrow_head_is_quick_on_a_huge_array() {
    let pair = attention(16, 128, 128).concat();
    let [packed, unpacked] = ["on", "off"].map(|value| {
        let machine = huge().with_settings(&[format!("matrix.tile_packing={value}")]).unwrap();
        [simulated, estimated].map(|engine| sustained(engine, &machine, &pair))
    });
    println!("{packed:?} against {unpacked:?}");
    assert!(packed.iter().all(|&cycles| cycles < 30.0) && unpacked.iter().all(|&cycles| cycles > 150.0));
}

/// `hbm` with the keys that a product's pace depends on moved far either way.
fn random_machine(rng: &mut ChaCha8Rng) -> Machine {
    let mut machine = preset("hbm", &["scratchpad.bytes=8MiB"]);
    for (key, least, most) in [
        ("matrix.weights_per_cycle", 9, 15),
        ("matrix.rows_per_cycle", 0, 6),
        ("matrix.accumulator_rows", 4, 8),
        ("matrix.output_lanes", 3, 10),
        ("vector.lanes", 8, 14),
        ("scratchpad.read_ports", 0, 2),
        ("stream_buffer.read_bytes_per_cycle", 9, 15),
        ("stream_buffer.bytes", 15, 24),
        ("memory.burst_bytes", 9, 14),
    ] {
        let setting = format!("{key}={}", 1u64 << rng.random_range(least..=most));
        machine = machine.with_settings(&[setting]).unwrap_or(machine);
    }
    machine
}

fn random_product(rng: &mut ChaCha8Rng) -> Vec<Instruction> {
    let format = *Format::ALL.choose(rng).unwrap();
    let is_transposed = !format.has_group_scales() && rng.random_bool(0.7);
    let mut size = |most: usize| match rng.random_bool(0.5) {
        true => most >> rng.random_range(0..5),
        false => rng.random_range(1..=most),
    };
    let [rows, inputs, outputs] = [64, 1024, 1024].map(&mut size);
    let gap = 64 * rng.random_range(0..2);
    let stride = format.tile_bytes(if is_transposed { outputs } else { inputs }) + gap;
    let kind = format!("{format}.{}", if is_transposed { "transposed" } else { "plain" });
    product(&kind, ["[0x300000", "dram[0x100000"].choose(rng).unwrap(), stride, [rows, inputs, outputs])
}

#[test]
fn the_engines_agree_on_wide_machines() {
    let mut errors = Vec::new();
    let mut quicker = 0;
    for seed in 0..SEEDS {
        let rng = &mut ChaCha8Rng::seed_from_u64(seed);
        let machine = random_machine(rng);
        let program = Vec::from_iter((0..rng.random_range(1..12)).flat_map(|_| random_product(rng)));
        let cycles = simulated(&machine, &program);
        errors.push((estimated(&machine, &program) as f64 / cycles as f64 - 1.0).abs());
        let unpacked = machine.with_settings(&["matrix.tile_packing=off"]).unwrap();
        quicker += u64::from(cycles < simulated(&unpacked, &program) * 9 / 10);
    }
    errors.sort_by(f64::total_cmp);
    let [median, most, worst] = [50, 95, 100].map(|percent| errors[(errors.len() - 1) * percent / 100]);
    println!(
        "median {median:.4}, 95th percentile {most:.4}, worst {worst:.4}; {quicker} are quicker for packing"
    );
    assert!(quicker > SEEDS / 4, "too few cases use the rule");
    assert!(median < 0.0045 && most < 0.0375 && worst < 0.125);
}

#[test]
fn doubling_a_resource_slows_no_product() {
    for seed in 0..SEEDS / 2 {
        let rng = &mut ChaCha8Rng::seed_from_u64(seed);
        let machine = random_machine(rng);
        let turn = random_product(rng);
        let before = sustained(simulated, &machine, &turn);
        for name in [
            "matrix.weights_per_cycle",
            "matrix.rows_per_cycle",
            "matrix.output_lanes",
            "stream_buffer.bytes",
            "stream_buffer.read_bytes_per_cycle",
            "scratchpad.read_ports",
            "scratchpad.write_ports",
            "vector.lanes",
            "memory.read_bytes_per_cycle",
        ] {
            let value = (Key::named(name).unwrap().get)(&machine);
            let Ok(doubled) = machine.with_settings(&[format!("{name}={}", 2 * value)]) else { continue };
            let after = sustained(simulated, &doubled, &turn);
            // A deeper adder tree costs a few cycles where the drain's queue is short.
            assert!(after <= 1.03 * before + 1.0, "seed {seed}: twice {name} takes {before} to {after}");
        }
    }
}
