//! Each command, as a user runs it.

mod common;

use common::{Desk, fixture, floats};
use safetensors::SafeTensors;
use serde_json::json;

#[test]
fn logits_match_the_reference_from_a_folder_and_from_a_lone_image() {
    let desk = Desk::with("qwen3_5");
    let reference = desk.read("model/reference.safetensors");
    let ids = SafeTensors::deserialize(&reference).unwrap().tensor("input_ids").unwrap().data().to_vec();
    let ids: Vec<i64> = ids.as_chunks().0.iter().map(|&word| i64::from_le_bytes(word)).collect();
    desk.write("ids.json", format!("\u{feff}{}\r\n", json!(ids)));
    desk.text("logits model --ids ids.json -o a.safetensors --precision W16 --chunk 48");
    for name in ["logits", "mtp_logits"] {
        let ((shape, ours), (expected_shape, expected)) =
            (floats(&desk.read("a.safetensors"), name), floats(&reference, name));
        assert!(
            shape == expected_shape
                && ours.iter().zip(expected).all(|(ours, expected)| (ours - expected).abs() <= 0.01),
            "{name}"
        );
    }

    desk.text("compile model -o image --precision w16 --machine tiny --threads 3");
    let from_folder = desk.json("chat model -p Hello --max-tokens 20 --precision w16");
    std::fs::remove_dir_all(desk.path("model")).unwrap();
    desk.text("logits image --ids ids.json -o b.safetensors --chunk 1 --kernels portable");
    assert!(desk.read("a.safetensors") == desk.read("b.safetensors"));
    let from_image = desk.json("chat image -p Hello --max-tokens 20 --speculate");
    assert!(
        from_image["reply_ids"] == from_folder["reply_ids"]
            && from_image["speculation"]["rounds"].as_u64() > Some(0)
    );
}

#[test]
fn chat_streams_what_its_json_reports() {
    let desk = Desk::with("gemma3");
    let reply = desk.json("chat model -p Holmes --max-tokens 30");
    let (text, notes) = desk.talk("chat model -p Holmes --max-tokens 30", "");
    assert_eq!(text, format!("{}\n", reply["reply"].as_str().unwrap()));
    assert!(notes.contains("--max-tokens 30") && notes.contains("simulated at 100 MHz"), "{notes}");
    desk.write("messages.json", r#"[{"role": "user", "content": "Holmes"}]"#);
    assert_eq!(
        desk.json("chat model --messages messages.json --max-tokens 30")["reply_ids"],
        reply["reply_ids"]
    );
    assert_eq!(
        (&reply["prompt_ids"][0], &desk.json("chat model --raw -p ! --max-tokens 1")["prompt_ids"]),
        (&json!(1), &json!([7]))
    );

    let sampled = |seed: u32| {
        desk.json(&format!(
            "chat model -p Holmes --max-tokens 30 --temperature 1 --top-k 40 --top-p 0.9 --seed {seed}"
        ))["reply_ids"]
            .clone()
    };
    assert!(sampled(1) == sampled(1) && sampled(1) != sampled(2));
}

#[test]
fn a_conversation_goes_on_until_the_context_is_full() {
    let desk = Desk::with("mamba2");
    let chat = "chat model --max-tokens 8 --context 70";
    let (replies, notes) = desk.talk(chat, "Hello\n\nAgain\n/clear\nHello\n/exit\nUnread\n");
    let first = desk.text("chat model --max-tokens 8 -p Hello");
    assert!(
        replies.trim_start_matches("> ").starts_with(&first)
            && replies.trim_end_matches("> ").ends_with(&first),
        "{replies}"
    );
    assert_eq!(notes.matches("[emulator").count(), 3, "{notes}");

    // A script cannot react to a line that is skipped.
    desk.write("lines", format!("Hello\n{}\nUnread\n", "moor ".repeat(30)));
    let output = desk.command(chat).stdin(std::fs::File::open(desk.path("lines")).unwrap()).output().unwrap();
    let notes = String::from_utf8(output.stderr).unwrap();
    assert!(output.status.code() == Some(2) && notes.contains("the context is full"), "{notes}");
    assert_eq!(notes.matches("[emulator").count(), 1, "{notes}");
    assert_eq!(desk.json("chat model --raw -p ! --context 5")["ending"], "context_full");
}

#[test]
fn compile_bench_and_profile_report_their_fields() {
    let desk = Desk::with("kimi_linear");
    let report = desk.json("compile model/config.json --precision w4");
    assert_eq!(desk.json("compile model -o image --precision w4"), report);
    assert_eq!(desk.json("compile image"), report);
    assert_eq!(
        report["bits_per_weight"],
        8.0 * report["weight_bytes"].as_f64().unwrap() / report["weights"].as_f64().unwrap()
    );
    assert_eq!(desk.json("disasm image")["instructions"], report["instructions"]);

    let bench = desk.json("bench image --threads 1");
    assert!(
        bench["prompt_tokens"] == 512
            && bench["decode_steps"] == 128
            && bench["decode_tokens_per_s"].as_f64() > Some(0.0)
    );

    let profile = desk.json("profile image --position 300 --changes 0 --trace trace.json");
    assert_eq!(desk.json("profile model/config.json --precision w4 --position 300 --changes 0"), profile);
    let cycles =
        profile["operators"].as_array().unwrap().iter().map(|operator| operator["cycles"].as_u64().unwrap());
    assert_eq!(profile["cycles"], cycles.sum::<u64>());
    assert!(
        serde_json::from_slice::<serde_json::Value>(&desk.read("trace.json")).unwrap()["traceEvents"]
            .as_array()
            .unwrap()
            .len()
            > 100
    );
    // One token over and over keeps to fewer experts than random routes do.
    desk.write("ids.json", json!(vec![40; 8]).to_string());
    let read = |flags: &str| {
        desk.json(&format!("profile image --prefill 8 {flags}"))["dram_read_bytes"].as_u64().unwrap()
    };
    assert!(read("--ids ids.json") < read(""));
    assert!(desk.json("profile model --position 9000")["cycles"].as_u64() > profile["cycles"].as_u64());
}

#[test]
fn the_manuals_program_runs_and_a_models_program_round_trips() {
    let desk = Desk::with("nemotron_h");
    let page = std::fs::read_to_string(fixture("../docs/isa.md")).unwrap();
    let example = page.split("```").nth(1).unwrap();
    desk.write("input.json", json!((0..96).collect::<Vec<_>>()).to_string());
    desk.write("racy.s", example.replace("wait=", "# "));
    desk.refuses("exec racy.s", "instruction 2 races with instruction 1");
    desk.text("asm racy.s --place-waits -o mended");
    desk.write("double.s", example.replace('\n', "\r"));
    desk.text("asm double.s -o double");
    let result = desk.json("exec double --arg 2 --input input.json --show 0x10000fc:2 -o dram");
    assert_eq!((&result["shown"][0]["values"], desk.read("dram").len()), (&json!([126.0, 64.0]), 4 * 96));
    desk.text("exec mended --arg 2 --input input.json -o mended-dram");
    assert!(desk.read("mended-dram") == desk.read("dram"));
    desk.refuses("exec double --arg 9", "instruction 0: `reg` is r1, which holds 9");

    desk.text("disasm model --program prefill -o prefill.s");
    desk.text("asm prefill.s -o prefill");
    let code = String::from_utf8(desk.read("prefill.s")).unwrap();
    assert!(
        desk.text("disasm prefill")
            .lines()
            .eq(code.lines().filter(|line| !line.trim_start().starts_with('#')))
    );
}

#[test]
fn the_snapshot_of_a_small_layer_is_current() {
    let desk = Desk::with("llama");
    let shape = json!({"model_type": "llama", "vocab_size": 64, "hidden_size": 64, "intermediate_size": 96, "num_hidden_layers": 1, "num_attention_heads": 2, "num_key_value_heads": 1});
    desk.write("layer.json", shape.to_string());
    let (assembly, snapshot) =
        (desk.text("disasm layer.json --machine tiny --context 512"), fixture("snapshots/llama-layer.s"));
    if std::env::var_os("MILLSTREAM_BLESS").is_some() {
        std::fs::write(&snapshot, &assembly).unwrap();
    }
    assert!(
        std::fs::read_to_string(snapshot).unwrap().lines().eq(assembly.lines()),
        "the lowering has changed; run `cargo xtask bless`"
    );
}

#[test]
fn bench_times_the_work_that_is_asked_for() {
    let desk = Desk::with("qwen3_5_moe");
    let bench = |flags: &str| desk.json(&format!("bench model --context 300 --runs 1 {flags}"));
    let deep = bench("--position 280 --prefill 0");
    assert_eq!((&deep["position"], &deep["decode_steps"]), (&json!(280), &json!(20)));
    assert!(deep["prefill_tokens_per_s"].is_null() && deep["decode_tokens_per_s"].as_f64() > Some(0.0));
    let one_step = bench("--prefill 3 --tokens 1");
    assert_eq!(one_step["prompt_tokens"], 3);
    // A step chooses two of the eight experts.
    assert_eq!(one_step["experts_reached"], 0.25);
    assert!(deep["experts_reached"].as_f64() > Some(0.25));

    desk.refuses("bench model --context 300 --position 280 --tokens 21", "301");
    desk.refuses("bench model --context 300 --position 300", "301");
    desk.refuses("bench model --prefill 0 --tokens 0", "nothing to time");
    desk.refuses("bench model --runs 0", "--runs");
}
