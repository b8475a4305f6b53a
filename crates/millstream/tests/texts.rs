//! How `eval`, `tune` and calibration read text.

mod common;

use common::{Desk, babble, edit_json, kl, write_text};
use serde_json::{Value, json};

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
