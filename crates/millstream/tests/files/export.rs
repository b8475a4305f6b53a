//! `export`: the checkpoint that it writes gives its image's logits, and nobody's files are lost to it.

use millstream_graph::evaluate;
use millstream_import::Checkpoint;
use serde_json::json;

use crate::common::{ARCHITECTURES, Desk, fixture, floats};

/// What the device's activations and cache cost a logit. The stored version 1 image has an 8-bit cache.
const TOLERANCE: f64 = 0.03;

/// The greatest difference of the image's logits from those of a checkpoint in floats.
fn error(desk: &Desk, image: &str, checkpoint: &str) -> f64 {
    let ids = [5, 6, 70, 41, 9, 33];
    desk.write("ids.json", json!(ids).to_string());
    desk.text(&format!("logits {image} --ids ids.json -o logits"));
    let checkpoint = Checkpoint::open(desk.path(checkpoint)).unwrap();
    let exact = evaluate(&checkpoint.model().unwrap(), &checkpoint, &ids).unwrap().main.logits.concat();
    let (_, logits) = floats(&desk.read("logits"), "logits");
    assert_eq!(exact.len(), logits.len());
    exact
        .iter()
        .zip(logits)
        .map(|(exact, found)| (exact - f64::from(found)).abs())
        .max_by(f64::total_cmp)
        .unwrap()
}

#[track_caller]
fn assert_exports(desk: &Desk, image: &str, flags: &str) {
    desk.text(&format!("export {image} -o exported {flags}"));
    let (exported, original) = (error(desk, image, "exported"), error(desk, image, "model"));
    assert!(exported <= TOLERANCE && 5.0 * exported < original, "{image}: {exported}, against {original}");
}

#[test]
fn every_architecture_gives_the_logits_of_its_image() {
    for architecture in ARCHITECTURES {
        let desk = Desk::with(architecture);
        desk.text("compile model --precision w4 --context 16 -o image");
        assert_exports(&desk, "image", "");
        assert!(desk.read("exported/tokenizer.json") == desk.read("model/tokenizer.json"), "{architecture}");
    }
}

#[test]
fn a_calibrated_head_gets_its_centre_back_and_is_untied() {
    let desk = Desk::with("llama");
    let words = (0..600).map(|at| format!("moor {} hound ", at * at % 997));
    desk.write("book.txt", String::from_iter(words));
    desk.text("compile model --precision w4 --calibrate book.txt -o image");
    assert_exports(&desk, "image", "");
    let config: serde_json::Value = serde_json::from_slice(&desk.read("exported/config.json")).unwrap();
    assert_eq!([&config["tie_word_embeddings"], &config["dtype"]], [&json!(false), &json!("float32")]);
}

#[test]
fn the_stored_images_of_each_version_are_exported() {
    let desk = Desk::with("options/qwen3_5_moe-tied");
    desk.write("model/config.json", std::fs::read(fixture("stored/v1/config.json")).unwrap());
    for (stored, name) in [("stored/v1/hybrid.image", "first"), ("stored/v2/tuned.image", "tuned")] {
        desk.write(name, std::fs::read(fixture(stored)).unwrap());
        assert_exports(&desk, name, "--baseline model");
    }
}

#[test]
fn what_a_checkpoint_cannot_carry_is_noted() {
    let desk = Desk::with("qwen3_5");
    for (map, is_noted) in [("cache_bits = 8\nstate_bits = 16", true), ("cache_bits = 16", false)] {
        desk.write("map.toml", map);
        desk.text("compile model --precision map.toml --context 16 -o image");
        let (_, notes) = desk.talk("export image -o exported", "");
        assert_eq!([notes.contains("KV cache"), notes.contains("recurrent state")], [is_noted; 2], "{notes}");
    }
}

#[test]
fn only_an_untouched_export_is_replaced_and_a_failure_leaves_nothing() {
    let desk = Desk::with("llama");
    desk.text("compile model --context 16 -o image");
    desk.refuses("export model -o new", "this is no image");
    desk.refuses("export image -o image", "this is no folder");
    desk.refuses("export image -o no/such", "make it first");
    desk.refuses("export image -o model", "which no export left so");
    let other = fixture("models/qwen3");
    desk.refuses(&format!("export image -o new --baseline {}", other.display()), "was not compiled from");
    assert!(!desk.path("new").exists());

    std::fs::create_dir(desk.path("out")).unwrap();
    desk.write("out/.millstream-killed.partial", "");
    let first = desk.json("export image -o out");
    assert!(
        desk.json("export image -o out") == first && !desk.path("out/.millstream-killed.partial").exists()
    );
    desk.text("compile out --context 16 -o again");
    desk.refuses("export again -o out", "the image's own checkpoint");
    for name in ["notes.txt", "config.json"] {
        let path = format!("out/{name}");
        desk.write(&path, "mine");
        desk.refuses("export image -o out", name);
        assert_eq!(desk.read(&path), b"mine");
        std::fs::remove_file(desk.path(&path)).unwrap();
    }
    desk.write("out/millstream-export.json", r#"{"version": 2}"#);
    desk.refuses("export image -o out", "`version` is 2");
}
