//! What `tune` searches, its goals, and what it reports and writes.

mod common;

use std::path::PathBuf;

use common::{Desk, edit_json, floats, kl, write_text};
use serde_json::{Value, json};

/// A little calibration text, and short windows.
const QUICKLY: &str = "--calibration-windows 8 --window 64";
/// Latencies bind so small a model, so only a narrow port turns its bytes into time.
const NARROW_PORT: &str = "--set memory.read_bytes_per_cycle=16";

fn number(value: &Value) -> f64 {
    value.as_f64().unwrap_or_else(|| panic!("{value} is no number"))
}

fn list(value: &Value) -> &[Value] {
    value.as_array().unwrap()
}

#[test]
fn a_long_context_narrows_the_cache_unless_it_is_pinned() {
    let desk = Desk::with("llama");
    desk.write("mine.toml", "kl_mean = 0.01");
    let tune = |flags: &str| {
        desk.json(&format!(
            "tune model --contract mine.toml --margin 0.3 -o image {QUICKLY} {NARROW_PORT} {flags}"
        ))
    };
    let (long, pinned) = (tune("--context 1024"), tune("--context 1024 --cache-bits 16"));
    assert!(number(&long["cache_bits"]) < 16.0 && pinned["cache_bits"] == 16, "{long}");
    assert!(long["speedup"]["position"] == 1023);
    assert!(number(&long["speedup"]["cycles"]) < 0.8 * number(&pinned["speedup"]["cycles"]));
    let has_cache =
        |report: &Value| list(&report["moves"]).iter().any(|probe| probe["name"] == "cache at 4 bits");
    assert!(has_cache(&long) && !has_cache(&pinned));
}

#[test]
fn a_time_is_met_by_narrowing_weights_gates_and_state() {
    let desk = Desk::with("qwen3_5_moe");
    let tune = |milliseconds: f64| {
        format!("tune model --ms-per-token {milliseconds} -o image {QUICKLY} {NARROW_PORT}")
    };
    let milliseconds =
        |model: &str| 1e3 * number(&desk.json(&format!("profile {model} {NARROW_PORT}"))["seconds"]);
    let goal = 0.95 * milliseconds("model --precision w4");
    let tuned = desk.json(&tune(goal));
    assert!((0.93 * goal..=goal).contains(&milliseconds("image")), "{goal} {}", milliseconds("image"));
    let gates = list(&tuned["ledger"]).iter().find(|account| account["family"] == "gates").unwrap();
    assert!(tuned["state_bits"] == 16 && gates["formats"]["w16"] != gates["weights"], "{tuned}");
    desk.fails(&tune(goal / 10.0), 1, "even at the narrowest widths");
}

#[test]
fn moves_are_priced_and_the_front_is_drawn_without_an_image() {
    let desk = Desk::with("llama");
    let report = desk.json(&format!("tune model --front -o front.html {QUICKLY} {NARROW_PORT}"));
    assert!(
        report["report"] == "front.html" && report["verdict"] == "unjudged" && report.get("image").is_none()
    );
    let front = list(&report["front"]);
    let falls = |field: &str, sign: f64| {
        front.is_sorted_by(|a, b| sign * number(&a[field]) > sign * number(&b[field]))
    };
    assert!(
        front.len() == 6 && falls("kl_mean", 1.0) && falls("bits_per_weight", -1.0) && falls("cycles", -1.0),
        "{report}"
    );
    let page = String::from_utf8(desk.read("front.html")).unwrap();
    assert!(page.contains("Quality against size") && page.contains("Quality against cycles"));

    // The depth curves share out what the probes measured, and the bytes that `compile` counts.
    let weights = Vec::from_iter(
        list(&report["moves"]).iter().filter(|probe| probe["name"].as_str().unwrap().ends_with("w4")),
    );
    let depth = Vec::from_iter(list(&report["depth"]));
    let sum = |rows: &[&Value], field: &str| rows.iter().map(|row| number(&row[field])).sum::<f64>();
    let bytes =
        |format: &str| number(&desk.json(&format!("compile model --precision {format}"))["weight_bytes"]);
    assert!((sum(&depth, "kl_mean") / sum(&weights, "kl_mean") - 1.0).abs() < 1e-9);
    assert!((1e6 * sum(&depth, "megabytes_saved") - (bytes("w8") - bytes("w4"))).abs() < 1.0);
    let adds_up =
        |pair: &Value| (0.7..1.4).contains(&(number(&pair["kl_together"]) / number(&pair["kl_apart"])));
    assert!(list(&report["pairs"]).len() == 3 && list(&report["pairs"]).iter().all(adds_up), "{report}");

    let (_, notes) =
        desk.talk(&format!("tune model --front --bits 3.5 -o front {QUICKLY} {NARROW_PORT}"), "");
    assert!(notes.starts_with("This will take "), "{notes}");
    assert!(desk.path("front").exists() && desk.read("front.html") != page.as_bytes());
}

#[test]
fn the_built_in_texts_serve_a_model_without_a_template_and_windows_longer_than_their_documents() {
    let desk = Desk::with("llama");
    let mut config: Value = serde_json::from_slice(&desk.read("model/tokenizer_config.json")).unwrap();
    let eval = "eval model --precision w4 --text default";
    let with_template = desk.json(&format!("{eval} --window 64 --positions 1024"));
    config.as_object_mut().unwrap().remove("chat_template").unwrap();
    desk.write("model/tokenizer_config.json", config.to_string());
    let without = desk.json(&format!("{eval} --window 64 --positions 1024"));
    let same = |kind: usize| {
        with_template["sources"][kind]["text_sha256"] == without["sources"][kind]["text_sha256"]
    };
    assert_eq!([0, 1, 2, 3].map(same), [true, false, true, true]);
    // Each kind has 16 documents, so the model wrote the rest.
    assert_eq!((&without["sources"][1]["windows"], &without["positions"]), (&json!(32), &json!(4096)));
}

#[test]
fn calibration_takes_several_texts_and_can_count_replies_alone() {
    let desk = Desk::with("llama");
    let turn = |role: &str, number: usize| json!({"role": role, "content": format!("It was {number} by the clock, and he went home. ").repeat(4)});
    let chat = |number: usize| {
        format!("{}\n", json!({"messages": [turn("user", number), turn("assistant", 7 * number)]}))
    };
    desk.write("chat.jsonl", String::from_iter((0..20).map(chat)));
    desk.write(
        "book.txt",
        String::from_iter((0..200).map(|number| format!("Nobody knew why, on page {number}. "))),
    );
    let image = |flags: &str| {
        desk.text(&format!("compile model --precision w4 -o image --calibration-windows 4 {flags}"));
        desk.read("image")
    };
    let both = "--calibrate chat.jsonl --calibrate book.txt";
    let flags = [
        both,
        &format!("{both} --assistant-only"),
        "--calibrate book.txt",
        "--calibrate book.txt --calibrate",
        "--calibrate",
    ];
    let images = flags.map(image);
    assert!(
        (0..5).all(|first| !images[first + 1..].contains(&images[first]))
            && images[4] == image("--calibrate default")
    );
}

#[test]
fn channel_scales_are_no_error_of_a_tensor() {
    let desk = Desk::with("llama");
    let eval = "eval model --precision w6 --layer-errors --window 64 --positions 64";
    let [plain, fitted] =
        ["", "--calibrate --calibration-windows 4"].map(|flags| desk.json(&format!("{eval} {flags}")));
    let errors = |report: &Value| {
        Vec::from_iter(list(&report["tensors"]).iter().filter_map(|tensor| tensor["error"].as_f64()))
    };
    let is_near = |(plain, fitted): (&f64, f64)| fitted < 2.0 * plain;
    assert!(errors(&plain).len() > 10 && errors(&plain).iter().zip(errors(&fitted)).all(is_near), "{fitted}");
}

#[test]
fn a_pinned_cache_is_priced_by_itself_and_changes_no_other_price() {
    let desk = Desk::with("llama");
    let [free, pinned] = ["", "--cache-bits 4"]
        .map(|flags| desk.json(&format!("tune model --bits 5 -o image {QUICKLY} {flags}")));
    assert!(list(&pinned["moves"]).iter().all(|priced| list(&free["moves"]).contains(priced)), "{pinned}");
    assert!(pinned["ledger"] == free["ledger"] && pinned["cache_bits"] == 4 && free["cache_bits"] == 16);
}

#[test]
fn a_map_leaves_room_for_the_draft_and_a_narrow_cache_makes_room_for_weights() {
    let desk = Desk::with("qwen3_5");
    let room = |desk: &Desk, flags: &str| {
        let bytes = desk.json(&format!("compile model {flags}"))["dram_bytes"].as_u64().unwrap();
        format!(
            "--set memory.bytes={} -o image --calibration-windows 1 --window 32",
            bytes.next_multiple_of(4096)
        )
    };
    let cramped = room(&desk, "--precision w5 --context 64");
    assert!(
        number(&desk.json(&format!("tune model --bits 12 --context 64 {cramped}"))["bits_per_weight"]) < 12.0
    );

    let desk = Desk::with("llama");
    let cramped = room(&desk, "--precision w2 --context 8192");
    let tuned = desk.json(&format!("tune model --bits 6 --context 8192 --held-out default {cramped}"));
    assert!(number(&tuned["bits_per_weight"]) > 5.0 && number(&tuned["cache_bits"]) < 16.0, "{tuned}");
}

#[test]
fn short_windows_of_the_built_in_text_are_not_repeated() {
    let desk = Desk::with("llama");
    let kl = |positions: usize| {
        number(
            &desk.json(&format!("eval model --text default --window 16 --positions {positions}"))["kl_mean"],
        )
    };
    assert!((kl(128) / kl(256) - 1.0).abs() > 1e-3);
}

/// A search's report without what it timed on this computer's clock.
fn untimed(mut report: Value) -> Value {
    assert!(report["speedup"]["measured"].take().as_f64() > Some(0.0));
    report
}

#[test]
fn tune_keeps_a_contract_resumes_and_beats_a_uniform_format() {
    let desk = Desk::with("llama");
    desk.write("mine.toml", "kl_mean = 0.001");
    let tuned = desk.json("tune model --calibration-windows 8 --window 64 --contract mine.toml -o image");
    assert!(tuned["verdict"] == "pass" && tuned["selection"]["verdict"] == "pass", "{tuned}");
    let kinds = tuned["sources"].as_array().unwrap();
    let names = ["prose", "chat", "code", "other languages"].map(|kind| json!(format!("built-in {kind}")));
    assert!(
        kinds.iter().map(|kind| &kind["text"]).eq(&names)
            && kinds.iter().all(|kind| kind["positions"] == 4096)
    );
    assert!((0.0006..0.001).contains(&kinds.iter().map(kl).fold(0.0, f64::max)), "{tuned}");
    assert_ne!(tuned["text_sha256"], tuned["selection"]["text_sha256"]);
    // Latencies bind so small a model, so only a narrow port turns its bytes into time.
    let cycles = |model: &str| {
        desk.json(&format!("profile {model} --set memory.read_bytes_per_cycle=16"))["cycles"]
            .as_f64()
            .unwrap()
    };
    assert!(tuned["speedup"]["predicted"].as_f64() > Some(1.3) && cycles("model") > 1.3 * cycles("image"));
    assert_eq!(tuned["speedup"]["cycles"], desk.json("profile image")["cycles"]);
    let bytes = tuned["ledger"].as_array().unwrap().iter().map(|account| account["bytes"].as_u64().unwrap());
    assert_eq!(desk.json("compile model --precision image.toml")["weight_bytes"], bytes.sum::<u64>());
    assert!(
        (kl(&desk.json("eval image --precision image.toml --contract mine.toml --text default --window 64"))
            - kl(&tuned))
        .abs()
            < 1e-12
    );

    // As if it had been killed, and worse: a third of its work is lost, and a third is damaged.
    let image = desk.read("image");
    let folders =
        desk.path("cache").read_dir().unwrap().filter_map(|entry| entry.unwrap().path().read_dir().ok());
    let files: Vec<_> = folders.flatten().map(|entry| entry.unwrap().path()).collect();
    files.iter().step_by(3).for_each(|file| std::fs::remove_file(file).unwrap());
    files.iter().skip(1).step_by(3).for_each(|file| std::fs::write(file, [7; 100]).unwrap());
    let written = || {
        // What was learnt from the text is learnt again as a whole.
        let is_result = |file: &&PathBuf| file.extension().is_some_and(|kind| kind == "fit" || kind == "run");
        let kept = files.iter().skip(2).step_by(3).filter(is_result);
        Vec::from_iter(kept.map(|file| file.metadata().unwrap().modified().unwrap()))
    };
    let before = written();
    assert_eq!(
        untimed(desk.json(
            "tune model --calibration-windows 8 --window 64 --contract mine.toml -o image --threads 3"
        )),
        untimed(tuned)
    );
    assert!(desk.read("image") == image && written() == before);

    let size = desk.json("compile model --precision w6")["bits_per_weight"].as_f64().unwrap() + 1e-9;
    let sized = desk.json(&format!("tune model --calibration-windows 8 --window 64 --bits {size} -o image"));
    let uniform = desk.json("eval model --precision w6 --calibrate --calibration-windows 8 --window 64 --text default --positions 1024");
    assert!(sized["bits_per_weight"].as_f64() <= Some(size) && kl(&sized) < kl(&uniform), "{sized}");

    let room = desk.json("compile model --precision w6")["dram_bytes"].as_u64().unwrap();
    let cramped = desk.json(&format!(
        "tune model --calibration-windows 8 --window 64 --bits 8 -o image --set memory.bytes={}",
        room.next_multiple_of(4096)
    ));
    assert!(cramped["bits_per_weight"].as_f64() < Some(size + 0.2), "{cramped}");

    desk.fails(
        "tune model --contract mine.toml -o mine",
        2,
        "mine.toml: this is one of the command's inputs",
    );
    desk.write("mine.toml", "kl_mean = 1e-12");
    assert_eq!(
        desk.fails(
            "tune model --calibration-windows 8 --window 64 --contract mine.toml -o other",
            1,
            "no map passes"
        )["verdict"],
        "fail"
    );
    desk.fails("tune model --bits 2 -o other", 1, "even with everything at 2 bits");
    assert!(!desk.path("other").exists());
}

#[test]
fn tune_ranks_by_routes_when_they_bind() {
    let desk = Desk::with("kimi_linear");
    write_text(&desk, "text.txt", 1, 9000);
    desk.write("routes.toml", "kl_mean = 0.01\nroute_mixture_max = 0.01");
    let output =
        desk.command("tune model --contract routes.toml -o image --window 64 --calibration-windows 2 --selection text.txt --json").output().unwrap();
    let tuned: Value = serde_json::from_slice(&output.stdout).unwrap();
    let trials = tuned["trials"].as_array().unwrap();
    assert!(trials[0]["refused"].as_str().unwrap().contains("route_mixture_max"));
    assert!(trials.iter().any(|trial| trial["origin"] == "ranked by routes"), "{tuned}");
    assert_eq!(output.status.code(), Some(i32::from(tuned["verdict"] != "pass")));
}

#[test]
fn a_tuned_map_brings_its_weights_and_tune_replaces_only_its_own_files() {
    let desk = Desk::with("qwen3_5");
    write_text(&desk, "text.txt", 1, 1000);
    let tune = "tune model --bits 5.5 --window 32 --calibrate text.txt --calibration-windows 1 -o board";
    for (name, text) in [("board.toml", "base = \"kv260\"\n"), ("board.html", "<!DOCTYPE html>")] {
        desk.write(name, text);
        desk.refuses(tune, &format!("{name}: `tune` would replace"));
        assert!(desk.read(name) == text.as_bytes() && !desk.text("cache list").contains("fits"));
        std::fs::remove_file(desk.path(name)).unwrap();
    }
    assert_eq!(untimed(desk.json(tune)), untimed(desk.json(tune)));

    desk.write("ids.json", "[5, 70, 300, 9]");
    let logits = |arguments: &str| {
        desk.text(&format!("logits {arguments} --ids ids.json -o out"));
        floats(&desk.read("out"), "logits").1
    };
    let tuned = logits("board");
    desk.text("compile model --precision board.toml --machine tiny --context 64 -o small");
    for arguments in ["model --precision board.toml", "small", "small --precision board.toml"] {
        assert!(logits(arguments) == tuned, "{arguments}");
    }
    let cycles = |model: &str| desk.json(&format!("profile {model}"))["cycles"].clone();
    let tuned_cycles = cycles("board");

    let map = String::from_utf8(desk.read("board.toml")).unwrap();
    let formats = Vec::from_iter(map.lines().filter(|line| !line.starts_with("image"))).join("\n");
    desk.write("formats.toml", formats);
    assert!(logits("model --precision formats.toml") != tuned);
    desk.text("compile model --precision formats.toml -o plain");
    desk.refuses("logits plain --precision board.toml --ids ids.json -o out", "other weights");
    desk.write("board.toml", format!("{map}\n[[rule]]\nfamily = 'mlp'\nformat = 'w16'\n"));
    desk.refuses("compile model --precision board.toml -o other", "undo the edit");
    desk.refuses(tune, "board.toml: `tune` would replace");
    desk.write("board.toml", map);
    let config = desk.read("model/config.json");
    edit_json(&desk, "model/config.json", |config| config["text_config"]["rms_norm_eps"] = json!(1e-4));
    desk.refuses("compile model --precision board.toml -o other", "fitted to another checkpoint");
    desk.write("model/config.json", config);

    std::fs::rename(desk.path("plain"), desk.path("board")).unwrap();
    desk.refuses("chat model --precision board.toml -p a", "is no longer the image");
    std::fs::remove_file(desk.path("board")).unwrap();
    desk.refuses("logits model --precision board.toml --ids ids.json -o out", "is gone");
    assert_eq!(cycles("model --precision board.toml"), tuned_cycles);
    desk.text("compile model --precision board.toml --calibrate text.txt --calibration-windows 1 -o other");
    assert!(logits("other") == tuned);
}
