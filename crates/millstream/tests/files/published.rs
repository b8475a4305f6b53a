//! GGUF files and quantized checkpoints, wherever a command takes a model.

use std::fs;

use crate::common::{Desk, fixture, floats};

const WHOLE: &str = "chat-Q8_0.gguf";
const PARTS: [&str; 3] =
    ["chat-Q8_0-00001-of-00003.gguf", "chat-Q8_0-00002-of-00003.gguf", "chat-Q8_0-00003-of-00003.gguf"];
/// More than the header of the whole file.
const HEADER_BYTES: usize = 20_000;

/// With the files of a folder of `tests/checkpoints` in `into`.
fn desk_with(folder: &str, into: &str) -> Desk {
    let desk = Desk::with("options/llama-dynamic-gelu");
    fs::create_dir_all(desk.path(into)).unwrap();
    for entry in fixture("checkpoints").join(folder).read_dir().unwrap().map(Result::unwrap) {
        desk.write(&format!("{into}/{}", entry.file_name().display()), fs::read(entry.path()).unwrap());
    }
    desk
}

fn logits(desk: &Desk, model: &str) -> Vec<f32> {
    desk.write("ids.json", "[3, 10, 15]");
    desk.text(&format!("logits {model} --ids ids.json -o out --precision w16"));
    floats(&desk.read("out"), "logits").1
}

#[test]
fn a_gguf_file_at_w16_gives_transformers_logits() {
    let desk = desk_with("text", ".");
    let references = fs::read(fixture("checkpoints/gguf/references.safetensors")).unwrap();
    desk.write(
        "ids.json",
        format!("{:?}", Vec::from_iter((0..20).map(|position| (7 * position * position + 3) % 48))),
    );
    for name in ["llama", "qwen35moe"] {
        let model = fixture(&format!("checkpoints/gguf/{name}.gguf"));
        desk.text(&format!("logits {} --ids ids.json -o out --precision w16", model.display()));
        let ((shape, actual), expected) = (floats(&desk.read("out"), "logits"), floats(&references, name));
        assert!(
            shape == expected.0 && actual.iter().zip(expected.1).all(|(a, b)| (a - b).abs() < 0.01),
            "{name}"
        );
    }
}

#[test]
fn a_gguf_file_brings_its_tokenizer_and_template_into_an_image_that_finds_it_again() {
    let desk = desk_with("text", ".");
    let chat = |model: &str| {
        let mut report = desk.json(&format!("chat {model} -p wheel --max-tokens 4"));
        [report["prompt_ids"].take(), report["reply_ids"].take()]
    };
    let [prompt, reply] = chat(WHOLE);
    let raw =
        desk.json(&format!("chat {WHOLE} --raw -p <|im_start|>user --max-tokens 1"))["prompt_ids"].take();
    assert!(
        prompt.as_array().unwrap().starts_with(raw.as_array().unwrap()) && prompt[0].as_u64() > Some(600)
    );

    desk.text(&format!("compile {} -o image", PARTS[1]));
    assert_eq!(chat("image"), [prompt, reply]);
    desk.write("book.txt", "The mill's wheel turned, and we'll see the end of it. ".repeat(40));
    for model in ["image", WHOLE] {
        let report = desk.json(&format!("eval {model} --text book.txt --window 32 --positions 32"));
        assert!(report["kl_mean"].as_f64().is_some_and(|kl| kl > 0.0 && kl < 0.01), "{report}");
    }
    desk.refuses(&format!("compile {} -o {}", PARTS[0], PARTS[2]), "one of the command's inputs");
}

#[test]
fn the_cache_follows_every_part() {
    let desk = desk_with("text", ".");
    let before = logits(&desk, PARTS[0]);
    assert!(
        logits(&desk, PARTS[2]) == before && desk.json("cache")["entries"].as_array().unwrap().len() == 1
    );
    let mut last = desk.read(PARTS[2]);
    let at = last.len() - 300;
    last[at] ^= 1;
    desk.write(PARTS[2], last);
    assert!(logits(&desk, PARTS[0]) != before);
}

#[test]
fn timing_needs_only_a_header_and_weights_need_the_rest() {
    let desk = desk_with("text", ".");
    desk.write("cut.gguf", &desk.read(WHOLE)[..HEADER_BYTES]);
    let cycles = |model: &str| desk.json(&format!("profile {model}"))["cycles"].as_u64().unwrap();
    assert_eq!(cycles("cut.gguf"), cycles(WHOLE));
    for command in [
        "sweep cut.gguf --vary clock_mhz=100,200 -o sweep",
        "compare cut.gguf --set vector.special_lanes=16",
        "disasm cut.gguf",
    ] {
        desk.text(command);
    }
    for command in ["chat cut.gguf -p Hi", "compile cut.gguf", "eval cut.gguf"] {
        desk.refuses(command, "cut.gguf: is truncated");
    }
    desk.refuses("chat models/absent.gguf -p Hi", "no such file or folder");
    desk.refuses("chat owner/name:Q8_0 -p Hi", "HF_HUB_OFFLINE");
}

#[test]
fn a_hub_name_with_a_quantization_is_found_in_the_cache_and_listed_by_its_file() {
    let commit = "0".repeat(40);
    let desk = desk_with("text", &format!("hub/models--owner--name/snapshots/{commit}"));
    let run = |arguments: &str| {
        let output = desk
            .command(arguments)
            .env("HF_HUB_OFFLINE", "1")
            .env("HF_HUB_CACHE", desk.path("hub"))
            .output()
            .unwrap();
        assert!(output.status.success(), "{arguments}: {}", String::from_utf8_lossy(&output.stderr));
    };
    run(&format!("chat owner/name:q8_0@{commit} -p Hi --max-tokens 1"));
    let listed = desk.json("cache")["entries"][0]["about"].take();
    assert!(listed.as_str().unwrap().starts_with(&format!("owner/name:{WHOLE}@{commit},")), "{listed}");
}

#[test]
fn compile_counts_the_rows_that_mxfp4_does_not_hold() {
    let desk = desk_with("quantized/compressed-mxfp4", "fp4");
    let count = |flags: &str| desk.json(&format!("compile fp4 {flags}"))["mxfp4_rounded_rows"].as_u64();
    // Only its head, of 16 rows, was never MXFP4.
    desk.write("map.toml", "weights = 'mxfp4'\n[[rule]]\nfamily = 'head'\nformat = 'w8'");
    let flags =
        ["--precision map.toml -o a", "--precision mxfp4 -o b", "--precision w4 -o c", "--precision mxfp4"];
    assert_eq!(flags.map(count), [Some(0), Some(16), None, None]);
}

#[test]
fn a_quantized_checkpoint_runs_and_profiles_as_a_plain_one() {
    let (gemm, gemv) = (desk_with("quantized/awq-gemm", "awq"), desk_with("quantized/awq-gemv", "awq"));
    assert!(logits(&gemm, "awq") == logits(&gemv, "awq"));
    let cycles = gemm.json("profile awq")["cycles"].as_u64().unwrap();
    let config = String::from_utf8(gemm.read("awq/config.json")).unwrap();
    gemm.write("awq/config.json", config.replace("\"awq\"", "\"bitsandbytes\""));
    for model in ["awq", "awq/config.json"] {
        assert_eq!(gemm.json(&format!("profile {model}"))["cycles"], cycles);
    }
    gemm.refuses("compile awq", "\"bitsandbytes\"");
}
