//! The analytic engine against its oracle, the cycle simulator.

mod common;

use common::random::{Case, Space, TINY};
use common::{Compiled, FAMILIES, check_accounts, kv260, model, preset, tiny_model};
use millstream_compiler::Options;
use millstream_design_space::{ANALYTIC_ERROR, Engine, Profile, Profiler, Programs, Work};
use millstream_graph::Model;
use millstream_isa::machine::Latencies;
use millstream_isa::{Format, Machine};
use millstream_quantize::Precision;
use rayon::prelude::*;

/// The engine and its range were adjusted on the machines of the seeds below this.
const FIRST_HELD_OUT: u64 = 7_000_000;
/// Half the last digit of a stated error.
const ROUNDING: f64 = 0.05;
/// Longer cases would take the simulator too long.
const MOST_CYCLES: u64 = 30_000_000;

/// The closed forms against the simulator, on one case.
struct Error {
    share: f64,
    is_in_range: bool,
    case: String,
}

fn error(programs: &Programs, work: Work, case: String) -> Option<Error> {
    let workload = programs.workload(work).unwrap();
    let estimate = workload.estimate().unwrap();
    check_accounts(&estimate, &case);
    let simulated = (estimate.cycles <= MOST_CYCLES).then(|| workload.simulate().unwrap())?;
    check_accounts(&simulated, &case);
    if estimate.calls <= 9 {
        let counts = |profile: &Profile| {
            (profile.dram_read_bytes, profile.dram_write_bytes, profile.executed_instructions, profile.flops)
        };
        assert_eq!(counts(&estimate), counts(&simulated), "{case}");
    }
    let share = estimate.cycles as f64 / simulated.cycles as f64 - 1.0;
    Some(Error { share, is_in_range: estimate.out_of_range.is_none(), case })
}

/// A count of cases, and in percent their median, 95th percentile and worst error.
type Figures = (usize, [f64; 3]);

/// Holds errors to a row of the table in `docs/timing.md`: those in range, and then the others.
fn check_errors(mut errors: Vec<Error>, stated: [Figures; 2]) {
    errors.sort_by(|a, b| a.share.abs().total_cmp(&b.share.abs()));
    let found = [true, false].map(|is_in_range| {
        let own = Vec::from_iter(errors.iter().filter(|error| error.is_in_range == is_in_range));
        own.last().iter().for_each(|worst| println!("{:+.1}% {}", 100.0 * worst.share, worst.case));
        let at = |rank: f64| own.get(((own.len().max(1) - 1) as f64 * rank).round() as usize);
        (own.len(), [0.5, 0.95, 1.0].map(|rank| at(rank).map_or(0.0, |error| 100.0 * error.share.abs())))
    });
    println!("{found:.1?}");
    for ((count, errors), (stated_count, stated)) in found.into_iter().zip(stated) {
        let holds = errors.iter().zip(stated).all(|(error, stated)| *error < stated + ROUNDING);
        assert!(count == stated_count && holds, "{found:.1?}");
    }
}

fn on_unseen_machines(models: &[Model], machines: u64, space: Space) -> Vec<Error> {
    let case = |seed: u64| {
        let Case { programs, work, name, .. } =
            Case::draw(&models[seed as usize % models.len()], seed, space)?;
        error(&programs, work, name)
    };
    (FIRST_HELD_OUT..FIRST_HELD_OUT + machines).into_par_iter().filter_map(case).collect()
}

fn shapes(names: &[&str]) -> Vec<Model> {
    names.iter().map(|name| model(&format!("shapes/{name}.json"))).collect()
}

#[test]
fn tiny_models_on_unseen_machines() {
    check_errors(
        on_unseen_machines(
            &FAMILIES.map(tiny_model),
            200,
            Space { formats: &Precision::WEIGHT_FORMATS, ..TINY },
        ),
        [(22, [0.2, 1.5, 1.5]), (175, [0.6, 4.9, 11.9])],
    );
}

#[test]
#[ignore = "takes a minute"]
fn the_tail_of_a_thousand_lopsided_machines() {
    let errors = on_unseen_machines(&FAMILIES.map(tiny_model), 1000, Space { lopsided: true, ..TINY });
    check_errors(errors, [(120, [0.1, 1.7, 7.0]), (862, [0.6, 4.8, 19.6])]);
}

#[test]
#[ignore = "takes minutes"]
fn published_shapes_on_unseen_machines() {
    let models =
        shapes(&["qwen3-0.6b", "qwen3.5-0.8b", "gemma-3-1b", "kimi-linear-48b", "nemotron-3-nano-30b"]);
    let space = Space { presets: &["kv260", "hbm", "huge"], most_tokens: 24, ..TINY };
    check_errors(on_unseen_machines(&models, 100, space), [(26, [0.0, 1.3, 3.4]), (41, [0.2, 4.4, 6.0])]);
}

#[test]
#[ignore = "takes a minute"]
fn a_million_positions_on_the_widest_machines() {
    let changes: [(&str, &[&str]); 5] = [
        ("hbm", &[]),
        ("huge", &[]),
        ("huge", &["memory.bursts_in_flight=4096"]),
        ("huge", &["memory.bursts_in_flight=4096", "clock_mhz=2000", "memory.link_gap_ps=100"]),
        ("huge", &["matrix.engines=8"]),
    ];
    let models = shapes(&["kimi-linear-48b", "nemotron-3-nano-30b", "qwen3.5-35b-a3b"]);
    let cases = Vec::from_iter(models.iter().flat_map(|model| changes.map(|change| (model, change))));
    let case = |&(model, (name, settings)): &(&Model, (&str, &[&str]))| {
        let (machine, work) = (preset(name).with_settings(settings).unwrap(), Work::Decode((1 << 20) - 1));
        let options =
            Options { least_context: 1 << 20, ..Options::new(machine, Precision::uniform(Format::W8)) };
        let programs = Programs::compile(model, &options, work.programs()).unwrap();
        error(&programs, work, format!("{} on {name} with {settings:?}", model.architecture))
    };
    check_errors(
        cases.par_iter().filter_map(case).collect(),
        [(4, [2.7, 7.3, 7.3]), (11, [2.7, 15.0, 15.0])],
    );
}

#[test]
fn out_of_range_short_work_is_simulated_and_long_work_says_so() {
    let compiled = Compiled::tiny("llama", preset("hbm"));
    let workload = compiled.calls(Work::Decode(16));
    let timed = workload.time(Engine::Analytic, Profiler::default()).unwrap();
    assert_eq!((timed.engine, timed.cycles), (Engine::Cycle, workload.simulate().unwrap().cycles));
    assert!(timed.to_string().contains("out of the analytic engine's range"), "{timed}");

    let starved =
        ["scratchpad.read_ports=1", "vector.lanes=1024", "memory.read_bytes_per_cycle=4096", "clock_mhz=250"];
    let (machine, work) = (preset("hbm").with_settings(&starved).unwrap(), Work::Decode((1 << 20) - 1));
    let options = Options { least_context: 1 << 20, ..Options::new(machine, Precision::uniform(Format::W8)) };
    let programs = Programs::compile(&shapes(&["qwen3-0.6b"])[0], &options, work.programs()).unwrap();
    let timed = programs.workload(work).unwrap().time(Engine::Analytic, Profiler::default()).unwrap();
    assert!(timed.engine == Engine::Analytic && timed.to_string().contains("may be out by"), "{timed}");
}

#[test]
fn a_long_prompt_is_sampled_and_still_adds_up() {
    let (compiled, work) = (Compiled::tiny("qwen3_5_moe", kv260(&[])), Work::prefill_in_chunks(600, 8));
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
        let workload = programs.workload(work).unwrap();
        let error =
            workload.estimate().unwrap().cycles as f64 / workload.simulate().unwrap().cycles as f64 - 1.0;
        assert!(error.abs() < 0.05, "{family}: {error}");
    }
}

#[test]
fn a_million_positions_cost_what_their_cache_does() {
    let options = Options {
        context: Some(1 << 20),
        ..Options::new(Machine::preset("hbm").unwrap(), Precision::uniform(Format::W8))
    };
    let programs =
        Programs::compile(&model("shapes/kimi-linear-48b.json"), &options, Work::prefill(0).programs())
            .unwrap();
    let estimate = |work| programs.workload(work).unwrap().estimate().unwrap();
    let [half, whole] = [1 << 19, (1 << 20) - 1].map(|position| estimate(Work::Decode(position)));
    let attention = |profile: &Profile| {
        profile.operators.iter().find(|share| share.name == "attention.core").unwrap().cycles as f64
    };
    assert!((attention(&whole) / attention(&half) - 2.0).abs() < 0.01);
    check_accounts(&whole, "decode");
    check_accounts(&estimate(Work::prefill(1 << 20)), "prefill");
}

#[test]
fn an_estimate_on_a_crowded_bus_is_not_below_its_floor() {
    let work = Work::Decode(16);
    let compiled =
        Compiled::new(&model("shapes/qwen3.5-0.8b.json"), kv260(&[]), Format::W8, work.programs()).unwrap();
    for setting in ["bus.other_mb_per_s=9700", "bus.other_mb_per_s=12300", "bus.cores=5", "bus.cores=1024"] {
        check_accounts(&compiled.calls(work).on(&kv260(&[setting])).estimate().unwrap(), setting);
    }
}

#[test]
fn both_engines_follow_the_cores_latencies() {
    let fields: [fn(&mut Latencies) -> &mut u64; 8] = [
        |all| &mut all.start,
        |all| &mut all.check,
        |all| &mut all.scratchpad,
        |all| &mut all.dot,
        |all| &mut all.to_f32,
        |all| &mut all.f32_multiply,
        |all| &mut all.f32_add,
        |all| &mut all.parabola,
    ];
    // Memory hides no latency in a prefill, and routing drains the sequencer's pipeline.
    let work = Work::prefill_in_chunks(16, 16);
    let compiled = Compiled::tiny("qwen3_5_moe", kv260(&[]));
    let cycles = |machine: &Machine| {
        let workload = compiled.calls(work).on(machine);
        [workload.simulate(), workload.estimate()].map(|profile| profile.unwrap().cycles)
    };
    let before = cycles(&kv260(&[]));
    for (number, field) in fields.into_iter().enumerate() {
        let mut machine = kv260(&[]);
        // A short delay at the start hides behind the first reads of DRAM.
        *field(&mut machine.core.latencies) += if number == 0 { 1000 } else { 4 };
        let after = cycles(&machine);
        assert!(after[0] > before[0] && after[1] > before[1], "latency {number}: {before:?} to {after:?}");
    }
}
