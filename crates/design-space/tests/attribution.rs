//! The operator table and the bottleneck must predict what a change to the machine does.

mod common;

use common::random::{Case, Space, TINY};
use common::{Compiled, FAMILIES, check_accounts, kv260, model, preset, tiny_model};
use millstream_compiler::Options;
use millstream_design_space::{Engine, Inquiry, Profile, Profiler, Programs, Resource, Share, Work};
use millstream_graph::Model;
use millstream_isa::machine::Key;
use millstream_isa::{Format, Machine};
use rayon::prelude::*;

/// Short enough to simulate a dozen times.
const SHORT: Space = Space { most_tokens: 24, most_positions: 3e3, ..TINY };

fn inquire(model: &Model, options: &Options, programs: &Programs, work: Work) -> Profile {
    let inquiry = Inquiry { source: Some((model, options)), ..Inquiry::new(Engine::Cycle) };
    inquiry.profile(&programs.workload(work).unwrap(), Profiler::default()).unwrap()
}

fn cycles_on(machine: Machine, model: &Model, options: &Options, work: Work) -> u64 {
    let programs =
        Programs::compile(model, &Options { machine, ..options.clone() }, work.programs()).unwrap();
    programs.workload(work).unwrap().simulate().unwrap().cycles
}

/// From the keys, and not from what the profile says of them.
fn check_roofs(profile: &Profile, machine: &Machine, case: &str) {
    let memory = &machine.platform.memory;
    let bytes_per_cycle =
        memory.read_mb_per_s.max(memory.write_mb_per_s) as f64 / machine.platform.clock_mhz as f64;
    let matrix = &machine.core.matrix;
    let multipliers = machine.experiments.engines * matrix.weights_per_cycle * matrix.rows_per_cycle;
    let peak_flops = 2.0 * multipliers.max(machine.core.vector.lanes) as f64;
    let at_roof =
        |share: &Share| (share.dram_bytes as f64 / bytes_per_cycle).max(share.flops as f64 / peak_flops);
    // Operators that keep DRAM and the multipliers at work at once can need more cycles than there are to share out.
    let of_layers = profile.layers.iter().flat_map(|layer| &layer.operators);
    let excess = (of_layers.map(at_roof).sum::<f64>() / profile.cycles as f64).max(1.0);
    for share in &profile.operators {
        let allowed = if excess > 1.0 { 1.02 * excess } else { 1.001 };
        assert!(at_roof(share) <= allowed * (share.cycles + 1) as f64, "{}: {profile}\n{case}", share.name);
    }
    if excess > 1.0 {
        println!("The roofs come to {excess:.3} of the cycles in {case}");
    }
}

/// The keys that a user would double, or for the last two halve, without being told how by the product.
fn twice(resource: Resource, machine: &Machine) -> Option<Machine> {
    let (doubled, halved) = match resource {
        Resource::Memory => (
            "memory.read_mb_per_s memory.write_mb_per_s memory.link_mb_per_s memory.link_pair_mb_per_s \
             memory.read_bytes_per_cycle memory.write_bytes_per_cycle memory.bursts_in_flight",
            "memory.link_gap_ps",
        ),
        Resource::Matrix => {
            ("matrix.weights_per_cycle matrix.output_lanes stream_buffer.read_bytes_per_cycle", "")
        }
        Resource::Vector => ("vector.lanes vector.special_lanes", ""),
        Resource::Sequencer => (
            "sequencer.queue_instructions sequencer.loop_buffer_instructions",
            "host.submission_ns host.task_ns",
        ),
        Resource::Latency => ("", "memory.read_latency_ns memory.write_latency_ns memory.turnaround_ps"),
    };
    let moved = |names: &str, to: fn(u64) -> u64| {
        let keys = names.split_whitespace().map(|name| Key::named(name).unwrap());
        Vec::from_iter(
            keys.map(|key| format!("{}={}", key.name, key.allowed.at_most(to((key.get)(machine))))),
        )
    };
    let mut settings = [moved(doubled, |value| 2 * value), moved(halved, |value| value.div_ceil(2))].concat();
    machine.with_settings(&settings).ok().or_else(|| {
        settings.extend(moved("stream_buffer.bytes", |value| 2 * value));
        machine.with_settings(&settings).ok()
    })
}

fn check_random_cases(seeds: std::ops::Range<u64>) -> Vec<Resource> {
    let models = FAMILIES.map(tiny_model);
    let check = |seed: u64| {
        let model = &models[seed as usize % models.len()];
        let Case { options, programs, work, name } = Case::draw(model, seed, SHORT)?;
        let machine = &options.machine;
        let profile = inquire(model, &options, &programs, work);
        check_accounts(&profile, &name);
        check_roofs(&profile, machine, &name);
        check_roofs(&programs.workload(work).unwrap().estimate().unwrap(), machine, &name);

        let doubled =
            |resource| twice(resource, machine).map(|changed| cycles_on(changed, model, &options, work));
        let cycles = Resource::ALL.map(|resource| doubled(resource).unwrap_or(profile.cycles));
        let bound = profile.bottleneck.as_ref().unwrap().bound;
        let fewest = cycles.into_iter().min().unwrap();
        assert!(cycles[bound as usize] as f64 <= 1.02 * fewest as f64, "{cycles:?} {profile}\n{name}");
        Some(bound)
    };
    seeds.into_par_iter().filter_map(check).collect()
}

#[test]
fn no_operator_is_above_a_roof_and_the_bound_gains_the_most() {
    let bounds = check_random_cases(0..48);
    for resource in [Resource::Memory, Resource::Matrix, Resource::Vector, Resource::Latency] {
        assert!(bounds.contains(&resource), "{bounds:?}");
    }
}

#[test]
#[ignore = "takes minutes"]
fn the_same_on_five_hundred_more_cases() {
    assert_eq!(check_random_cases(1000..1500).len(), 500);
}

#[test]
fn prefetched_weights_and_state_are_charged_their_time_on_the_bus() {
    let (qwen, work) = (model("shapes/qwen3.5-0.8b.json"), Work::Decode(2048));
    for name in ["hbm", "edge"] {
        let compiled = Compiled::new(&qwen, preset(name), Format::W8, work.programs()).unwrap();
        let profile = if name == "hbm" { compiled.profile(work) } else { compiled.estimate(work) };
        for share in &profile.operators {
            assert!((share.cycle_share - share.byte_share).abs() < 0.005, "{name}: {profile}");
        }
    }
}

#[test]
fn each_listed_change_gives_what_running_it_gives() {
    let (model, work) = (tiny_model("qwen3_5"), Work::prefill(64));
    let options = Options::new(kv260(&[]), millstream_quantize::Precision::uniform(Format::W8));
    let profile =
        inquire(&model, &options, &Programs::compile(&model, &options, work.programs()).unwrap(), work);
    let changes = &profile.bottleneck.as_ref().unwrap().changes;
    assert!(changes.len() == 3 && changes.is_sorted_by(|one, next| one.speedup >= next.speedup), "{profile}");
    for change in changes.iter().filter(|change| !change.settings[0].starts_with("recurrence")) {
        let cycles =
            cycles_on(options.machine.with_settings(&change.settings).unwrap(), &model, &options, work);
        assert_eq!((change.cycles, change.speedup), (cycles, profile.cycles as f64 / cycles as f64));
    }
}

#[test]
fn a_host_that_starts_each_product_binds_the_sequencer() {
    let compiled = Compiled::tiny("llama", preset("rk3588"));
    let profile =
        Inquiry::new(Engine::Cycle).profile(&compiled.calls(Work::Decode(16)), Profiler::default()).unwrap();
    assert!(
        profile.to_string().starts_with("The sequencer binds: it issues or waits for the host"),
        "{profile}"
    );
}

#[test]
fn the_floor_names_the_key_and_the_bytes_that_set_it() {
    let (qwen, work) = (model("shapes/qwen3.5-0.8b.json"), Work::Decode(2048));
    let compiled = Compiled::new(&qwen, preset("hbm"), Format::W8, work.programs()).unwrap();
    let plain = compiled.estimate(work);
    let (read, written) = (plain.floor_read_bytes, plain.floor_write_bytes);
    let in_flight = 8.0 * 2048.0 / (89.0 + 2.0);
    let cases: [(&[&str], &str, u64, f64); 7] = [
        (&[], "memory.read_mb_per_s", read, 894.0),
        (&["memory.write_mb_per_s=10000"], "memory.write_mb_per_s", written, 10.0),
        (
            &["memory.write_mb_per_s=10000", "memory.read_mb_per_s=1788000"],
            "memory.write_mb_per_s",
            written,
            10.0,
        ),
        (&["memory.write_bytes_per_cycle=8"], "memory.write_bytes_per_cycle", written, 8.0),
        (&["memory.link_gap_ps=4000"], "memory.link_gap_ps", read, 512.0),
        (&["memory.bursts_in_flight=8"], "memory.bursts_in_flight", read, in_flight),
        (
            &["sram.bytes=1e9", "sram.own_port=1"],
            "memory.write_mb_per_s",
            read + written - plain.ledger.weights,
            918.0,
        ),
    ];
    for (settings, key, bytes, rate) in cases {
        let machine = preset("hbm").with_settings(settings).unwrap();
        let profile = compiled.calls(work).on(&machine).estimate().unwrap();
        assert_eq!((profile.floor_limit, profile.floor_bytes), (key, bytes), "{settings:?}");
        assert!(profile.floor_cycles.abs_diff((bytes as f64 / rate) as u64) <= 1, "{settings:?}");
    }
}

#[test]
fn a_prompt_after_a_prefix_costs_what_the_whole_costs_more_than_the_prefix() {
    for family in ["llama", "gemma3", "kimi_linear"] {
        let compiled = Compiled::tiny(family, kv260(&[]));
        let run = |position, tokens| compiled.profile(Work::Prefill { position, tokens, chunk: 32 });
        let (whole, prefix, rest, head) = (run(0, 320), run(0, 256), run(256, 64), run(0, 1));
        let head_flops = head.operators.iter().find(|share| share.name == "head").unwrap().flops;
        assert_eq!(prefix.flops + rest.flops - head_flops, whole.flops, "{family}");
        assert!(((prefix.cycles + rest.cycles) as f64 / whole.cycles as f64 - 1.0).abs() < 0.01, "{family}");
        assert!(
            rest.cycles > run(0, 64).cycles && rest.time_to_first_token_s == Some(rest.seconds),
            "{family}"
        );
    }
}

#[test]
fn widths_that_are_no_powers_of_two_fall_between_their_neighbours() {
    let work = Work::prefill(64);
    let compiled =
        Compiled::new(&model("shapes/qwen3.5-0.8b.json"), preset("hbm"), Format::W8, work.programs())
            .unwrap();
    for key in ["matrix.weights_per_cycle", "vector.lanes"] {
        let cycles = [512, 768, 1024].map(|width| {
            let machine = preset("hbm").with_settings(&[format!("{key}={width}")]).unwrap();
            compiled.calls(work).on(&machine).estimate().unwrap().cycles
        });
        assert!(cycles[0] > cycles[1] && cycles[1] > cycles[2], "{key}: {cycles:?}");
    }
    let odd = [
        "matrix.weights_per_cycle=768",
        "vector.lanes=96",
        "matrix.output_lanes=48",
        "stream_buffer.read_bytes_per_cycle=768",
    ];
    let compiled = Compiled::tiny("kimi_linear", kv260(&odd));
    let (simulated, estimate) = (compiled.profile(work), compiled.estimate(work));
    check_accounts(&simulated, "odd widths");
    assert!((estimate.cycles as f64 / simulated.cycles as f64 - 1.0).abs() < 0.08);
}

#[test]
fn changes_to_a_long_prompt_are_judged_by_its_middle() {
    let (model, work) = (tiny_model("llama"), Work::prefill(7000));
    let precision = millstream_quantize::Precision::uniform(Format::W8);
    let options = Options { least_context: 7000, ..Options::new(preset("edge"), precision) };
    let programs = Programs::compile(&model, &options, work.programs()).unwrap();
    let inquiry = Inquiry { source: Some((&model, &options)), changes: 1, engine: Engine::Analytic };
    let profile = inquiry.profile(&programs.workload(work).unwrap(), Profiler::default()).unwrap();
    let best = &profile.bottleneck.as_ref().unwrap().changes[0];
    let options =
        Options { machine: options.machine.with_settings(&best.settings).unwrap(), ..options.clone() };
    let whole = Programs::compile(&model, &options, work.programs())
        .unwrap()
        .workload(work)
        .unwrap()
        .estimate()
        .unwrap();
    assert!((best.cycles as f64 / whole.cycles as f64 - 1.0).abs() < 0.05, "{} {profile}", whole.cycles);
}
