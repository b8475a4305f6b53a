//! Logits that cannot be right are never written, and advice about the context works when it is followed.

use std::sync::{Arc, Mutex};

use millstream::{Compile, ErrorKind, Observer, Options, Task};
use safetensors::SafeTensors;

use crate::common::Desk;

/// Sets one element of a tensor of the desk's model, which is bf16.
fn set_weight(desk: &Desk, tensor: &str, element: usize, value: f32) {
    let mut file = desk.read("model/model.safetensors");
    let (header_bytes, header) = SafeTensors::read_metadata(&file).unwrap();
    let (_, info) = header.tensors().into_iter().find(|(name, _)| name.ends_with(tensor)).unwrap();
    assert_eq!(info.dtype, safetensors::Dtype::BF16);
    let at = 8 + header_bytes + info.data_offsets.0 + 2 * element;
    file[at..at + 2].copy_from_slice(&value.to_le_bytes()[2..]);
    desk.write("model/model.safetensors", file);
}

#[test]
fn an_overflow_is_traced_to_its_layer_and_position() {
    let cases = [
        ("llama", "layers.0.mlp.up_proj.weight", 3e38, "of layer 0 at position 0"),
        // The next norm's squares overflow, so the logits are all zero and no NaN shows.
        ("llama", "layers.1.mlp.down_proj.weight", 1e30, "of layer 1 at position 0"),
        ("qwen3_5", "language_model.layers.1.linear_attn.out_proj.weight", 3e38, "of layer 1 at position 0"),
    ];
    for (architecture, tensor, value, place) in cases {
        let desk = Desk::with(architecture);
        set_weight(&desk, tensor, 5, value);
        desk.write("ids.json", "[5, 6, 7]");
        desk.json("compile model -o image");
        for command in
            ["logits model --ids ids.json -o out", "logits image --ids ids.json -o out", "chat model -p It"]
        {
            desk.fails(command, 3, place);
        }
        assert!(!desk.path("out").exists());
    }
}

#[test]
fn the_position_is_that_of_the_token_within_its_chunk() {
    // Its head is not tied to its embedding.
    let desk = Desk::with("nemotron_h");
    let config: serde_json::Value = serde_json::from_slice(&desk.read("model/config.json")).unwrap();
    set_weight(&desk, "embeddings.weight", 9 * config["hidden_size"].as_u64().unwrap() as usize, 1e25);
    desk.write("ids.json", "[5, 6, 7, 5, 6, 7, 9, 5, 6]");
    let output = desk.command("logits model --ids ids.json -o out --chunk 4").output().unwrap();
    let message = String::from_utf8(output.stderr).unwrap();
    assert!(output.status.code() == Some(3) && message.contains("of layer 0 at position 6"), "{message}");
}

#[test]
fn a_missing_temporary_folder_matters_only_for_a_stream_and_is_named() {
    let desk = Desk::with("qwen3_5");
    desk.write("ids.json", "[5, 6, 7]");
    let run = |out: &str| {
        let mut command = desk.command(&format!("logits model --ids ids.json -o {out}"));
        command.env("TMPDIR", desk.path("missing")).output().unwrap()
    };
    assert!(run("out").status.success());
    assert_eq!(crate::common::floats(&desk.read("out"), "mtp_logits").0[0], 2);
    assert!(String::from_utf8(run("/dev/stdout").stderr).unwrap().contains("missing (TMPDIR)"));
}

#[test]
fn a_full_context_has_the_remedy_that_works() {
    let desk = Desk::with("llama");
    let limit = desk.json("compile model")["context"].as_u64().unwrap() as usize;
    let refuses = |model: &str, tokens: usize, remedy: &str| {
        desk.write("ids.json", serde_json::json!(vec![5; tokens]).to_string());
        desk.refuses(&format!("logits {model} --ids ids.json -o out"), remedy);
    };
    desk.json("compile model -o image --context 32");
    refuses("model --context 16", 20, "raise --context");
    refuses("image --context 16", 20, "raise --context");
    refuses("image", 40, "compile the image again");
    refuses("model", limit + 1, "this model has at most");
    refuses("model --context 16", limit + 1, "this model has at most");

    let bytes = desk.json("compile model --context 256")["dram_bytes"].take();
    let long = "a,".repeat(200);
    desk.refuses(&format!("chat model --raw -p {long} --set memory.bytes={bytes}"), "more `memory.bytes`");
}

#[test]
fn a_chunk_that_is_lowered_is_announced() {
    let desk = Desk::with("mamba2");
    for (flags, reason) in
        [("--chunk 2Ki", "not 2048"), ("--chunk 100 --recurrence chunked --context 100", "whole pieces")]
    {
        let (_, notes) = desk.talk(&format!("chat model -p It --max-tokens 1 {flags}"), "");
        assert!(notes.contains("Using chunks of") && notes.contains(reason), "{notes}");
    }
}

/// Empties a file when some work starts.
struct Cutter(&'static str, Mutex<Option<std::path::PathBuf>>);

impl Observer for Cutter {
    fn start(&self, name: &str, _total: u64) -> Option<Box<dyn Task>> {
        if name.starts_with(self.0) {
            self.1.lock().unwrap().take().map(|path| std::fs::File::create(path).unwrap());
        }
        None
    }
}

#[test]
fn a_checkpoint_that_is_cut_short_while_in_use_is_named() {
    for work in ["Reading the weights", "Calibrating", "Compiling"] {
        let desk = Desk::with("llama");
        desk.write(
            "text",
            Vec::from_iter((0..3000).map(|number| (number * 7919 % 10007).to_string())).join(" "),
        );
        let cutter = Cutter(work, Mutex::new(Some(desk.path("model/model.safetensors"))));
        let options = Options::new().cache(desk.path("cache")).observer(Arc::new(cutter));
        let mut request = Compile::new().out(desk.path("image"));
        if work == "Calibrating" {
            request = request.calibrate(desk.path("text"));
        }
        let error = millstream::compile(desk.path("model"), &request, &options).unwrap_err();
        let is_named = error.to_string().contains("model.safetensors was changed");
        assert!(error.kind() == ErrorKind::Io && is_named && !desk.path("image").exists(), "{work}: {error}");
    }
}
