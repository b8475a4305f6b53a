//! The cycles that published models may take, from their dimensions in `tests/shapes`.

mod common;

use common::{Compiled, check_accounts, model};
use millstream_design_space::Work;
use millstream_image::ProgramKind;
use millstream_isa::{Format, Machine};

fn compiled(name: &str, preset: &str, format: Format, kinds: &[ProgramKind]) -> Compiled {
    Compiled::new(&model(&format!("shapes/{name}.json")), Machine::preset(preset).unwrap(), format, kinds)
        .unwrap()
}

/// `most` is in million cycles a token on `kv260`: `w8` at positions 16 and 250, `w4` at 16, and a prompt of 20.
fn check_targets(name: &str, most: [f64; 4]) {
    let prompt = Work::prefill(20);
    let w8 = compiled(name, "kv260", Format::W8, prompt.programs());
    let w4 = compiled(name, "kv260", Format::W4, &[ProgramKind::Decode]);
    let cases = [(&w8, Work::Decode(16)), (&w8, Work::Decode(250)), (&w4, Work::Decode(16)), (&w8, prompt)];
    for ((compiled, work), most) in cases.into_iter().zip(most) {
        let (profile, case) =
            (compiled.profile(work), format!("{name} in {}, {work:?}", compiled.manifest.precision));
        check_accounts(&profile, &case);
        let millions = profile.cycles as f64 / profile.tokens as f64 / 1e6;
        println!("{case}: {millions:.3} million cycles a token");
        assert!(millions <= most, "{case} takes {millions}, over {most}");
    }
    let late = w8.profile(Work::Decode(4096));
    let share = late.floor_cycles as f64 / late.cycles as f64;
    println!("{name} at position 4,096: the floor is {share:.3} of the cycles");
    assert!((0.9..=1.0).contains(&share));
}

#[test]
fn qwen3() {
    check_targets("qwen3-0.6b", [5.25, 5.5, 2.85, 1.3]);
}

#[test]
fn qwen3_5() {
    check_targets("qwen3.5-0.8b", [7.2, 7.3, 4.3, 1.8]);
}

#[test]
fn gemma3() {
    check_targets("gemma-3-1b", [8.75, 8.85, 4.7, 1.9]);
}

#[test]
fn a_round_of_speculation_costs_little_more_than_a_step() {
    let compiled = compiled("qwen3.5-0.8b", "kv260", Format::W8, Work::Round(16).programs());
    let round = compiled.profile(Work::Round(16));
    let steps = round.cycles as f64 / compiled.profile(Work::Decode(16)).cycles as f64;
    println!("a round costs {steps:.3} plain steps");
    assert_eq!((round.calls, round.tokens), (2, 2));
    assert!((1.0..=1.3).contains(&steps));
}

#[test]
fn kimi_linear_moves_little_more_than_its_active_weights() {
    let compiled = compiled("kimi-linear-48b", "hbm", Format::W8, &[ProgramKind::Decode]);
    let profile = compiled.profile(Work::Decode(16));
    check_accounts(&profile, "Kimi Linear");
    let moved = profile.dram_read_bytes + profile.dram_write_bytes;
    // About 3 of its 48 billion weights are active.
    assert!(moved < compiled.manifest.weight_bytes / 12, "{profile}");
    assert!(moved < profile.floor_bytes + profile.floor_bytes / 20, "{profile}");
}

/// These have the kernels that the others lack. `cargo xtask cycles` times a shape of every family.
#[test]
fn other_families_decode_near_their_floors() {
    for name in ["gpt2-xl", "lfm2-1.2b", "gemma-4-e2b", "gpt-oss-20b"] {
        let profile = compiled(name, "hbm", Format::W8, &[ProgramKind::Decode]).profile(Work::Decode(16));
        check_accounts(&profile, name);
        assert!(profile.floor_cycles as f64 >= 0.9 * profile.cycles as f64, "{name}: {profile}");
    }
}
