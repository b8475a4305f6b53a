//! What binds, rates that are held back, and hand-written programs, as a user meets them.

mod common;

use common::Desk;
use serde_json::{Value, json};

/// Quantizes a row, and multiplies it by a matrix of 16 outputs.
const PRODUCT: &str = "load dst=[0] src=dram[0x1000000] rows=1 cols=32
    reduce.step dst=[128] a=[0] b=1.0 rows=1 cols=32
    quantize dst=[256] src=[0] step=col[128:4] rows=1 cols=32
    matmul.w8.plain dst=[512] src=[256] step=[128:4] weights=dram[0x1100000:640] rows=1 inputs=32 outputs=16
    store dst=dram[0x1000000] src=[512] rows=1 cols=16";

/// Goes round as often as the first word of its input says.
const COUNTED: &str = "load dst=[0] src=dram[0x1000000] rows=1 cols=1
    read dst=r2 src=0 wait=load:0
    bound reg=r2 most=1000
    loop index=r3 count=r2 {
      binary.add dst=[128] a=[128] b=1.0 rows=1 cols=32 wait=vector:0
    }";

fn list(value: &Value) -> &[Value] {
    value.as_array().unwrap()
}

#[test]
fn a_profile_opens_with_what_binds_and_its_best_change_can_be_pasted() {
    let desk = Desk::with("llama");
    let (text, profile) =
        (desk.text("profile model --machine edge"), desk.json("profile model --machine edge"));
    assert!(text.starts_with("Memory binds: ") && profile["bound"] == "memory", "{text}");
    let flags = text.lines().find_map(|line| line.split_once("simulated  ")).unwrap().1;
    assert_eq!(flags, "--set memory.type=LPDDR4X-4266x64");
    let changed = desk.json(&format!("profile model --machine edge {flags} --changes 0"));
    assert_eq!((&changed["cycles"], &changed["changes"]), (&profile["changes"][0]["cycles"], &json!([])));
    assert_eq!(changed["machine"], "edge with memory.type=LPDDR4X-4266x64");

    let prompt = desk.json("profile model --prefill 32 --position 0.25k");
    assert!(prompt["position"] == 256 && prompt["time_to_first_token_s"] == prompt["seconds"]);
    assert!(desk.text("profile model --speculate").contains("tokens/s if no draft hits"));
    desk.write("qwen.json", std::fs::read(common::fixture("shapes/qwen3-0.6b.json")).unwrap());
    let estimated =
        desk.json("compare qwen.json --machine edge --set memory.type=lpddr4x-x16 --engine analytic");
    assert!(estimated["b"]["engine"] == "analytic" && estimated["speedup"].as_f64() < Some(0.6));
}

#[test]
fn only_a_long_decode_step_is_estimated_unasked() {
    let desk = Desk::with("llama");
    let slow = "profile model --changes 0 --set memory.read_mb_per_s=1 --set memory.write_mb_per_s=1";
    let (default, simulated) = (desk.json(slow), desk.json(&format!("{slow} --engine cycle")));
    assert!(default["engine"] == "analytic" && simulated["engine"] == "cycle", "{default}");
    assert!((default["cycles"].as_f64().unwrap() / simulated["cycles"].as_f64().unwrap() - 1.0).abs() < 0.01);
    for flags in ["--trace trace.json", "--prefill 2"] {
        assert_eq!(desk.json(&format!("{slow} {flags}"))["engine"], "cycle", "{flags}");
    }
    assert_eq!(desk.json("profile model")["engine"], "cycle");
}

#[test]
fn every_command_names_the_key_that_holds_a_rate_back() {
    let desk = Desk::with("llama");
    desk.write("fast.toml", "base = 'edge'\n[memory]\nread_mb_per_s = 68_000");
    let commands = [
        "profile model",
        "report model -o page.html",
        "compile model",
        "chat model --raw -p a --max-tokens 1",
    ];
    let warning = "memory.read_mb_per_s is 68000, but memory.link_mb_per_s holds it back to 17064";
    for command in commands {
        assert!(desk.talk(&format!("{command} --machine fast.toml"), "").1.contains(warning), "{command}");
    }
    assert!(
        desk.talk("compare model --machine edge --set memory.read_mb_per_s=68e3", "").1.contains(warning)
    );
    // Its links hold back its own rate, which nobody has set.
    assert!(!desk.talk("profile model --machine rk3588", "").1.contains("holds it back"));
}

#[test]
fn a_sweep_never_credits_a_rate_that_is_held_back() {
    let desk = Desk::with("llama");
    let command =
        "sweep model --machine edge --prefill 4 --vary memory.read_mb_per_s=7600,15200,34e3,136e3 -o out";
    let (text, sweep) = (desk.text(command), desk.json(command));
    let best =
        "Best for decode: --set memory.read_mb_per_s=17064 (all that memory.link_mb_per_s lets through)";
    assert!(text.contains(best) && !text.contains("=136000") && !text.contains("=34000"), "{text}");
    let steps = list(&sweep["scenarios"][0]["steps"]);
    assert!(steps[0]["decode"]["median"].as_f64() > Some(1.8) && steps[0]["held_back"].is_null());
    assert!(
        steps[1]["decode"]["median"].as_f64().unwrap() < 1.15
            && steps[1]["held_back"]["carried_mb_per_s"] == 17064
    );
    assert!(steps[2]["decode"].is_null() && steps[2]["held_back"]["keys"][0] == "memory.link_mb_per_s");
    let table = String::from_utf8(desk.read("out/sweep.csv")).unwrap();
    assert_eq!(table.matches("memory.link_mb_per_s").count(), 2);
    // Such short work is simulated from the start, so there is no estimate to recheck.
    assert!(
        sweep["points"][0]["estimated"] == json!([false, false]) && !text.contains("rechecked"),
        "{text}"
    );

    let joined = "--vary memory.read_mb_per_s+memory.link_mb_per_s=68e3+17064,136e3+34e3";
    let sweep = desk.json(&format!("sweep model --machine edge --prefill 4 {joined} -o joined"));
    assert_eq!(sweep["scenarios"][0]["decode"]["best"], 1);
}

#[test]
fn the_verdict_claims_no_more_than_was_found() {
    let desk = Desk::with("mamba2");
    let waiting = desk.text("profile model --machine hbm --prefill 64 --chunk 8");
    assert!(waiting.starts_with("Latency binds") && waiting.contains("would give only"), "{waiting}");
    assert!(desk.text("profile model --changes 0").contains("would give an estimated"));
    let narrow = desk
        .talk("profile model --machine hbm --set memory.type=HBM2-x4096 --set memory.bursts_in_flight=4", "");
    assert!(narrow.1.contains("memory.bursts_in_flight holds it back"), "{}", narrow.1);
}

#[test]
fn a_sweep_gives_each_steps_own_gain_and_one_machine_for_all_its_models() {
    let desk = Desk::with("llama");
    desk.write("other.json", std::fs::read(common::fixture("models/qwen3_5/config.json")).unwrap());
    let axes =
        "--vary memory.type=lpddr4x-x16,lpddr4x-x48 --vary vector.lanes+vector.special_lanes=32+4,96+16";
    let command = format!("sweep model other.json --machine edge --prefill 24 {axes} -o out");
    let (text, sweep) = (desk.text(&command), desk.json(&command));
    let cycles = |index: usize| sweep["points"][index]["cycles"].as_f64().unwrap();
    let most = (cycles(0) / cycles(2)).max(cycles(1) / cycles(3));
    assert!(
        (sweep["scenarios"][0]["steps"][0]["decode"]["most"].as_f64().unwrap() / most - 1.0).abs() < 1e-9
    );
    let best = "--set memory.type=LPDDR4X-4266x48 --set vector.lanes=96 --set vector.special_lanes=16";
    assert!(text.contains(&format!("Best for all the work together: {best}")), "{text}");
    assert_eq!(sweep["overall"]["indices"], json!([3, 7]));

    desk.text("sweep model other.json --vary position=16,1k --prefill 4 -o curves");
    let page = String::from_utf8(desk.read("curves/report.html")).unwrap();
    assert!(page.contains("<title>Design space of model and other on kv260</title>"));
    assert!(page.contains("Decode against position") && !page.contains("Pareto"));
}

#[test]
fn a_hand_written_product_gets_its_matrix_its_waits_and_its_cycles() {
    let desk = Desk::with("llama");
    desk.write("product.s", PRODUCT);
    desk.write("row.json", json!(vec![0.5; 32]).to_string());
    desk.write("w.json", json!(Vec::from_iter((0..16 * 32).map(|place| place / 32))).to_string());
    let flags = "product.s --input row.json --matrix 0x1100000:w8:32:w.json --place-waits";
    let run = desk.json(&format!("exec {flags} --show 0x1000000:16 --show-scratchpad 512:16"));
    for (output, sum) in list(&run["shown"][0]["values"]).iter().enumerate() {
        assert!((sum.as_f64().unwrap() - 16.0 * output as f64).abs() <= 0.1 * output as f64, "{run}");
    }
    assert!(run["scratchpad"][0]["bits"] == run["shown"][0]["bits"] && run["matrices"][0]["stride"] == 640);

    let profile = desk.json(&format!("profile {flags}"));
    assert!(profile["cycles"] == run["cycles"] && profile["bound"] == "latency", "{profile}");
    let product = list(&profile["operators"]).iter().find(|line| line["name"] == "line 4: matmul").unwrap();
    assert_eq!((&product["flops"], &product["dram_bytes"]), (&json!(2 * 32 * 16), &json!(640 + 64)));

    desk.refuses("profile product.s", "wait");
    desk.refuses(&format!("profile {flags} --position 3"), "one finished program");
    desk.refuses("profile model --arg 3", "hand-written program");
    desk.refuses(
        &format!("exec {flags} --matrix 0x1100040:w4:32:w.json"),
        "would cover what lies from 0x1100000",
    );
    desk.refuses(&format!("exec {flags} --matrix 0x1200000:w4:33:w.json"), "no whole rows of 33");
    desk.refuses(&format!("exec {flags} --matrix 0x1200000:w4:0:w.json"), "no whole rows of 0");
    desk.refuses(&format!("exec {flags} --matrix 0:w4:32:w.json"), "keep it between");
    desk.refuses(&format!("exec {flags} --show-scratchpad 1MiB:1"), "outside the scratchpad");
}

#[test]
fn timing_follows_the_words_that_a_hand_written_program_reads() {
    let desk = Desk::with("llama");
    desk.write("counted.s", COUNTED);
    let cycles = [100u32, 200, 300].map(|turns| {
        desk.write("turns", turns.to_le_bytes());
        desk.json("profile counted.s --input turns")["cycles"].as_u64().unwrap()
    });
    assert!(cycles[1] - cycles[0] >= 1000 && cycles[2] - cycles[1] == cycles[1] - cycles[0], "{cycles:?}");
}
