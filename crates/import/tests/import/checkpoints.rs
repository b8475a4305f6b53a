//! Checkpoint folders: their ordinary variations, their faults, and reading weights from them.

use millstream_graph::{Param, Strides, Transform, Weights};
use millstream_import::{Checkpoint, ElementType};
use safetensors::Dtype;
use serde_json::json;

use crate::fixtures::{
    Scratch, Tensor, Tensors, assert_refused, assert_same_logits, changed_config, config_json, folder, model,
    rename, with_notes,
};

const WEIGHTS: &str = "model.safetensors";
const INDEX: &str = "model.safetensors.index.json";
const QUERY: &str = "model.layers.1.self_attn.q_proj.weight";

#[test]
fn prefixes_do_not_matter() {
    assert_same_logits("llama", |tensors| rename(tensors, "model.", ""));
    assert_same_logits("qwen3_5", |tensors| rename(tensors, "model.language_model.", "model."));
    assert_same_logits("qwen3_5", |tensors| {
        rename(tensors, "model.language_model.", "language_model.model.")
    });
    assert_same_logits("mamba2", |tensors| rename(tensors, "backbone.", "model.backbone."));
    assert_same_logits("mamba2", |tensors| rename(tensors, "backbone.embeddings.", "backbone.embedding."));
    assert_same_logits("nemotron_h", |tensors| rename(tensors, "backbone.", "model."));
}

#[test]
fn either_copy_of_a_tied_table_will_do() {
    assert_same_logits("qwen3", |tensors| drop(tensors.remove("lm_head.weight").unwrap()));
    assert_same_logits("qwen3", |tensors| drop(tensors.remove("model.embed_tokens.weight").unwrap()));
}

#[test]
fn types_may_be_mixed_and_axes_of_one_dropped() {
    assert_same_logits("mamba2", |tensors| {
        for tensor in tensors.values_mut().step_by(2) {
            *tensor = Tensor::from_f32(&tensor.shape, tensor.values().into_iter().map(|value| value as f32));
        }
        tensors.values_mut().for_each(|tensor| tensor.shape.retain(|&size| size != 1));
    });
}

#[test]
fn gemma_loads_from_within_its_multimodal_wrapper() {
    let scratch = Scratch::of("gemma3");
    let before = scratch.logits().unwrap();
    scratch.write(
        "config.json",
        json!({"model_type": "gemma3", "text_config": config_json("gemma3")}).to_string(),
    );
    scratch.edit(|tensors| {
        rename(tensors, "model.", "language_model.model.");
        let ids = Tensor { dtype: Dtype::I64, shape: vec![1], bytes: vec![0; 8] };
        tensors.insert("vision_tower.position_ids".into(), ids);
    });
    assert!(scratch.logits().unwrap() == before);
}

#[test]
fn experts_may_be_stored_one_by_one() {
    assert_same_logits("options/qwen3_5_moe-tied", |tensors| {
        let stem = "model.layers.0.mlp.experts";
        for (fused, leaves) in
            [("gate_up_proj", &["gate_proj", "up_proj"][..]), ("down_proj", &["down_proj"])]
        {
            let Tensor { dtype, shape, bytes } = tensors.remove(&format!("{stem}.{fused}")).unwrap();
            let parts = leaves.len();
            for (index, bytes) in bytes.chunks(bytes.len() / shape[0] / parts).enumerate() {
                let part = Tensor { dtype, shape: vec![shape[1] / parts, shape[2]], bytes: bytes.to_vec() };
                tensors.insert(format!("{stem}.{}.{}.weight", index / parts, leaves[index % parts]), part);
            }
        }
    });
}

#[test]
fn there_is_no_draft_without_its_tensors() {
    let scratch = Scratch::of("qwen3_5");
    assert!(scratch.model().unwrap() == model("qwen3_5"));
    scratch.edit(|tensors| drop(tensors.remove("mtp.norm.weight")));
    assert_refused(scratch.model(), &["`mtp.norm.weight` is missing"]);
    scratch.edit(|tensors| tensors.retain(|name, _| !name.starts_with("mtp.")));
    let (found, full) = (scratch.model().unwrap(), model("qwen3_5"));
    assert!(
        found.draft.is_none() && found.main.nodes == full.main.nodes && full.banks.starts_with(&found.banks)
    );
}

#[test]
fn files_and_element_types_are_reported() {
    let checkpoint = Checkpoint::open(folder("kimi_linear")).unwrap();
    let names: Vec<_> = checkpoint.files().iter().map(|path| path.file_name().unwrap()).collect();
    assert_eq!(names[..3], ["config.json", INDEX, "model-00001-of-00003.safetensors"]);
    assert_eq!(names.len(), 5);
    let model = checkpoint.model().unwrap();
    assert_eq!(checkpoint.element_type(&model.embedding), ElementType::Bf16);
    let rate = model.params().find(|param| param.tensor.ends_with("A_log")).unwrap();
    assert_eq!(checkpoint.element_type(rate), ElementType::F32);
    let halves = Checkpoint::open(folder("options/mamba2-limits")).unwrap();
    assert_eq!(halves.element_type(&halves.model().unwrap().embedding), ElementType::F16);
}

#[test]
fn views_follow_their_strides_in_every_type() {
    let values = (0..1200).map(|index| index as f32);
    let halves = values.clone().flat_map(|value| half::f16::from_f32(value).to_le_bytes()).collect();
    let scratch = Scratch::of("llama");
    scratch.edit(|tensors| {
        tensors.insert("f32".into(), Tensor::from_f32(&[1200], values));
        tensors.insert("f16".into(), Tensor { dtype: Dtype::F16, shape: vec![1200], bytes: halves });
    });
    let checkpoint = scratch.open().unwrap();
    for (name, col_stride) in [("f32", 1), ("f32", 3), ("f16", 0), ("f16", 1), ("f16", 3)] {
        let strides = Strides { offset: 5, run: 2, run_stride: 100, row_stride: 10, col_stride };
        let view = Param { strides, ..Param::leading(name, &[1200], 4, 300) }.transformed(Transform::OnePlus);
        let mut out = [0.0; 600];
        checkpoint.read_rows(&view, 1..3, &mut out).unwrap();
        let expected = [16, 106].map(|first| (0..300).map(move |col| (first + col * col_stride) as f32));
        assert!(out.into_iter().eq(expected.into_iter().flatten()), "{name} by {col_stride}");

        assert_refused(checkpoint.read_rows(&view, 3..5, &mut out), &[name, "rows 3..5"]);
        assert_refused(checkpoint.read_rows(&view, 0..1, &mut out), &[name, "600 elements"]);
        let beyond = Param { strides: Strides { offset: 1100, ..strides }, ..view };
        assert_refused(checkpoint.read_rows(&beyond, 1..3, &mut out), &[name, "outside"]);
    }
}

#[cfg(target_os = "linux")]
#[test]
fn released_weights_leave_memory_and_can_be_read_again() {
    let scratch = Scratch::of("llama");
    let resident_kib = || -> usize {
        let maps = std::fs::read_to_string("/proc/self/smaps").unwrap();
        let (_, entry) =
            maps.split_once(scratch.path(WEIGHTS).canonicalize().unwrap().to_str().unwrap()).unwrap();
        entry.split_once("Rss:").unwrap().1.split_whitespace().next().unwrap().parse().unwrap()
    };
    let checkpoint = scratch.open().unwrap();
    let model = checkpoint.model().unwrap();
    let read_all = || model.params().map(|param| checkpoint.read(param).unwrap()).collect::<Vec<_>>();
    let before = read_all();
    assert!(resident_kib() > 1000);
    model.params().for_each(|param| checkpoint.release(param));
    assert!(resident_kib() < 100);
    assert!(read_all() == before);
}

#[test]
fn damaged_files() {
    let scratch = Scratch::of("llama");
    let whole = std::fs::read(scratch.path(WEIGHTS)).unwrap();
    for length in [0, 5, 100, whole.len() / 2, whole.len() - 1] {
        assert_refused(scratch.write(WEIGHTS, &whole[..length]).open(), &[WEIGHTS, "truncated", "download"]);
    }
    assert_refused(scratch.write(WEIGHTS, [&whole[..], b"x"].concat()).open(), &[WEIGHTS, "too long"]);
    let pointer = "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n";
    assert_refused(scratch.write(WEIGHTS, pointer).open(), &[WEIGHTS, "git lfs pull"]);
    assert_refused(scratch.write(WEIGHTS, "<html>Not found</html>").open(), &["not a safetensors file"]);
    for header in [
        "{nonsense",
        r#"{"a": {"dtype": "F32", "shape": [2], "data_offsets": [0, 4]}}"#,
        r#"{"a": {"dtype": "F32", "shape": [1], "data_offsets": [8, 4]}}"#,
        r#"{"a": {"dtype": "F32", "shape": [4294967296, 4294967296], "data_offsets": [0, 4]}}"#,
    ] {
        let file = [&(header.len() as u64).to_le_bytes(), header.as_bytes(), &[0; 4]].concat();
        assert_refused(scratch.write(WEIGHTS, file).open(), &[WEIGHTS, "damaged header"]);
    }
}

#[test]
fn missing_files() {
    let scratch = Scratch::of("llama");
    assert_refused(Checkpoint::open(scratch.path("absent")), &["cannot read", "absent"]);
    assert_refused(Checkpoint::open(scratch.path(WEIGHTS)), &["not a folder"]);
    assert_refused(scratch.remove("reference.safetensors").remove(WEIGHTS).open(), &["has no weights"]);
    assert_refused(scratch.write("model.gguf", "").open(), &["GGUF"]);
    assert_refused(scratch.write("pytorch_model.bin", "").open(), &[".bin", "convert them to safetensors"]);
    assert_refused(scratch.remove("config.json").open(), &["model.gguf"]);
    assert_refused(scratch.remove("model.gguf").open(), &["no config.json"]);
}

#[test]
fn faulty_indices() {
    let scratch = Scratch::of("kimi_linear");
    let shard = "model-00002-of-00003.safetensors";
    assert_refused(scratch.remove(shard).open(), &[shard, "is missing"]);
    for name in ["../model.safetensors", "/model.safetensors", "a/../../b"] {
        let index = json!({"weight_map": {"lm_head.weight": name}}).to_string();
        assert_refused(scratch.write(INDEX, index).open(), &[INDEX, name, "leaves the folder"]);
    }
    for index in ["{}", r#"{"weight_map": {}}"#, r#"{"weight_map": {"a": 1}}"#] {
        assert_refused(scratch.write(INDEX, index).open(), &[INDEX, "`weight_map`"]);
    }
    assert_refused(scratch.remove(INDEX).open(), &["neither", INDEX]);
}

#[test]
fn a_whole_file_wins_over_an_index_that_was_left_behind() {
    let scratch = Scratch::of("kimi_linear");
    let stale = scratch.logits().unwrap();
    let tuned = Scratch::of("kimi_linear");
    tuned.edit(|tensors| tensors.get_mut("lm_head.weight").unwrap().bytes.rotate_left(256));
    scratch.write(WEIGHTS, std::fs::read(tuned.path(WEIGHTS)).unwrap());
    let expected = tuned.logits().unwrap();
    assert!(expected != stale);
    let reads_the_whole_file = || {
        let (logits, notes) = with_notes(|| scratch.logits().unwrap());
        assert!(logits == expected && notes.len() == 1 && notes[0].contains(INDEX), "{notes:?}");
    };
    reads_the_whole_file();

    let mut config = config_json("kimi_linear");
    config["transformers_weights"] = json!(INDEX);
    assert!(scratch.write("config.json", config.to_string()).logits().unwrap() == stale);
    scratch.write("config.json", config_json("kimi_linear").to_string());

    scratch.remove("model-00002-of-00003.safetensors");
    reads_the_whole_file();
    scratch.write(INDEX, "{");
    reads_the_whole_file();
    scratch.write(INDEX, json!({"weight_map": {"lm_head.weight": WEIGHTS}}).to_string());
    assert!(with_notes(|| scratch.logits().unwrap()) == (expected, Vec::new()));
}

#[test]
fn a_config_may_name_its_weights() {
    let scratch = Scratch::of("llama");
    let expected = scratch.logits().unwrap();
    std::fs::rename(scratch.path(WEIGHTS), scratch.path("tuned.safetensors")).unwrap();
    scratch.write(WEIGHTS, "stale");
    let naming = |file: &str| {
        scratch
            .write("config.json", changed_config("llama", json!({"transformers_weights": file})).to_string())
    };
    assert!(naming("tuned.safetensors").logits().unwrap() == expected);
    assert_refused(naming("../tuned.safetensors").open(), &["config.json", "leaves the folder"]);
    assert_refused(naming("tuned.bin").open(), &["`transformers_weights`"]);
}

#[test]
fn an_index_is_read_however_it_is_spelt() {
    let scratch = Scratch::of("kimi_linear");
    let text = std::fs::read_to_string(scratch.path(INDEX)).unwrap().replace("weight_map", "Weight-Map");
    let text = format!("\u{feff}{}", text.replacen('{', r#"{"loss": [NaN, {"weight_map": 1}],"#, 1));
    assert!(scratch.write(INDEX, text).model().unwrap() == model("kimi_linear"));
}

#[test]
fn headers_are_limited_together() {
    let scratch = Scratch::of("kimi_linear");
    let header = format!("{{{}}}", " ".repeat(65 << 20));
    for name in ["a", "b"] {
        scratch.write(name, [&(header.len() as u64).to_le_bytes(), header.as_bytes()].concat());
    }
    scratch.write(INDEX, json!({"weight_map": {"1": "a", "2": "b"}}).to_string());
    assert_refused(scratch.open(), &["together", "128 MiB"]);
}

#[test]
fn tensors_that_do_not_fit_the_config() {
    let edited = |change: &dyn Fn(&mut Tensors)| Scratch::of("llama").edit(change).model();
    let with = |name: &str, dtype: Dtype, shape: &[usize]| {
        let bytes = vec![0; shape.iter().product::<usize>() * dtype.bitsize() / 8];
        let tensor = Tensor { dtype, shape: shape.to_vec(), bytes };
        edited(&|tensors| drop(tensors.insert(name.to_owned(), tensor.clone())))
    };
    assert_refused(edited(&|tensors| drop(tensors.remove(QUERY))), &[QUERY, "is missing"]);
    assert_refused(with(QUERY, Dtype::BF16, &[64, 256]), &[WEIGHTS, QUERY, "[64, 256]", "[128, 128]"]);
    assert_refused(with(QUERY, Dtype::F64, &[128, 128]), &[QUERY, "F64", "convert"]);
    assert_refused(with(QUERY, Dtype::F8_E4M3, &[128, 128]), &[QUERY, "pre-quantized", "F8_E4M3"]);
    assert_refused(with(QUERY, Dtype::U8, &[8192, 1]), &[QUERY, "pre-quantized"]);
    let packed = QUERY.replace("weight", "qweight");
    assert_refused(edited(&|tensors| rename(tensors, QUERY, &packed)), &[&packed, "pre-quantized"]);
    assert_refused(
        with(&QUERY.replace("weight", "bias"), Dtype::F32, &[128]),
        &["q_proj.bias", "not call for"],
    );
    assert_refused(with("norm.weight", Dtype::F32, &[128]), &["`model.norm.weight`", "keep only one"]);

    let shallow = changed_config("llama", json!({"num_hidden_layers": 3})).to_string();
    assert_refused(
        Scratch::of("llama").write("config.json", shallow).model(),
        &["layers.3.", "num_hidden_layers"],
    );
}

#[test]
fn weights_that_are_not_finite() {
    let poisoned = |name: &str, tensor: &str, value: f32| {
        let change = |tensors: &mut Tensors| {
            tensors.get_mut(tensor).unwrap().bytes[6..8]
                .copy_from_slice(&half::bf16::from_f32(value).to_le_bytes());
        };
        Scratch::of(name).edit(change).logits()
    };
    assert_refused(poisoned("llama", QUERY, f32::NAN), &[WEIGHTS, QUERY, "NaN at element 3"]);
    let rate = "backbone.layers.0.mixer.A_log";
    // The first would be finite after the transform, and the second only before it.
    assert_refused(poisoned("mamba2", rate, f32::NEG_INFINITY), &[rate, "infinite"]);
    assert_refused(poisoned("mamba2", rate, 100.0), &[rate, "infinite"]);
}
