//! Each key of the system around the core does what a reader can work out, on both engines.

mod common;

use common::{Compiled, kv260, model};
use millstream_design_space::{Comparison, Profile, Setting, Work};
use millstream_isa::machine::KEYS;
use millstream_isa::{Format, Machine};

const STEP: Work = Work::Decode(16);

fn both(settings: &[&str], work: Work) -> [Profile; 2] {
    let compiled = Compiled::tiny("llama", kv260(settings));
    [compiled.profile(work), compiled.estimate(work)]
}

/// A figure with some settings over the same without them, from each engine.
fn ratios(base: &[&str], more: &[&str], work: Work, of: fn(&Profile) -> u64) -> [f64; 2] {
    let (before, after) = (both(base, work), both(&[base, more].concat(), work));
    [0, 1].map(|engine| of(&after[engine]) as f64 / of(&before[engine]) as f64)
}

#[track_caller]
fn assert_near(ratios: [f64; 2], expected: f64, error: f64) {
    assert!(
        ratios.iter().all(|ratio| (ratio / expected - 1.0).abs() <= error),
        "{ratios:?} against {expected}"
    );
}

#[test]
fn the_host_is_paid_for_each_submission_and_each_further_task() {
    let hosted = |settings: &[&str]| both(settings, STEP).map(|profile| profile.host_cycles);
    assert_eq!(hosted(&["host.submission_ns=50000"]), [5000; 2]);
    // Tasks are dear in each case, so that the compiler makes as few as it can.
    let [tasks, estimated] = hosted(&["host.task_ns=1000"]).map(|cycles| cycles / 100);
    assert!(tasks > 20 && tasks == estimated);
    assert_eq!(hosted(&["host.submission_ns=1000", "host.chain_tasks=1"]), [100 * (1 + tasks); 2]);
    assert_eq!(
        hosted(&["host.submission_ns=1000", "host.task_ns=200", "host.chain_tasks=4"]),
        [100 + 40 * tasks; 2]
    );
    assert_eq!(
        hosted(&["host.submission_ns=1000", "host.contention_percent=100", "bus.other_mb_per_s=6250"]),
        [150; 2]
    );
}

#[test]
fn cores_and_other_traffic_take_their_share_of_a_full_bus() {
    let slow = ["memory.read_mb_per_s=1000", "memory.write_mb_per_s=1000"];
    assert_near(ratios(&slow, &["bus.cores=3"], STEP, |profile| profile.cycles), 3.0, 0.02);
    assert_near(ratios(&slow, &["bus.other_mb_per_s=750"], STEP, |profile| profile.floor_cycles), 4.0, 0.001);
}

#[test]
fn engines_help_until_the_bus_is_full() {
    let (narrow, slow) =
        (["memory.read_bytes_per_cycle=8", "memory.bursts_in_flight=2"], ["memory.read_mb_per_s=1000"]);
    assert_near(ratios(&narrow, &["matrix.engines=2"], STEP, |profile| profile.cycles), 0.55, 0.1);
    assert_near(ratios(&slow, &["matrix.engines=2"], STEP, |profile| profile.cycles), 1.0, 0.02);
    assert_near(ratios(&[], &["matrix.engines=3"], STEP, |profile| profile.dram_read_bytes), 1.0, 0.0);
}

#[test]
fn sram_spares_the_bus_and_only_its_own_port_spares_the_port() {
    let (narrow, slow) =
        (["memory.read_bytes_per_cycle=8", "memory.bursts_in_flight=2"], ["memory.read_mb_per_s=500"]);
    let time = |base: &[&str], more: &[&str]| ratios(base, more, STEP, |profile| profile.cycles);
    assert_near(time(&narrow, &["sram.bytes=1e9"]), 1.0, 0.02);
    for ratios in [time(&narrow, &["sram.bytes=1e9", "sram.own_port=on"]), time(&slow, &["sram.bytes=1e9"])] {
        assert!(ratios.iter().all(|ratio| *ratio < 0.25), "{ratios:?}");
    }
}

#[test]
fn kept_weights_are_read_once_if_a_tile_fits() {
    let (work, few) = (Work::prefill_in_chunks(32, 32), "matrix.accumulator_rows=8");
    let bytes = |settings: &[&str]| both(settings, work).map(|profile| profile.dram_read_bytes);
    assert!(bytes(&[few])[0] > 2 * bytes(&[])[0]);
    assert_eq!(bytes(&[few, "matrix.keep_weights=on"]), bytes(&[]));
    let small = [few, "matrix.keep_weights=on", "stream_buffer.bytes=4608"];
    assert!(bytes(&small)[0] > bytes(&[&small[..], &["matrix.input_slices=2"]].concat())[0]);
}

#[test]
fn without_packing_a_narrow_row_takes_the_whole_unit() {
    let used = |packing: &str| {
        let machine = Machine::preset("hbm").unwrap().with_settings(&[packing]).unwrap();
        let compiled =
            Compiled::new(&model("shapes/kimi-linear-48b.json"), machine, Format::W8, STEP.programs())
                .unwrap();
        compiled
            .estimate(STEP)
            .operators
            .iter()
            .find(|share| share.name == "delta.state")
            .unwrap()
            .lane_utilisation
            .unwrap()
    };
    assert!(used("vector.row_packing=on") > 0.8 && used("vector.row_packing=off") <= 128.0 / 2048.0);
}

#[test]
fn whole_blocks_pad_each_store() {
    let written = |settings: &[&str]| {
        both(settings, STEP)
            .map(|profile| profile.operators.iter().find(|share| share.name == "head").unwrap().dram_bytes)
    };
    let (rows, blocks) =
        (written(&["vector.lanes=64"]), written(&["vector.lanes=64", "memory.whole_blocks=on"]));
    assert_eq!([blocks[0] - rows[0], blocks[1] - rows[1]], [4 * (64 * 64 - 512); 2]);
}

/// The bound comes from the slower arm and the faster one's floor, so a gain could exceed it.
#[test]
fn no_key_gains_more_than_it_governs() {
    let base = kv260(&[
        "vector.lanes=64",
        "matrix.accumulator_rows=8",
        "host.submission_ns=500",
        "host.task_ns=50",
        "sram.bytes=1e5",
        "bus.other_mb_per_s=2000",
    ]);
    let mut compared = 0;
    for work in [STEP, Work::prefill_in_chunks(20, 20)] {
        let before =
            Compiled::new(&common::tiny_model("qwen3_5"), base.clone(), Format::W8, work.programs()).unwrap();
        let a = before.profile(work);
        for (key, factor) in KEYS.iter().flat_map(|key| [(key, 0.25), (key, 4.0)]) {
            let setting =
                Setting::Machine(key, ((key.get)(&base) as f64 * factor).max(f64::from(factor > 1.0)) as u64);
            let Ok(machine) = base.with_settings(&[setting.to_string()]) else { continue };
            let Ok(compiled) =
                Compiled::new(&common::tiny_model("qwen3_5"), machine.clone(), Format::W8, work.programs())
            else {
                continue;
            };
            // What the compiler makes of a key is no part of what the key governs.
            if compiled.instructions != before.instructions {
                continue;
            }
            let comparison =
                Comparison::new([(&base, &a), (&machine, &compiled.profile(work))], &[(&setting, None)]);
            assert!(comparison.doubts.is_empty(), "{work:?}: {comparison}: {:?}", comparison.doubts);
            compared += 1;
        }
    }
    assert!(compared > KEYS.len(), "only {compared} comparisons");
}

#[test]
fn a_gain_or_a_rate_that_cannot_be_is_doubted() {
    let (machine, setting) = (kv260(&[]), Setting::Machine(&KEYS[0], 1));
    let honest = Compiled::tiny("llama", machine.clone()).profile(STEP);
    let hasty = Profile { cycles: honest.cycles / 2, ..honest.clone() };
    let doubts =
        Comparison::new([(&machine, &honest), (&machine, &hasty)], &[(&setting, Some(&hasty))]).doubts;
    assert!(
        doubts.len() == 3
            && doubts[0].contains("never fired")
            && doubts[1].contains("account for")
            && doubts[2].contains("B moves"),
        "{doubts:?}"
    );
}
