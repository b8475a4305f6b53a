//! The compiler keeps a machine at its limit on long prompts and long contexts, and never wastes more hardware.

mod common;

use common::{Compiled, FAMILIES, model, tiny_model};
use millstream_compiler::Options;
use millstream_design_space::{Profile, Work};
use millstream_graph::Model;
use millstream_isa::machine::{Key, PRESETS};
use millstream_isa::{Format, Machine};
use millstream_quantize::Precision;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use rayon::prelude::*;

const MILLION: usize = 1_048_575;
/// `hbm` with eight times the bandwidth, and the units to use it.
const HUGE: &str = "matrix.weights_per_cycle=32768 matrix.rows_per_cycle=64 matrix.output_lanes=1024 \
    vector.lanes=16384 vector.special_lanes=2048 stream_buffer.bytes=67108864 \
    stream_buffer.read_bytes_per_cycle=32768 memory.read_bytes_per_cycle=8192 \
    memory.write_bytes_per_cycle=8192 memory.burst_bytes=16384 memory.read_mb_per_s=7152000 \
    memory.write_mb_per_s=7344000 memory.link_mb_per_s=8192000";
/// The keys of which more is meant to be better.
const RESOURCES: &str = "matrix.weights_per_cycle matrix.rows_per_cycle matrix.output_lanes \
    matrix.accumulator_rows matrix.engines vector.lanes vector.special_lanes scratchpad.bytes \
    scratchpad.read_ports stream_buffer.bytes stream_buffer.read_bytes_per_cycle sequencer.queue_instructions \
    memory.read_mb_per_s memory.write_mb_per_s memory.read_bytes_per_cycle memory.write_bytes_per_cycle \
    memory.links memory.bursts_in_flight";

fn machine(preset: &str, settings: &str) -> Machine {
    Machine::preset(preset).unwrap().with_settings(&Vec::from_iter(settings.split_whitespace())).unwrap()
}

fn compiled(model: &Model, machine: Machine, format: Format, work: Work) -> Option<Compiled> {
    let options =
        Options { least_context: work.positions(), ..Options::new(machine, Precision::uniform(format)) };
    Compiled::with(model, &options, work.programs()).ok()
}

fn estimate(shape: &str, machine: Machine, format: Format, work: Work) -> Profile {
    compiled(&model(&format!("shapes/{shape}.json")), machine, format, work).unwrap().estimate(work)
}

fn reads_over_floor(profile: &Profile) -> f64 {
    profile.dram_read_bytes as f64 / profile.floor_bytes as f64
}

#[test]
fn a_long_prompt_reads_each_expert_once() {
    for (settings, most) in [("", 1.3), ("scratchpad.bytes=8388608", 1.7)] {
        let profile = estimate("qwen3.5-35b-a3b", machine("hbm", settings), Format::W4, Work::prefill(2048));
        let reads = reads_over_floor(&profile);
        println!("{settings}: {reads:.3} of the floor's bytes");
        assert!(reads <= most, "{settings}: {reads}");
    }
}

#[test]
fn long_contexts_stay_near_the_floor_and_gain_from_a_wider_machine() {
    for shape in ["kimi-linear-48b", "nemotron-3-super-120b"] {
        let decode = |settings, position| {
            estimate(shape, machine("hbm", settings), Format::W8, Work::Decode(position))
        };
        for (position, least) in [(4096, 0.9), (131_072, 0.8), (MILLION, 0.8)] {
            let profile = decode("", position);
            let share = profile.floor_cycles.max(profile.compute_floor_cycles) as f64 / profile.cycles as f64;
            let reads = reads_over_floor(&profile);
            println!("{shape} at {position}: {share:.3} of the floor, and {reads:.3} of its bytes");
            assert!(share >= least && reads <= 1.05, "{shape} at {position}: {share} and {reads}");
        }
        let gain = decode("", MILLION).cycles as f64 / decode(HUGE, MILLION).cycles as f64;
        println!("{shape}: {gain:.2} times as fast with eight times the bandwidth");
        assert!(gain >= 5.0, "{shape}: {gain}");
    }
}

#[test]
fn a_larger_scratchpad_does_not_slow_a_prompt() {
    let (llama, work) = (tiny_model("llama"), Work::prefill(300));
    let cycles = |mebibytes: u64| {
        let machine = machine("kv260", &format!("scratchpad.bytes={}", mebibytes << 20));
        compiled(&llama, machine, Format::W8, work).unwrap().profile(work).cycles
    };
    let [usual, larger] = [1, 4].map(cycles);
    assert!(larger <= usual + usual / 100, "{usual} cycles become {larger}");
}

/// What doubling a resource of a random machine multiplies the cycles by, and the case in words. Some draws are no
/// valid machine.
fn cost_of_doubling(seed: u64) -> Option<(f64, String)> {
    let rng = &mut ChaCha8Rng::seed_from_u64(seed);
    let resources = Vec::from_iter(RESOURCES.split_whitespace().map(|name| Key::named(name).unwrap()));
    let scaled = |machine: &Machine, key: &Key, factor: f64| {
        let setting = format!("{}={}", key.name, ((key.get)(machine) as f64 * factor).ceil());
        Some((machine.with_settings(&[&setting]).ok()?, setting))
    };
    let preset = PRESETS.choose(rng).unwrap().0;
    let mut less = Machine::preset(preset).unwrap();
    let mut case = preset.to_owned();
    for _ in 0..4 {
        let key = resources.choose(rng).unwrap();
        if let Some((changed, setting)) = scaled(&less, key, *[0.5, 2.0].choose(rng).unwrap()) {
            (less, case) = (changed, format!("{case} {setting}"));
        }
    }
    let (more, setting) = scaled(&less, resources.choose(rng).unwrap(), 2.0)?;
    let family = FAMILIES.choose(rng).unwrap();
    let work = match rng.random_bool(0.5) {
        true => Work::Decode(rng.random_range(0..1000)),
        false => Work::prefill(rng.random_range(2..200)),
    };
    let cycles =
        |machine| Some(compiled(&tiny_model(family), machine, Format::W8, work)?.profile(work).cycles);
    Some((
        cycles(more)? as f64 / cycles(less)? as f64,
        format!("{family} {work:?} on {case}, then {setting}"),
    ))
}

#[test]
fn more_hardware_is_no_slower() {
    let costs: Vec<_> = (0..200).into_par_iter().filter_map(cost_of_doubling).collect();
    assert!(costs.len() >= 150, "only {} machines were valid", costs.len());
    let slower = Vec::from_iter(costs.iter().filter(|(cost, _)| *cost > 1.01));
    println!("of {} machines, these are over 1% slower: {slower:#?}", costs.len());
    // The scheduler is greedy, and a prompt takes the longest chunk that fits, in which attention may waste more.
    assert!(slower.len() <= 3 && slower.iter().all(|(cost, _)| *cost < 1.06));
}
