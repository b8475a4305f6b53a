//! Calibration, as a user runs it.

mod common;

use common::{Desk, babble, floats, kl, notes, write_text};
use serde_json::json;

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
