//! Precision maps, calibration, `eval` and `tune`, as a user runs them.

mod common;

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use common::{Desk, floats};
use millstream::{ErrorKind, Eval, Observer, Options, Precision, Scoring, Task, Tune};
use serde_json::{Value, json};

/// Has the model write some text of its own.
fn write_text(desk: &Desk, name: &str, seed: u32, tokens: usize) {
    let reply = |part: usize| {
        let seed = 1000 * seed as usize + part;
        let command =
            format!("chat model --raw -p The --temperature 1 --max-tokens 1000 --threads 1 --seed {seed}");
        desk.json(&command)
    };
    let (mut text, mut written) = (String::new(), 0);
    for reply in (0..).map(reply) {
        text += reply["reply"].as_str().unwrap();
        written += reply["reply_ids"].as_array().unwrap().len();
        if written >= tokens {
            return desk.write(name, text);
        }
    }
}

/// A search's report without what it timed on this computer's clock.
fn untimed(mut report: Value) -> Value {
    assert!(report["speedup"]["measured"].take().as_f64() > Some(0.0));
    report
}

fn kl(report: &Value) -> f64 {
    report["kl_mean"].as_f64().unwrap()
}

#[test]
fn eval_agrees_with_kl_from_logits_files() {
    let desk = Desk::with("qwen3");
    write_text(&desk, "text.txt", 1, 400);
    let text = String::from_utf8(desk.read("text.txt")).unwrap();
    let prompt = desk
        .command("chat model --raw --max-tokens 1 --json")
        .arg(format!("--prompt={text}"))
        .output()
        .unwrap();
    let ids =
        serde_json::from_slice::<Value>(&prompt.stdout).unwrap()["prompt_ids"].as_array().unwrap().clone();
    let (mut sum, mut agreed) = (0.0, 0.0);
    for (window, scored) in [(&ids[..128], 64..128), (&ids[128..228], 64..100)] {
        desk.write("ids.json", json!(window).to_string());
        let [p, q] = ["w16", "w4"].map(|precision| {
            desk.text(&format!("logits model --ids ids.json -o out --precision {precision}"));
            let (shape, logits) = floats(&desk.read("out"), "logits");
            let softmax = |row: &[f32]| {
                let total: f64 = row.iter().map(|&x| f64::from(x).exp()).sum();
                row.iter().map(|&x| f64::from(x).exp() / total).collect::<Vec<_>>()
            };
            logits.chunks(shape[1]).map(softmax).collect::<Vec<_>>()
        });
        let best = |row: &[f64]| (0..row.len()).max_by(|&a, &b| row[a].total_cmp(&row[b]));
        for at in scored {
            sum += p[at].iter().zip(&q[at]).map(|(p, q)| p * (p / q).ln()).sum::<f64>();
            agreed += f64::from(best(&p[at]) == best(&q[at]));
        }
    }
    let flags = "--window 128 --positions 100 --precision w4 --from-start";
    let report = desk.json(&format!("eval model --text text.txt {flags}"));
    assert!((kl(&report) / (sum / 100.0) - 1.0).abs() < 1e-4, "{report}");
    assert_eq!((&report["top1_agreement"], &report["verdict"]), (&json!(agreed / 100.0), &json!("unjudged")));
    desk.write("text.txt", format!("\u{feff}{}", text.replace('\n', "\r\n")));
    assert_eq!(desk.json(&format!("eval model --text text.txt {flags} --threads 3 --machine tiny")), report);
}

#[test]
fn calibration_lowers_kl_in_every_architecture() {
    for name in ["llama", "qwen3", "gemma3", "qwen3_5", "qwen3_5_moe", "kimi_linear", "nemotron_h", "mamba2"]
    {
        let desk = Desk::with(name);
        write_text(&desk, "text.txt", 1, 3000);
        desk.text("compile model --precision w4 --calibrate text.txt --calibration-windows 3 -o image");
        let [rounded, fitted] = ["model --precision w4", "image"]
            .map(|model| desk.json(&format!("eval {model} --positions 512")));
        assert!(kl(&fitted) < 0.9 * kl(&rounded), "{name}: {} against {}", kl(&fitted), kl(&rounded));
        assert!(fitted["bits_per_weight"] == rounded["bits_per_weight"] && fitted["calibrated"] == true);
    }
}

#[test]
fn each_band_of_the_head_has_the_logits_of_its_format() {
    let desk = Desk::with("llama");
    write_text(&desk, "text.txt", 1, 1000);
    desk.write("ids.json", "[5, 70, 300, 9]");
    let logits = |rules: &str, calibrate: &str| {
        desk.write("map.toml", format!("rule = [{rules}]"));
        desk.text(&format!("compile model --precision map.toml -o image {calibrate}"));
        desk.text("logits image --ids ids.json -o out");
        floats(&desk.read("out"), "logits").1
    };
    let bands = "{tokens = '0-63', format = 'w4'}, {tokens = '96-319', format = 'w16'}";
    let [banded, w4, w8, w16] =
        [bands, "{family = 'head', format = 'w4'}", "", "{family = 'head', format = 'w16'}"]
            .map(|rules| logits(rules, ""));
    for (at, logit) in banded.iter().enumerate() {
        let whole = match at % (banded.len() / 4) {
            0..64 => &w4,
            96..320 => &w16,
            _ => &w8,
        };
        assert!(logit.to_bits() == whole[at].to_bits(), "{at}");
    }
    // Calibration takes the mean row out of every band, and the device adds its product back to each.
    let fitted = logits(bands, "--calibrate text.txt");
    for (band, most) in [(0..64, 1.0), (64..96, 0.2), (96..320, 0.2)] {
        assert!(band.clone().all(|at| (fitted[at] - w16[at]).abs() < most), "{band:?}");
    }
}

#[test]
fn every_family_of_kimi_can_be_mapped_and_routes_can_refuse() {
    let desk = Desk::with("kimi_linear");
    for family in ["mla", "recurrent", "mlp", "routed_experts", "shared_experts", "gates", "head"] {
        desk.write("map.toml", format!("weights = 'w16'\n[[rule]]\nfamily = '{family}'\nformat = 'w4'"));
        let report = desk.json("eval model --precision map.toml --positions 256");
        assert!(kl(&report) > 0.0 && report["bits_per_weight"].as_f64() < Some(16.5), "{family}");
        assert_eq!(report["route_mixture_mean"] == 0.0, family == "head", "{family}");
    }
    for (map, command, field) in [
        ("cache_bits = 8", "profile", "dram_read_bytes"),
        ("state_bits = 16", "profile", "dram_write_bytes"),
        ("rule = [{layers = 1, format = 'w4'}]", "bench", "weight_bytes"),
    ] {
        desk.write("map.toml", map);
        let bytes = |precision: &str| {
            desk.json(&format!("{command} model --precision {precision}"))[field].as_u64().unwrap()
        };
        assert!(bytes("map.toml") < bytes("w8"), "{map}");
    }
    desk.write("routes.toml", "kl_mean = 1\nroute_mixture_max = 0.05");
    let report = desk.fails("eval model --precision w4 --contract routes.toml", 1, "route_mixture_max is");
    let contracts = report["contracts"].as_array().unwrap();
    assert!(contracts.iter().map(|contract| &contract["name"]).eq([
        "strict-v1",
        "balanced-v1",
        "compact-v1",
        "routes.toml"
    ]));
    assert!(report["verdict"] == "fail" && contracts[3]["criteria"][0]["budget_used"] == report["kl_mean"]);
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
fn bad_texts_and_invalid_runs_are_named() {
    let desk = Desk::with("llama");
    desk.write("short.txt", "Too short.");
    desk.write("latin.txt", b"one\ncaf\xe9");
    desk.write("wide.txt", b"a\0b\0");
    write_text(&desk, "text.txt", 1, 9000);
    desk.write("copy.txt", [b"A preface. ", &desk.read("text.txt")[..]].concat());
    desk.write("loose.toml", "top1_agreement = 87");
    desk.write("empty.toml", "rule = [{family = 'mla', format = 'w4'}]");
    desk.write("routes.toml", "route_mixture_max = 0.1");
    desk.text("compile model -o image");
    for (arguments, cause) in [
        ("eval model --text short.txt", "needs 8192; give a longer text"),
        ("eval model --text latin.txt", "line 2 is not UTF-8"),
        ("eval model --text wide.txt", "line 1 is not UTF-8"),
        ("eval model --window 1", "--window is 1"),
        ("eval model --contract loose", "strict-v1, balanced-v1, compact-v1"),
        ("eval model --contract loose.toml", "`top1_agreement` is 87"),
        ("eval model --precision empty.toml --positions 1", "matches nothing"),
        ("profile model --precision empty.toml", "matches nothing"),
        ("compile model -o other --calibrate short.txt", "calibration needs at least 512"),
        ("compile image -o other --calibrate text.txt", "compiled already"),
        ("tune model --bits 5 -o missing/image", "cannot write"),
        ("tune model --bits 5 --selection text.txt -o text.txt", "one of the command's inputs"),
        ("compile model -o model/model.safetensors", "one of the command's inputs"),
        ("eval model --contract routes.toml", "has no experts"),
        ("eval model --positions 0", "--positions is 0"),
        ("eval model --from-start", "needs a file"),
        ("tune model --bits 5 -o other --margin 0.2", "only to a contract"),
        ("tune model --contract compact-v1 -o other --margin 1", "--margin is 1"),
        ("tune model --bits 5 -o other --cache-bits 2", "must be 16 or 8 or 4"),
        ("tune model --ms-per-token 0 -o other", "must be above 0"),
        ("tune model --front --margin 0.2 -o other", "only to a contract"),
        ("compile model -o other --calibration-windows 8", "needs --calibrate"),
        ("compile model -o other --calibrate --calibration-windows 0", "from 1 to 4096"),
        ("compile model -o other --calibrate text.txt --assistant-only", "no calibration file has any"),
        ("tune model --bits 17 -o other", "below the baseline's"),
        ("tune model --bits 5 -o other --calibrate text.txt --held-out copy.txt", "share a passage"),
    ] {
        desk.refuses(arguments, cause);
    }
    for (arguments, cause) in [
        ("eval model --precision w16 --positions 8", "very bits"),
        ("eval model --contract compact-v1 --positions 4095", "at least 4096"),
        ("tune model --contract compact-v1 --positions 4095 -o other", "at least 4096"),
        (
            "tune model --contract compact-v1 -o other --selection text.txt --held-out copy.txt",
            "share a passage",
        ),
    ] {
        assert!(desk.fails(arguments, 3, cause).is_null());
    }
    std::fs::rename(desk.path("model"), desk.path("moved")).unwrap();
    desk.refuses("eval image", "name it with --baseline");
    desk.refuses(
        &format!("eval image --positions 8 --baseline {}", common::fixture("models/qwen3").display()),
        "was not compiled from",
    );
    desk.text("eval image --positions 8 --baseline moved");
}

/// Runs a command that must succeed, and returns what it says on stderr.
fn notes(desk: &Desk, arguments: &str) -> String {
    desk.talk(arguments, "").1
}

fn edit_json(desk: &Desk, name: &str, edit: impl FnOnce(&mut Value)) {
    let mut json = serde_json::from_slice(&desk.read(name)).unwrap();
    edit(&mut json);
    desk.write(name, json.to_string());
}

/// Random choices among some words, from a fixed seed.
fn babble(words: &[&str], count: usize) -> String {
    let states = std::iter::successors(Some(1u64), |state| {
        Some(state.wrapping_mul(0x5851_f42d_4c95_7f2d).wrapping_add(1))
    });
    states.take(count).map(|state| words[(state >> 33) as usize % words.len()]).collect()
}

#[test]
fn a_calibrated_image_has_the_models_logits_in_every_chunk_and_on_every_machine() {
    let desk = Desk::with("qwen3_5");
    write_text(&desk, "text.txt", 1, 1000);
    desk.write("ids.json", json!(Vec::from_iter((0..21).map(|at| 10 + 23 * at))).to_string());
    let logits = |arguments: &str| {
        desk.text(&format!("logits {arguments} --ids ids.json -o out"));
        floats(&desk.read("out"), "logits").1
    };
    desk.text("compile model --calibrate text.txt --calibration-windows 2 -o image");
    desk.text(
        "compile model --calibrate text.txt --calibration-windows 2 -o small --machine tiny --context 64",
    );
    let (exact, fitted) = (logits("model --precision w16"), logits("image"));
    let worst = exact.iter().zip(&fitted).map(|(exact, fitted)| (exact - fitted).abs()).fold(0.0, f32::max);
    assert!(worst < 0.25 && fitted != logits("model"), "{worst}");
    for arguments in ["image --chunk 1", "image --chunk 5", "small"] {
        assert!(logits(arguments) == fitted, "{arguments}");
    }
}

#[test]
fn no_calibration_text_leaves_a_model_worse_than_rounding() {
    let desk = Desk::with("qwen3_5_moe");
    let score = |flags: &str| desk.json(&format!("eval model --precision w4 --positions 1024 {flags}"));
    let rounded = kl(&score(""));
    desk.write("text.txt", "The quick brown fox jumps over the lazy dog. ".repeat(100));
    assert_eq!(kl(&score("--calibrate text.txt")), rounded);
    // By now the fits are in the cache.
    assert!(
        notes(&desk, "compile model --precision w4 --calibrate text.txt -o image").contains("too rarely")
    );
    let words = ["the ", "and ", "of ", "to ", "he ", "was ", "it ", "in ", "that ", "his "];
    let digits = ["0", "1", "2", "3", "4", "5", "6", "7", "8", "9", " "];
    for text in [babble(&words, 4000), babble(&digits, 4000)] {
        desk.write("text.txt", &text);
        let fitted = kl(&score("--calibrate text.txt --calibration-windows 4"));
        assert!(fitted < rounded, "{text:.20}: {fitted} against {rounded}");
    }
}

#[test]
fn a_passage_that_the_model_was_calibrated_on_gets_no_verdict() {
    let desk = Desk::with("llama");
    write_text(&desk, "seen.txt", 1, 1500);
    write_text(&desk, "other.txt", 2, 9000);
    let other = String::from_utf8(desk.read("other.txt")).unwrap();
    let (before, after) = other.split_once(". ").unwrap();
    desk.write("within.txt", [before.as_bytes(), &desk.read("seen.txt"), after.as_bytes()].concat());
    desk.text("compile model --calibrate seen.txt -o image");
    for model in ["image", "model --calibrate seen.txt"] {
        let command = format!("eval {model} --text within.txt --contract compact-v1");
        assert!(desk.fails(&command, 3, "calibrated on a passage of within.txt").is_null());
    }
    let unasked = desk.json("eval image --text within.txt");
    let verdicts = unasked["contracts"].as_array().unwrap().iter().map(|contract| &contract["verdict"]);
    assert!(unasked["calibrated_on_text"] == true && verdicts.eq(["unjudged"; 3]));
    assert_eq!(desk.json("eval image --text other.txt --contract compact-v1")["verdict"], "pass");
}

#[test]
fn a_bos_that_only_the_template_adds_opens_every_window() {
    let desk = Desk::with("llama");
    write_text(&desk, "text.txt", 1, 300);
    let text = String::from_utf8(desk.read("text.txt")).unwrap();
    desk.write("opened.txt", format!("<|endoftext|>{text}"));
    let score = |file: &str| kl(&desk.json(&format!("eval model --text {file} --window 16 --positions 8")));
    let (bare, opened) = (score("text.txt"), score("opened.txt"));
    assert_ne!(bare, opened);
    let config: Value = serde_json::from_slice(&desk.read("model/tokenizer_config.json")).unwrap();
    for (bos, start, expected) in [
        ("<|endoftext|>", "{{ bos_token }}", opened),
        ("<|endoftext|>", "<|endoftext|>", opened),
        ("<|endoftext|>", "", bare),
        ("<|im_start|>", "", bare),
    ] {
        edit_json(&desk, "model/tokenizer_config.json", |edited| {
            edited["bos_token"] = json!(bos);
            edited["chat_template"] = json!(format!("{start}{}", config["chat_template"].as_str().unwrap()));
        });
        assert_eq!(score("text.txt"), expected, "{bos} {start}");
    }
}

#[test]
fn records_are_read_as_the_text_that_they_hold() {
    let desk = Desk::with("llama");
    let documents = ["He said \"no\", and\nwent home to Z\u{fc}rich. ".repeat(6), "It was late. ".repeat(9)];
    let score = |file: &str, contents: String| {
        desk.write(file, contents);
        let report = desk.json(&format!("eval model --text {file} --window 32 --positions 48 --from-start"));
        (kl(&report), report["text_tokens"].clone())
    };
    let records = documents.each_ref().map(|text| json!({"id": 1, "text": text, "messages": null}));
    let lines = format!("{}\r\n\r\n{}\n", records[0], records[1]).replace('\u{fc}', "\\u00fc");
    assert_eq!(score("one.jsonl", records[0].to_string()), score("plain.txt", documents[0].clone()));
    let both = score("lines.jsonl", lines.clone());
    assert_eq!(score("gaps.jsonl", format!("{{\"text\": null}}\n{lines}")), both);
    assert_eq!(score("lines.txt", lines), both);
    assert_eq!(score("array.json", format!("{:#}", json!(records))), both);

    let chats = documents.each_ref().map(|text| json!({"messages": [{"role": "user", "content": text}]}));
    let rendered = documents.map(|text| json!({"text": format!("<|im_start|>user\n{text}<|im_end|>\n")}));
    assert_eq!(
        score("chats.json", json!(chats).to_string()),
        score("texts.json", json!(rendered).to_string())
    );

    for (second, cause) in [
        (r#"{"prompt": "a"}"#, "neither `text` nor `messages`, but [\"prompt\"]"),
        (r#"{"text": 1}"#, "must be a string"),
        (r#"{"text": "a", "messages": []}"#, "both"),
        (r#"{"messages": [{"role": "robot", "content": "a"}]}"#, "robot"),
        (r#""a""#, "no JSON object"),
        (r#"{"text": "a"#, "not valid JSON"),
    ] {
        desk.write("bad.jsonl", format!("{{\"text\": \"a\"}}\n{second}"));
        desk.refuses("eval model --text bad.jsonl", cause);
        desk.refuses("compile model -o image --calibrate bad.jsonl", "bad.jsonl: line 2: ");
    }
    for (bytes, cause) in [
        (&b"\x1f\x8b\x08\0"[..], "compressed with gzip"),
        (b"PAR1\x15\x04\0", "Parquet"),
        (b"\x80\x04\x95\x01\x02\0", "binary data"),
        (br#"[{"text": "a"},"#, "does not end"),
    ] {
        desk.write("data", bytes);
        desk.refuses("eval model --text data", cause);
    }
}

#[test]
fn each_text_has_its_own_row_and_a_contract_must_hold_on_each() {
    let desk = Desk::with("llama");
    write_text(&desk, "own.txt", 1, 9000);
    desk.write("digits.txt", babble(&["0", "1", "2", "3", "4", "5", "6", "7", "8", "9", " "], 9000));
    let eval = "eval model --precision w4 --window 64";
    let alone = ["own", "digits"].map(|name| desk.json(&format!("{eval} --text {name}.txt")));
    let [low, high] = [f64::min, f64::max].map(|pick| pick(kl(&alone[0]), kl(&alone[1])));
    // The pooled mean keeps this limit.
    desk.write("mine.toml", format!("kl_mean = {}", 0.25 * low + 0.75 * high));
    let worse = if kl(&alone[0]) == high { "own.txt" } else { "digits.txt" };
    let command = format!("{eval} --text own.txt --text digits.txt --contract mine.toml");
    let both = desk.fails(&command, 1, &format!("refuses this model on {worse}: kl_mean"));
    assert!((kl(&both) - (low + high) / 2.0).abs() < 1e-12 && both["positions"] == 8192, "{both}");
    assert!(both["verdict"] == "fail" && both["contracts"][3]["verdict"] == "fail");
    for (row, alone) in both["sources"].as_array().unwrap().iter().zip(&alone) {
        assert!(["text", "kl_mean", "kl_p99", "text_sha256"].iter().all(|field| row[field] == alone[field]));
        assert_eq!(row["verdict"], if row["text"] == worse { "fail" } else { "pass" });
    }
    desk.refuses("eval model --text own.txt --text ./own.txt", "the same text");
    desk.refuses("eval model --text own.txt --assistant-only", "own.txt: --assistant-only needs records");
    desk.refuses("eval model --assistant-only", "needs a file");
}

#[test]
fn windows_are_spread_over_the_whole_text() {
    let desk = Desk::with("llama");
    let score = |text: &str, flags: &str| {
        desk.write("text.txt", text);
        desk.json(&format!("eval model --text text.txt --window 32 --positions 64 {flags}"))
    };
    let sentence = "It was late, and he went home. ";
    // Only parts of the second are tokenized.
    for (repeats, estimated) in [(100, false), (150_000, true)] {
        let same = sentence.repeat(repeats);
        let other_end = sentence.repeat(repeats / 2) + &"Nobody knew why, or would say. ".repeat(repeats / 2);
        assert_eq!(kl(&score(&same, "--from-start")), kl(&score(&other_end, "--from-start")));
        let report = score(&same, "");
        assert_ne!(kl(&report), kl(&score(&other_end, "")));
        let each = report["text_tokens"].as_f64().unwrap() / repeats as f64;
        assert!((8.0..16.0).contains(&each) && report["text_tokens_estimated"] == estimated, "{report}");
    }
    let tokens = &score(&sentence.repeat(100), "")["text_tokens"];
    desk.write("map.toml", "weights = 'w16'\nrule = [{tokens = '480-511', format = 'w8'}]");
    let text = desk.text("eval model --text text.txt --window 32 --positions 64 --precision map.toml");
    assert!(text.contains(&format!("Scored 64 of {tokens} tokens")), "{text}");
    assert!(text.lines().any(|line| line.starts_with("kl_mean") && line.contains("e-")), "{text}");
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

#[test]
fn a_weight_that_overflows_is_named_by_its_layer() {
    let desk = Desk::with("llama");
    write_text(&desk, "text.txt", 1, 600);
    let mut file = desk.read("model/model.safetensors");
    let (header, tensors) = safetensors::SafeTensors::read_metadata(&file).unwrap();
    let at = 8 + header + tensors.info("model.layers.1.mlp.up_proj.weight").unwrap().data_offsets.0;
    file[at..at + 2].copy_from_slice(&3e38f32.to_le_bytes()[2..]);
    desk.write("model/model.safetensors", file);
    for command in [
        "compile model --calibrate text.txt -o image",
        "eval model --text text.txt --positions 8",
        "eval model --positions 8",
    ] {
        desk.fails(command, 3, "layer 1 at position 0");
    }
}

/// Cancels once some work has begun.
struct CancelAt(&'static str, AtomicBool);

impl Observer for CancelAt {
    fn start(&self, name: &str, _: u64) -> Option<Box<dyn Task>> {
        assert!(name == self.0 || !self.is_cancelled(), "{name} began after {}", self.0);
        self.1.fetch_or(name == self.0, Ordering::Relaxed);
        None
    }

    fn is_cancelled(&self) -> bool {
        self.1.load(Ordering::Relaxed)
    }
}

#[test]
fn the_library_reports_what_the_command_does_and_can_be_cancelled() {
    let desk = Desk::with("llama");
    let (model, options) = (desk.path("model"), Options::new().cache(desk.path("cache")));
    let request = Eval::new().scoring(Scoring::new().window(32).positions(32));
    let report = millstream::eval(&model, &request, &options.clone().precision(Precision::W5)).unwrap();
    let command = "eval model --precision w5 --window 32 --positions 32";
    assert_eq!(format!("{report}\n"), desk.text(command));
    assert!((report.kl_mean() - kl(&desk.json(command))).abs() < 1e-12 && report.passes().is_none());

    let cancelling = |task| options.clone().observer(Arc::new(CancelAt(task, AtomicBool::new(false))));
    write_text(&desk, "text.txt", 1, 600);
    let calibrated = request.clone().calibrate(desk.path("text.txt"));
    let search = Tune::new().bits(5.0).calibration_windows(1);
    for error in [
        millstream::eval(&model, &request, &cancelling("Scoring")).unwrap_err(),
        millstream::eval(&model, &calibrated, &cancelling("Calibrating")).unwrap_err(),
        millstream::tune(&model, desk.path("image"), &search, &cancelling("Estimating costs")).unwrap_err(),
    ] {
        assert_eq!(error.kind(), ErrorKind::Cancelled, "{error}");
    }
}
