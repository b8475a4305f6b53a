//! The analytic engine against its oracle, the cycle simulator.

mod common;

use common::{Compiled, FAMILIES, check_accounts, kv260, model, tiny_model};
use millstream_compiler::{CompileError, Options};
use millstream_design_space::{ANALYTIC_ERROR, Estimator, ProfileError, Profiler, Programs, Work};
use millstream_graph::Model;
use millstream_image::Recurrence;
use millstream_isa::machine::{Key, Latencies};
use millstream_isa::{Format, Machine};
use millstream_quantize::Precision;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use rayon::prelude::*;

/// The engine was adjusted on the machines of the seeds below this.
const FIRST_HELD_OUT: u64 = 4_000_000;
/// Half the last digit of a stated error.
const ROUNDING: f64 = 0.05;
const PRESETS: [&str; 4] = ["kv260", "tiny", "edge", "hbm"];

/// The keys in the order of their draws, so that a seed gives the same machine however the key table grows.
const DRAWN_KEYS: &str = "version clock_mhz sequencer.queue_instructions sequencer.loop_buffer_instructions
    sequencer.address_bits matrix.weights_per_cycle matrix.rows_per_cycle
    matrix.accumulator_rows matrix.output_lanes matrix.engines matrix.keep_weights
    matrix.input_slices vector.lanes vector.special_lanes vector.row_packing
    scratchpad.bytes scratchpad.banks scratchpad.read_ports scratchpad.write_ports
    stream_buffer.bytes stream_buffer.read_bytes_per_cycle memory.bytes
    memory.read_bytes_per_cycle memory.write_bytes_per_cycle memory.burst_bytes
    memory.bursts_in_flight memory.read_latency_ns memory.write_latency_ns
    memory.read_mb_per_s memory.write_mb_per_s memory.turnaround_ps memory.links
    memory.link_mb_per_s memory.link_pair_mb_per_s memory.link_gap_ps
    memory.whole_blocks sram.bytes sram.own_port bus.cores bus.other_mb_per_s
    host.submission_ns host.task_ns host.chain_tasks host.contention_percent";

/// Where machines are drawn from.
#[derive(Clone, Copy)]
struct Space<'a> {
    presets: &'a [&'a str],
    /// Otherwise the memory's rates and gaps move together, and its bursts and links stay the preset's.
    lopsided: bool,
    most_tokens: usize,
    most_positions: f64,
}

const TINY: Space = Space { presets: &PRESETS, lopsided: false, most_tokens: 60, most_positions: 1e5 };

/// A preset with most keys moved by up to four times either way, and now and then each of the system's.
fn random_machine(rng: &mut ChaCha8Rng, space: Space) -> Machine {
    let mut machine = Machine::preset(space.presets.choose(rng).unwrap()).unwrap();
    let speed = 2f64.powi(rng.random_range(-2..=2));
    let mut set = |key: &str, value: &dyn Fn(&Machine) -> u64| {
        machine = machine.with_settings(&[format!("{key}={}", value(&machine))]).unwrap_or(machine.clone());
    };
    for key in DRAWN_KEYS.split_whitespace().map(|name| Key::named(name).unwrap()) {
        let (factor, is_used) = (2f64.powi(rng.random_range(-2..=2)), rng.random_bool(0.15));
        let choice = rng.random_range(1..=4);
        match key.name {
            "version" | "memory.bytes" | "sequencer.address_bits" | "sequencer.loop_buffer_instructions" => {}
            "matrix.engines" | "matrix.input_slices" | "scratchpad.banks" | "bus.cores" if is_used => {
                set(key.name, &|_| choice)
            }
            "matrix.keep_weights" | "sram.own_port" => set(key.name, &|_| choice % 2),
            "vector.row_packing" if is_used => set(key.name, &|_| 0),
            "memory.whole_blocks" if is_used => {
                set(key.name, &|machine| u64::from(machine.core.vector.lanes <= 128))
            }
            "sram.bytes" if is_used => set(key.name, &|_| 1 << (12 + 4 * choice)),
            "bus.other_mb_per_s" if is_used => {
                set(key.name, &|machine| machine.platform.memory.read_mb_per_s * choice / 5)
            }
            "host.submission_ns" | "host.task_ns" | "host.chain_tasks" | "host.contention_percent"
                if is_used =>
            {
                set(key.name, &|_| 50 * choice)
            }
            "matrix.engines"
            | "matrix.input_slices"
            | "scratchpad.banks"
            | "bus.cores"
            | "vector.row_packing" => {}
            "memory.burst_bytes" | "memory.bursts_in_flight" | "memory.links" if !space.lopsided => {}
            name if name.ends_with("_mb_per_s") && !space.lopsided => {
                set(name, &|machine| ((key.get)(machine) as f64 * speed) as u64)
            }
            name if name.ends_with("_ps") && !space.lopsided => {
                set(name, &|machine| ((key.get)(machine) as f64 / speed).ceil() as u64)
            }
            _ => set(key.name, &|machine| ((key.get)(machine) as f64 * factor).ceil() as u64),
        }
    }
    machine
}

/// The estimate's relative error on a random machine, precision and work, unless the machine or the model is too small.
fn error(model: &Model, seed: u64, space: Space) -> Option<(f64, String)> {
    let rng = &mut ChaCha8Rng::seed_from_u64(seed);
    let (machine, format) = (random_machine(rng, space), *Precision::WEIGHT_FORMATS.choose(rng).unwrap());
    let options = Options {
        recurrence: *Recurrence::ALL.choose(rng).unwrap(),
        ..Options::new(machine, Precision::uniform(format))
    };
    let position = space.most_positions.powf(rng.random_range(0.0..1.0)) as usize;
    let prompt = Work::Prefill(rng.random_range(2..space.most_tokens), usize::MAX);
    let work = *[Work::Decode(position), Work::Decode(position), prompt, prompt, Work::Round(position)]
        .choose(rng)
        .unwrap();
    let options = Options { least_context: work.positions(), ..options };
    let case = format!("seed {seed}: {} in {format}, {work:?}", model.architecture);
    let programs = match Programs::compile(model, &options, work.programs()) {
        Ok(programs) => programs,
        Err(
            CompileError::Scratchpad { .. } | CompileError::Dram { .. } | CompileError::LoopBuffer { .. },
        ) => return None,
        Err(error) => panic!("{case}: {error}"),
    };
    let estimate = match Estimator::new(&programs, work, &Default::default(), 0) {
        Ok(estimator) => estimator.profile(&options.machine).unwrap(),
        // The scratchpad holds one token, and a round has two.
        Err(ProfileError::NoProgram { rows: 2, .. }) => return None,
        Err(error) => panic!("{case}: {error}"),
    };
    let simulated = Profiler::new(&programs).run(work).unwrap();
    check_accounts(&estimate, &case);
    if estimate.calls <= 9 {
        let counts = |profile: &millstream_design_space::Profile| {
            (profile.dram_read_bytes, profile.dram_write_bytes, profile.executed_instructions, profile.flops)
        };
        assert_eq!(counts(&estimate), counts(&simulated), "{case}");
    }
    Some((estimate.cycles as f64 / simulated.cycles as f64 - 1.0, case))
}

/// Holds the errors on so many unseen machines to a row of the table in `docs/timing.md`: the machines that were large
/// enough, and in percent the median, the 95th percentile and the worst.
fn check_errors(models: &[Model], machines: u64, space: Space, (large_enough, stated): (usize, [f64; 3])) {
    let case = |seed: u64| error(&models[seed as usize % models.len()], seed, space);
    let mut errors: Vec<_> =
        (FIRST_HELD_OUT..FIRST_HELD_OUT + machines).into_par_iter().filter_map(case).collect();
    errors.sort_by(|a, b| a.0.abs().total_cmp(&b.0.abs()));
    errors
        .iter()
        .filter(|(error, _)| error.abs() > 0.1)
        .for_each(|(error, case)| println!("{:+.1}% {case}", 100.0 * error));
    let ranked =
        [0.5, 0.95, 1.0].map(|rank| errors[((errors.len() - 1) as f64 * rank).round() as usize].0.abs());
    println!(
        "{} machines: the median, the 95th percentile and the worst are {:.1?}%",
        errors.len(),
        ranked.map(|error| 100.0 * error)
    );
    assert_eq!(errors.len(), large_enough, "the others of {machines} were too small");
    assert!(
        ranked.iter().zip(stated).all(|(error, stated)| 100.0 * error < stated + ROUNDING),
        "{stated:?} are stated"
    );
}

#[test]
fn tiny_models_on_unseen_machines() {
    check_errors(&FAMILIES.map(tiny_model), 200, TINY, (200, [0.9, 6.7, 15.5]));
}

#[test]
#[ignore = "takes a minute"]
fn the_tail_of_a_thousand_lopsided_machines() {
    check_errors(&FAMILIES.map(tiny_model), 1000, Space { lopsided: true, ..TINY }, (1000, [0.9, 6.7, 20.4]));
}

#[test]
#[ignore = "takes minutes"]
fn published_shapes_on_unseen_machines() {
    let shapes =
        |names: &[&str]| Vec::from_iter(names.iter().map(|name| model(&format!("shapes/{name}.json"))));
    check_errors(
        &shapes(&["qwen3-0.6b", "qwen3.5-0.8b", "gemma-3-1b"]),
        24,
        Space { presets: &["kv260", "hbm"], most_tokens: 12, most_positions: 2e4, ..TINY },
        (24, [0.1, 3.0, 3.3]),
    );
    check_errors(
        &shapes(&["kimi-linear-48b", "nemotron-3-nano-30b"]),
        16,
        Space { presets: &["hbm"], most_tokens: 24, ..TINY },
        (16, [0.4, 0.7, 2.2]),
    );
}

#[test]
fn a_long_prompt_is_sampled_and_still_adds_up() {
    let (compiled, work) = (Compiled::tiny("qwen3_5_moe", kv260(&[])), Work::Prefill(600, 8));
    let (estimate, simulated) = (compiled.estimate(work), compiled.profile(work));
    check_accounts(&estimate, "estimated");
    assert!((estimate.cycles as f64 / simulated.cycles as f64 - 1.0).abs() < ANALYTIC_ERROR);
    assert_eq!((estimate.calls, estimate.flops), (simulated.calls, simulated.flops));
    for (estimate, simulated) in estimate.operators.iter().zip(&simulated.operators).take(3) {
        assert!(
            estimate.name == simulated.name && (estimate.cycle_share - simulated.cycle_share).abs() < 0.02,
            "{estimate:?} {simulated:?}"
        );
    }
}

#[test]
fn a_long_loop_is_measured_once_its_fetch_has_settled() {
    for (family, position) in [("kimi_linear", (1 << 20) - 1), ("qwen3_5", 200_000), ("llama", 8000)] {
        let options = Options {
            least_context: position + 1,
            ..Options::new(Machine::preset("hbm").unwrap(), Precision::uniform(Format::W8))
        };
        let (work, programs) = (
            Work::Decode(position),
            Programs::compile(&tiny_model(family), &options, Work::Decode(0).programs()).unwrap(),
        );
        let (estimate, _) = Estimator::new(&programs, work, &Default::default(), 0)
            .unwrap()
            .cycles(&options.machine)
            .unwrap();
        let error = estimate as f64 / Profiler::new(&programs).run(work).unwrap().cycles as f64 - 1.0;
        assert!(error.abs() < ANALYTIC_ERROR, "{family}: {error}");
    }
}

#[test]
fn a_million_positions_cost_what_their_cache_does() {
    let options = Options {
        context: Some(1 << 20),
        ..Options::new(Machine::preset("hbm").unwrap(), Precision::uniform(Format::W8))
    };
    let programs =
        Programs::compile(&model("shapes/kimi-linear-48b.json"), &options, Work::Prefill(0, 0).programs())
            .unwrap();
    let estimate = |work| {
        Estimator::new(&programs, work, &Default::default(), 0).unwrap().profile(&options.machine).unwrap()
    };
    let [half, whole] = [1 << 19, (1 << 20) - 1].map(|position| estimate(Work::Decode(position)));
    let attention = |profile: &millstream_design_space::Profile| {
        profile.operators.iter().find(|share| share.name == "attention.core").unwrap().cycles as f64
    };
    assert!((attention(&whole) / attention(&half) - 2.0).abs() < 0.01);
    check_accounts(&whole, "decode");
    check_accounts(&estimate(Work::Prefill(1 << 20, usize::MAX)), "prefill");
}

#[test]
fn an_estimate_on_a_crowded_bus_is_not_below_its_floor() {
    let work = Work::Decode(16);
    let compiled =
        Compiled::new(&model("shapes/qwen3.5-0.8b.json"), kv260(&[]), Format::W8, work.programs()).unwrap();
    let estimator = Estimator::new(&compiled, work, &Default::default(), 0).unwrap();
    for setting in ["bus.other_mb_per_s=9700", "bus.other_mb_per_s=12300", "bus.cores=5", "bus.cores=1024"] {
        let machine = kv260(&[setting]);
        let estimate = estimator.profile(&machine).unwrap();
        check_accounts(&estimate, setting);
        assert_eq!(
            estimator.cycles(&machine).unwrap(),
            (estimate.cycles, estimate.floor_cycles),
            "{setting}"
        );
    }
}

#[test]
fn both_engines_follow_the_cores_latencies() {
    let fields: [fn(&mut Latencies) -> &mut u64; 8] = [
        |all| &mut all.start,
        |all| &mut all.check,
        |all| &mut all.read,
        |all| &mut all.sums,
        |all| &mut all.drain,
        |all| &mut all.arithmetic,
        |all| &mut all.reduce,
        |all| &mut all.store,
    ];
    // Memory hides no latency in a prefill, and routing drains the sequencer's pipeline.
    let work = Work::Prefill(16, 16);
    let compiled = Compiled::tiny("qwen3_5_moe", kv260(&[]));
    let estimator = Estimator::new(&compiled, work, &Default::default(), 0).unwrap();
    let cycles = |machine: &Machine| {
        [
            Profiler { machine, ..compiled.profiler() }.run(work).unwrap().cycles,
            estimator.cycles(machine).unwrap().0,
        ]
    };
    let before = cycles(&kv260(&[]));
    for (number, field) in fields.into_iter().enumerate() {
        let mut machine = kv260(&[]);
        // A short delay at the start, or in a store, hides behind other work.
        *field(&mut machine.core.latencies) += if matches!(number, 0 | 7) { 1000 } else { 16 };
        let after = cycles(&machine);
        assert!(after[0] > before[0] && after[1] > before[1], "latency {number}: {before:?} to {after:?}");
    }
}
