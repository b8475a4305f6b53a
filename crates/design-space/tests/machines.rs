//! Every key of the machine matters, and no valid machine breaks the simulator.

mod common;

use common::{Compiled, FAMILIES, check_accounts, kv260, tiny_model};
use millstream_compiler::{CompileError, Options};
use millstream_cost_model::{Dram, DramModel, TimingError};
use millstream_design_space::{ProfileError, Profiler, Work};
use millstream_isa::machine::{Allowed, KEYS, PRESETS, Platform};
use millstream_isa::{Format, Machine};
use millstream_quantize::Precision;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

/// Keys that only decide what is accepted, each with a value that is not.
const REFUSING: [(&str, u64); 3] =
    [("version", 2), ("memory.bytes", 1 << 16), ("sequencer.address_bits", 20)];
/// Keys that matter only beside others.
const NEEDING: [(&str, &[&str]); 7] = [
    ("matrix.keep_weights", &["matrix.accumulator_rows=4"]),
    (
        "matrix.tile_packing",
        &[
            "matrix.weights_per_cycle=4096",
            "stream_buffer.read_bytes_per_cycle=4096",
            "matrix.output_lanes=128",
        ],
    ),
    ("vector.row_packing", &["vector.lanes=256"]),
    ("sram.bytes", &["bus.other_mb_per_s=11000"]),
    ("sram.own_port", &["sram.bytes=1e6"]),
    ("host.chain_tasks", &["host.submission_ns=1000"]),
    ("host.contention_percent", &["host.submission_ns=1000", "bus.other_mb_per_s=1000"]),
];
/// This key matters only to a memory that knows addresses.
const ADDRESSED: &str = "memory.deal_rows";
const RANDOM_MACHINES: u64 = 200;

#[test]
fn every_key_changes_a_result() {
    let (model, work) = (tiny_model("qwen3_5_moe"), Work::prefill(24));
    let cycles_with = |base: &Machine, name: &str, value: u64| {
        let machine = base.with_settings(&[format!("{name}={value}")]).map_err(|error| error.to_string())?;
        let compiled = Compiled::new(&model, machine, Format::W8, work.programs());
        let compiled = compiled.map_err(|error| error.to_string())?;
        let dram = (name == ADDRESSED).then_some(DramModel::Banked(Dram::Ddr4));
        Ok::<_, String>(Profiler { dram, ..Profiler::default() }.run(&compiled.calls(work)).unwrap().cycles)
    };
    for key in KEYS {
        if let Some(&(name, value)) = REFUSING.iter().find(|(name, _)| *name == key.name) {
            let refusal = cycles_with(&kv260(&[]), name, value).unwrap_err();
            assert!(refusal.contains(name), "{refusal}");
        } else {
            let base =
                kv260(NEEDING.iter().find(|(name, _)| *name == key.name).map_or(&[], |(_, others)| others));
            let value = (key.get)(&base);
            let usual = cycles_with(&base, key.name, value).unwrap();
            let mut others =
                (1..=6).flat_map(|shift| [value >> shift, value << shift]).chain([1, 10_000, 1_000_000]);
            let matters =
                others.any(|other| cycles_with(&base, key.name, other).is_ok_and(|cycles| cycles != usual));
            assert!(matters, "no value of `{}` changes the cycles", key.name);
        }
    }
}

/// Spread evenly over the orders of magnitude, and often at an end of the range.
fn random_value(allowed: Allowed, rng: &mut ChaCha8Rng) -> u64 {
    let (least, most) = match allowed {
        Allowed::Switch => return rng.random_range(0..2),
        Allowed::Between(least, most)
        | Allowed::PowerOfTwo(least, most)
        | Allowed::Multiple(least, most)
        | Allowed::Width(least, _, most) => (least.max(1), most),
    };
    let exponent = rng.random_range(-0.15..1.15);
    let value = ((least as f64 * (most as f64 / least as f64).powf(exponent)) as u64).clamp(least, most);
    match allowed {
        Allowed::Between(..) | Allowed::Switch => value,
        Allowed::PowerOfTwo(..) => value.next_power_of_two(),
        Allowed::Width(_, unit, _) if value < unit => value.next_power_of_two(),
        Allowed::Multiple(unit, _) | Allowed::Width(_, unit, _) => value.next_multiple_of(unit),
    }
}

/// Whether a line of memory takes few enough cycles for a test.
fn is_quick(Machine { core, platform, experiments }: &Machine) -> bool {
    let Platform { clock_mhz, memory, bus, host } = platform;
    let mut rates = vec![memory.read_mb_per_s, memory.write_mb_per_s, memory.link_mb_per_s];
    rates.extend((memory.link_pair_mb_per_s > 0).then_some(memory.link_pair_mb_per_s));
    let latency_ps = 1000 * memory.read_latency_ns.max(memory.write_latency_ns);
    let delay_ps = memory.turnaround_ps + memory.link_gap_ps + latency_ps / core.port.bursts_in_flight.min(8);
    let hosting_ns = host.submission_ns.max(host.task_ns) * (1 + host.contention_percent / 100);
    rates.iter().all(|rate| *rate >= clock_mhz * bus.cores)
        && 2 * bus.other_mb_per_s <= memory.read_mb_per_s
        && hosting_ns * clock_mhz <= 100_000_000
        && (!experiments.whole_blocks || core.vector.lanes <= 64)
        && delay_ps * clock_mhz <= 64_000_000
}

/// A preset with about half of its keys changed.
fn random_machine(rng: &mut ChaCha8Rng) -> Machine {
    let mut machine = Machine::preset(PRESETS[rng.random_range(0..PRESETS.len())].0).unwrap();
    for _ in 0..KEYS.len() {
        let key = KEYS[rng.random_range(0..KEYS.len())];
        let changed = machine.with_settings(&[format!("{}={}", key.name, random_value(key.allowed, rng))]);
        machine = changed.ok().filter(is_quick).unwrap_or(machine);
    }
    machine
}

#[test]
fn random_machines_finish_and_add_up() {
    let (models, mut simulated) = (FAMILIES.map(tiny_model), Vec::new());
    for seed in 0..RANDOM_MACHINES {
        let rng = &mut ChaCha8Rng::seed_from_u64(seed);
        let (machine, family) = (random_machine(rng), seed as usize % FAMILIES.len());
        let format = Precision::WEIGHT_FORMATS[rng.random_range(0..Precision::WEIGHT_FORMATS.len())];
        let position = rng.random_range(0..300);
        let work = [Work::Decode(position), Work::prefill_in_chunks(7, 4), Work::Round(position)]
            [rng.random_range(0..3)];
        let case = format!("seed {seed}: {} in {format}, {work:?}, {machine:?}", FAMILIES[family]);
        let options = Options {
            least_context: work.positions(),
            ..Options::new(machine.clone(), Precision::uniform(format))
        };
        match Compiled::with(&models[family], &options, work.programs()) {
            Ok(compiled) => match compiled.workload(work).and_then(|workload| workload.simulate()) {
                Ok(profile) => {
                    check_accounts(&profile, &case);
                    let estimate = compiled.estimate(work);
                    assert!(
                        (estimate.cycles as f64 / profile.cycles as f64).ln().abs() < 0.7,
                        "{estimate}\n{profile}\n{case}"
                    );
                    simulated.push(machine);
                }
                Err(error) => assert!(matches!(error, ProfileError::NoProgram { .. }), "{error}; {case}"),
            },
            Err(
                CompileError::Scratchpad { .. } | CompileError::Dram { .. } | CompileError::LoopBuffer { .. },
            ) => {}
            Err(error) => panic!("{error}; {case}"),
        }
    }
    println!("{} of {RANDOM_MACHINES} machines held their model", simulated.len());
    assert!(simulated.len() as u64 >= RANDOM_MACHINES / 3);
    for key in KEYS.iter().filter(|key| key.name != "version") {
        let values: std::collections::BTreeSet<_> = simulated.iter().map(key.get).collect();
        assert!(
            values.len() > if key.allowed.contains(2) || key.allowed.contains(1 << 12) { 3 } else { 1 },
            "`{}` was only {values:?}",
            key.name
        );
    }
}

#[test]
fn a_memory_too_slow_to_simulate_is_reported() {
    let machine = kv260(&["clock_mhz=10000", "memory.read_mb_per_s=1", "memory.burst_bytes=65536"]);
    let result = Compiled::tiny("llama", machine).calls(Work::Decode(0)).simulate();
    assert!(matches!(result, Err(ProfileError::Timing(TimingError::Stuck(0)))), "{result:?}");
}
