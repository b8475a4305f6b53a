//! The files in `tests/stored` still open, and still mean what they meant.

mod common;

use common::{Desk, fixture};
use serde_json::{Value, json};

/// A copy of a version's files, and what was recorded of them.
fn stored(version: &str) -> (Desk, Value) {
    let desk = Desk::with("llama");
    std::fs::create_dir(desk.path("sweep")).unwrap();
    for folder in [".", "sweep"] {
        for entry in fixture("stored").join(version).join(folder).read_dir().unwrap().map(Result::unwrap) {
            if entry.path().is_file() {
                std::fs::copy(entry.path(), desk.path(folder).join(entry.file_name())).unwrap();
            }
        }
    }
    let expected = serde_json::from_slice(&desk.read("expected.json")).unwrap();
    (desk, expected)
}

#[test]
fn an_image_gives_the_same_reply_and_logits() {
    let (desk, expected) = stored("v1");
    let reply = desk.json("chat hybrid.image -p Holmes --temperature 20 --max-tokens 12 --speculate");
    assert_eq!(json!([reply["prompt_ids"], reply["reply_ids"], reply["reply"]]), expected["chat"]);
    desk.write("ids.json", "[5, 6]");
    desk.json("logits hybrid.image --ids ids.json -o logits");
    for tensor in ["logits", "mtp_logits"] {
        assert!(
            common::floats(&desk.read("logits"), tensor)
                == common::floats(&desk.read("logits.safetensors"), tensor)
        );
    }
    assert_eq!(desk.json("profile hybrid.image")["flops"], expected["flops"]);
}

#[test]
fn an_image_still_knows_its_checkpoint() {
    let (desk, _) = stored("v1");
    desk.write("model/config.json", desk.read("config.json"));
    let weights = fixture("models/options/qwen3_5_moe-tied/model.safetensors");
    desk.write("model/model.safetensors", std::fs::read(weights).unwrap());
    desk.text("compile model -o again");
    let [stored, again] =
        ["hybrid.image", "again"].map(|name| millstream_image::Image::open(&desk.path(name)).unwrap());
    assert!(stored.provenance().has_checkpoint_of(again.provenance()));
}

#[test]
fn a_tuned_image_and_its_map_give_the_same_logits() {
    let (desk, _) = stored("v1");
    let kept = |name: &str| std::fs::read(fixture("stored/v2").join(name)).unwrap();
    for name in ["tuned.image", "tuned.image.toml"] {
        desk.write(name, kept(name));
    }
    desk.write("model/config.json", desk.read("config.json"));
    let weights = fixture("models/options/qwen3_5_moe-tied/model.safetensors");
    desk.write("model/model.safetensors", std::fs::read(weights).unwrap());
    desk.write("ids.json", "[5, 6]");
    for model in ["tuned.image", "model --precision tuned.image.toml"] {
        desk.json(&format!("logits {model} --ids ids.json -o logits"));
        let [now, then] = [desk.read("logits"), kept("logits.safetensors")];
        assert!(common::floats(&now, "logits") == common::floats(&then, "logits"), "{model}");
    }
}

#[test]
fn a_program_holds_the_same_instructions() {
    let (desk, _) = stored("v1");
    desk.json("asm double.s -o again");
    assert_eq!(desk.text("disasm double.program"), desk.text("disasm again"));
    desk.write("row.json", "[1.5, -4]");
    let shown = desk.text("exec double.program --arg 1 --input row.json --show 0x1000000:2");
    assert!(shown.contains("3.0") && shown.contains("-8.0"), "{shown}");
}

#[test]
fn a_machine_file_gives_every_key_its_value() {
    let (desk, _) = stored("v1");
    let (machine, text) =
        (millstream::Machine::open(desk.path("machine.toml")).unwrap(), desk.read("machine.toml"));
    let settings =
        Vec::from_iter(str::from_utf8(&text).unwrap().lines().filter_map(|line| line.split_once(" = ")));
    assert!(settings.len() > 30);
    for (key, value) in settings.into_iter().filter(|(key, _)| *key != "version") {
        assert_eq!(machine.get(key).unwrap().to_string(), value, "{key}");
    }
}

#[test]
fn a_precision_map_is_the_one_that_the_image_was_compiled_with() {
    let (desk, expected) = stored("v1");
    // An image refuses any map or machine but its own.
    desk.json("compile hybrid.image --precision map.toml --machine machine.toml");
    assert_eq!(
        desk.json("compile config.json --precision map.toml")["weight_bytes"],
        expected["weight_bytes"]
    );
}

#[test]
fn a_contract_sets_the_same_limits() {
    let (desk, _) = stored("v1");
    desk.write("book.txt", "It was a dark night, and the hound was on the moor. ".repeat(500));
    let report = desk.fails(
        "eval model --precision w4 --text book.txt --positions 4096 --contract contract.toml",
        1,
        "kl_mean",
    );
    let limit = |name: &str| {
        let criteria =
            report["contracts"].as_array().unwrap().last().unwrap()["criteria"].as_array().unwrap();
        criteria.iter().find(|criterion| criterion["name"] == name).unwrap()["limit"].clone()
    };
    assert_eq!(["kl_mean", "top1_agreement", "kl_p99"].map(limit), [json!(1e-7), json!(0.5), json!(0.15)]);
}

#[test]
fn a_sweep_of_either_version_is_resumed_and_its_stale_points_are_timed_again() {
    for version in ["v1", "v2"] {
        let (desk, _) = stored("v1");
        let kept = |name: &str| {
            std::fs::read_to_string(fixture("stored").join(version).join("sweep").join(name)).unwrap()
        };
        // A wrong count shows whether a result is taken over. The stamp of version 2 was once that of the code.
        let journal = kept("journal-0-of-1.jsonl").replace("\"stamp\":\"", "\"stamp\":\"before ");
        assert!(journal.contains("\"cycles\":7637"));
        desk.write("sweep/journal-0-of-1.jsonl", journal.replace("\"cycles\":7637", "\"cycles\":1"));
        desk.write("sweep/sweep.json", kept("sweep.json"));
        let [after, afresh] = ["sweep", "afresh"].map(|folder| desk.json(&format!("sweep config.json --machine machine.toml --vary vector.lanes=32,64 --vary scratchpad.bytes=4096,262144 --prefill 8 -o {folder}")));
        let points = |sweep: &Value| {
            let kept = |point: &Value| {
                ["settings", "cycles", "prefill_cycles", "reason"].map(|field| point[field].clone())
            };
            Vec::from_iter(sweep["points"].as_array().unwrap().iter().map(kept))
        };
        assert!(points(&after).len() == 4 && points(&after) == points(&afresh), "{version}");
    }
}
