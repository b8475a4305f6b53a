//! What an image is bound to, what it gives away, and how its format can grow.

use millstream::{ErrorKind, Model, Options, Prompt};
use safetensors::Dtype;
use safetensors::tensor::TensorView;
use serde_json::{Value, json};

use crate::common::{Desk, fixture};

fn logits(desk: &Desk, model: &str) -> Vec<u8> {
    desk.write("ids.json", "[5, 6, 7]");
    desk.json(&format!("logits {model} --ids ids.json -o logits"));
    desk.read("logits")
}

/// An image with its description changed, as another release might have written it.
fn rewritten(image: &[u8], change: impl FnOnce(&mut Value)) -> Vec<u8> {
    let length = u64::from_le_bytes(image[24..32].try_into().unwrap()) as usize;
    let mut description = serde_json::from_slice(&image[32..][..length]).unwrap();
    change(&mut description);
    let text = description.to_string();
    let mut file = [&image[..24], &(text.len() as u64).to_le_bytes(), text.as_bytes()].concat();
    file.resize(file.len().next_multiple_of(4096), 0);
    file.extend(&image[(32 + length).next_multiple_of(4096)..image.len() - 16]);
    let whole = file.len() as u64 + 16;
    file[16..24].copy_from_slice(&whole.to_le_bytes());
    file.extend(xxhash_rust::xxh3::xxh3_128(&file).to_le_bytes());
    file
}

#[test]
fn images_still_open_when_a_machine_key_or_a_field_is_added() {
    let desk = Desk::with("llama");
    desk.json("compile model -o new --context 64");
    desk.write("old", std::fs::read(fixture("stored/v1/hybrid.image")).unwrap());
    // A key that the file lacks is one that this release has added; one that only the file has, a later release.
    type Change = fn(&mut Value);
    let changes: [(&str, Change); 2] = [
        ("old", |image| {
            image["manifest"]["machine"]["host"].as_object_mut().unwrap().remove("task_ns").unwrap();
            image["manifest"]["machine"]["memory"]["refresh_ns"] = json!(350);
            image["manifest"]["energy"] = json!({"picojoules": 3});
        }),
        ("new", |image| {
            image["machine"].as_object_mut().unwrap().remove("host.task_ns").unwrap();
            image["machine"]["memory.refresh_ns"] = json!(350);
            image["energy"] = json!({"picojoules": 3});
            image["entry_points"].as_array_mut().unwrap().push(json!({
                "name": "encode", "address": 0, "instructions": 1, "max_rows": 1,
                "arguments": ["patches"], "inputs": {}, "outputs": {}, "sections": [],
            }));
        }),
    ];
    for (name, change) in changes {
        desk.write("grown", rewritten(&desk.read(name), change));
        assert!(logits(&desk, "grown") == logits(&desk, name), "{name}");
        assert_eq!(desk.json("profile grown")["cycles"], desk.json(&format!("profile {name}"))["cycles"]);
    }
}

#[test]
fn an_entry_point_is_called_as_it_declares() {
    let desk = Desk::with("llama");
    desk.json("compile model -o image --context 64");
    let declaring = |arguments: Value| {
        desk.write(
            "other",
            rewritten(&desk.read("image"), |image| image["entry_points"][1]["arguments"] = arguments),
        );
    };
    // The prompt is then read at position 3, and sees three empty positions before it.
    declaring(json!(["rows", "rows", "logit_rows", "state_from", "state_to"]));
    assert!(logits(&desk, "other") != logits(&desk, "image"));
    declaring(json!(["position", "segments"]));
    desk.refuses("compile other", "needs the argument `segments`");
}

#[test]
fn an_image_runs_on_any_machine_that_holds_it() {
    let desk = Desk::with("llama");
    desk.json("compile model -o image --machine tiny --context 64");
    assert!(logits(&desk, "image --machine hbm") == logits(&desk, "image"));
    let cycles = |model: &str| desk.json(&format!("profile {model}"))["cycles"].take();
    let slow = "--set memory.read_bytes_per_cycle=4";
    // The image was scheduled for a faster port.
    let [stored, compiled] = ["image", "model --machine tiny --context 64"]
        .map(|model| cycles(&format!("{model} {slow}")).as_f64().unwrap());
    assert!((stored / compiled - 1.0).abs() < 0.005, "{stored} against {compiled}");
    assert_ne!(cycles(&format!("image {slow}")), cycles("image"));
    desk.json(&format!("compile image -o moved {slow}"));
    assert_eq!(cycles("moved"), cycles(&format!("image {slow}")));
    for key in ["scratchpad.bytes=65536", "memory.bytes=65536", "sequencer.loop_buffer_instructions=2"] {
        desk.refuses(
            &format!("profile image --set {key}"),
            &format!("`{}` is", key.split('=').next().unwrap()),
        );
    }
}

#[test]
fn an_image_holds_no_path_and_its_checkpoint_is_found_through_the_cache() {
    let (ours, theirs) = (Desk::with("llama"), Desk::with("llama"));
    for desk in [&ours, &theirs] {
        desk.json("compile model -o image");
    }
    assert!(ours.read("image") == theirs.read("image"));
    let eval = "eval image --positions 8 --window 8";
    ours.json(eval);
    theirs.json("cache clear");
    theirs.refuses(eval, "--baseline");
    theirs.json(&format!("{eval} --baseline model"));
}

#[test]
fn what_an_old_image_names_is_never_downloaded() {
    let desk = Desk::with("llama");
    let stored = std::fs::read(fixture("stored/v1/hybrid.image")).unwrap();
    desk.write("image", rewritten(&stored, |image| image["checkpoint"] = json!("stranger/model@main")));
    let hub = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    hub.set_nonblocking(true).unwrap();
    let mut eval = desk.command("eval image --window 8");
    eval.env("HF_ENDPOINT", format!("http://{}", hub.local_addr().unwrap()))
        .env("HF_HUB_CACHE", desk.path("hub"));
    let output = eval.env("HF_HUB_ETAG_TIMEOUT", "1").output().unwrap();
    assert!(String::from_utf8_lossy(&output.stderr).contains("--baseline") && hub.accept().is_err());
}

#[test]
fn an_image_that_changes_under_a_model_stops_it() {
    let desk = Desk::with("llama");
    desk.json("compile model -o longer --precision w16");
    desk.json("compile model -o shorter --precision w4");
    for other in ["longer", "shorter"] {
        desk.json("compile model -o image");
        let mut model = Model::load(desk.path("image"), &Options::new()).unwrap();
        let before = model.logits(Prompt::Ids(&[5, 6])).unwrap();
        desk.json("compile model -o image --precision w6");
        assert_eq!(model.logits(Prompt::Ids(&[5, 6])).unwrap(), before, "a renamed file is harmless");

        let mut model = Model::load(desk.path("image"), &Options::new()).unwrap();
        desk.write("image", desk.read(other));
        let error = model.logits(Prompt::Ids(&[5, 6])).unwrap_err();
        assert!(error.kind() == ErrorKind::Io && error.to_string().contains("image was changed"), "{error}");
    }
}

#[test]
fn a_context_that_was_not_asked_for_shrinks_to_fit() {
    let desk = Desk::with("llama");
    let needs = |context: usize| {
        desk.json(&format!("compile model --context {context}"))["dram_bytes"].as_u64().unwrap()
    };
    // The programs were planned for the longer context, and may be a little larger for it.
    let small = format!("--set memory.bytes={}", needs(768) + 250_000);
    assert_eq!(desk.json(&format!("compile model {small}"))["context"], 768);
    for _cached in [false, true] {
        let (_, notes) = desk.talk(&format!("chat model -p It --max-tokens 2 {small}"), "");
        assert!(notes.contains("The context is 768 positions"), "{notes}");
    }
    assert!(logits(&desk, &format!("model {small}")) == logits(&desk, "model"));
    desk.refuses(&format!("compile model --context 1024 {small}"), "`memory.bytes`");
    desk.refuses(&format!("profile model --position 800 {small}"), "`memory.bytes`");
}

#[test]
fn a_model_too_large_for_the_default_machine_runs_on_a_roomier_one() {
    let desk = Desk::with("llama");
    // Its cache takes 128 KiB for each position, and so 4 GiB in all.
    let config = json!({
        "model_type": "llama", "vocab_size": 512, "hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 4,
        "num_attention_heads": 128, "head_dim": 64, "max_position_embeddings": 32768, "tie_word_embeddings": true,
    });
    desk.write("model/config.json", config.to_string());
    let graph = millstream_import::Config::read(desk.path("model/config.json")).unwrap().model().unwrap();
    let zeros = vec![0; 2 * 32 * 128 * 64];
    let tensors = std::collections::BTreeMap::from_iter(graph.params().map(|param| {
        let bytes = &zeros[..2 * param.stored_shape.iter().product::<usize>()];
        (&param.tensor, TensorView::new(Dtype::BF16, param.stored_shape.clone(), bytes).unwrap())
    }));
    desk.write("model/model.safetensors", safetensors::serialize(tensors, None).unwrap());
    let chat = "chat model --raw -p It --max-tokens 1 --context 32Ki";
    assert!(desk.talk(chat, "").1.contains("on the preset edge"));
    desk.refuses(&format!("{chat} --machine kv260"), "`memory.bytes`");
}
