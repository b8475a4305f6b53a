//! GGUF files that llama.cpp's tools wrote, against transformers and the `gguf` package; and files that are cut short, or lie.

use std::collections::BTreeSet;

use millstream_graph::{Model, Op, Rows, Weights, evaluate};
use millstream_import::{Checkpoint, ElementType, Outline};

use crate::fixtures::{
    Tensor, assert_dequantizes, assert_refused, assert_views_agree, distance, published, read_tensors,
    with_notes,
};
use crate::gguf_file::{Gguf, Value};

/// Ten times the rounding noise of the f32 references.
const TOLERANCE: f64 = 2e-4;
const QUERY: &str = "blk.1.attn_q.weight";

fn ids(model: &Model, positions: usize) -> Vec<u32> {
    (0..positions).map(|position| ((7 * position * position + 3) % model.vocabulary()) as u32).collect()
}

fn logits(checkpoint: &Checkpoint, positions: usize) -> Rows {
    let model = checkpoint.model().unwrap();
    evaluate(&model, checkpoint, &ids(&model, positions)).unwrap().main.logits
}

fn open(name: &str) -> Checkpoint {
    Checkpoint::open(published(&format!("{name}.gguf"))).unwrap_or_else(|error| panic!("{error}"))
}

/// The files in `gguf/`, without their extension.
fn names() -> BTreeSet<String> {
    let entries = published("gguf").read_dir().unwrap().map(|entry| entry.unwrap().file_name());
    entries.filter_map(|name| Some(name.to_str()?.strip_suffix(".gguf")?.to_owned())).collect()
}

#[test]
fn every_architecture_gives_the_logits_of_the_checkpoint_that_it_was_converted_from() {
    let references = read_tensors(&published("gguf/references.safetensors"));
    let mut wrong = Vec::new();
    for name in names() {
        let checkpoint = open(&format!("gguf/{name}"));
        let model = checkpoint.model().unwrap();
        // LongRoPE has other frequencies for a short text.
        for expected in references.get(&format!("{name}.short")).into_iter().chain([&references[&name]]) {
            let ids = references
                .get(&format!("{name}.ids"))
                .map_or_else(|| ids(&model, expected.shape[0]), Tensor::ids);
            let error = distance(&evaluate(&model, &checkpoint, &ids).unwrap().main.logits, &expected.rows());
            wrong.extend((error > TOLERANCE).then(|| (name.clone(), error)));
        }
    }
    assert!(wrong.is_empty(), "{wrong:?}");
}

#[test]
fn an_architecture_is_read_only_if_it_has_such_a_file() {
    let refusal = Gguf::of("gguf/llama").set("general.architecture", "rwkv7").open().unwrap_err().to_string();
    assert!(
        refusal.contains("`general.architecture` is \"rwkv7\"") && refusal.contains("adding-an-architecture")
    );
    let (_, known) = refusal.split_once("use one of ").unwrap();
    let known = Vec::from_iter(known.split(", ").filter(|name| !name.contains(' ')));
    assert!(known.len() >= 26 && known.iter().all(|&name| names().contains(name)), "{known:?}");
}

#[test]
fn a_prediction_layer_becomes_the_draft() {
    let draft = |checkpoint: Checkpoint| {
        let model = checkpoint.model().unwrap();
        evaluate(&model, &checkpoint, &ids(&model, 8)).unwrap().draft.unwrap().logits
    };
    for name in ["gguf/qwen35", "gguf/nemotron_h_moe"] {
        let source = Checkpoint::open(published(&format!("{name}-source"))).unwrap();
        assert!(distance(&draft(open(name)), &draft(source)) < 1e-5, "{name}");
    }
}

#[test]
fn other_prediction_layers_count_as_blocks_and_are_passed_over() {
    let file =
        Gguf::of("gguf/glm4moe").set("glm4moe.block_count", 3u32).set("glm4moe.nextn_predict_layers", 1u32);
    assert!(
        file.copy(QUERY, "blk.2.nextn.eh_proj.weight").model().unwrap()
            == open("gguf/glm4moe").model().unwrap()
    );
}

#[test]
fn every_type_equals_the_gguf_packages_dequantization() {
    let checkpoint = open("types/model");
    assert_eq!(assert_dequantizes(&checkpoint, &published("types/dequantized.json")), 15);
    // An image keeps the embedding in a type that holds it exactly.
    assert_eq!(checkpoint.element_type(&checkpoint.model().unwrap().embedding), ElementType::F32);
    let plain = open("gguf/llama");
    assert_eq!(plain.element_type(&plain.model().unwrap().embedding), ElementType::Bf16);
}

#[test]
fn rearranged_tensors_read_alike_in_every_direction() {
    for name in names() {
        let checkpoint = open(&format!("gguf/{name}"));
        let model = checkpoint.model().unwrap();
        for (tensor, shape) in
            BTreeSet::from_iter(model.params().map(|param| (&param.tensor, &param.stored_shape)))
        {
            assert_views_agree(&checkpoint, tensor, shape);
        }
    }
}

#[test]
fn a_header_gives_the_same_shapes_and_config() {
    let without_frequencies = |mut model: Model| {
        model.main.nodes.retain(|node| !matches!(node.op, Op::Rope(_)));
        model
    };
    for name in names().iter().map(|name| format!("gguf/{name}")) {
        let (file, whole) = (Gguf::of(&name), open(&name));
        let (outline, notes) =
            with_notes(|| Outline::open(file.write_as("header.gguf", &file.header())).unwrap());
        assert!(notes.is_empty() && outline.config().digest() == whole.config().digest(), "{name}");
        assert!(
            without_frequencies(outline.model().unwrap()) == without_frequencies(whole.model().unwrap()),
            "{name}"
        );
    }
}

#[test]
fn a_type_that_is_not_read_is_refused_by_name_but_has_shapes() {
    let retyped = |kind| {
        Gguf::of("types/model").change("blk.2.ffn_gate.weight", |tensor| {
            (tensor.kind, tensor.bytes) = (kind, vec![0; (12 * 66usize).next_multiple_of(32)]);
        })
    };
    assert_refused(retyped(16).open(), &["model.gguf", "`blk.2.ffn_gate.weight` has type IQ2_XXS", "Q4_K"]);
    assert!(retyped(16).outline().unwrap() == open("types/model").model().unwrap());
    let vetted = |file: Gguf| Outline::open(file.write_as("model.gguf", &file.header()))?.check_readable();
    assert_refused(vetted(retyped(16)), &["IQ2_XXS"]);
    assert_refused(vetted(Gguf::of("text/chat-Q8_0").set("tokenizer.ggml.pre", "new")), &["\"new\""]);
    vetted(Gguf::of("text/chat-Q8_0")).unwrap();
    assert_refused(retyped(99).outline(), &["`blk.2.ffn_gate.weight` has type 99"]);
}

#[test]
fn any_part_of_a_split_file_stands_for_all() {
    let whole = open("text/chat-Q8_0");
    for part in ["00001", "00003"] {
        let split = open(&format!("text/chat-Q8_0-{part}-of-00003"));
        assert!(
            logits(&split, 4) == logits(&whole, 4)
                && split.text_files().unwrap() == whole.text_files().unwrap()
        );
        assert_eq!(
            (split.files().len(), split.weights_digest().unwrap()),
            (3, whole.weights_digest().unwrap())
        );
    }
}

#[test]
fn faulty_parts() {
    let name = |number: usize| format!("chat-Q8_0-{number:05}-of-00003");
    let part = |number| Gguf::of(&format!("text/{}", name(number)));
    let first = part(1);
    let write = |number, bytes: &[u8]| first.write_as(&format!("{}.gguf", name(number)), bytes);
    let path = write(1, &first.bytes());
    assert_refused(
        Checkpoint::open(first.write_as("renamed.gguf", &first.bytes())),
        &["`split.count` is 3", "rename"],
    );
    write(2, &part(2).bytes());
    assert_refused(Checkpoint::open(&path), &["00003-of-00003.gguf is missing"]);

    let with_last = |bytes: &[u8]| Checkpoint::open(write(3, bytes));
    assert_refused(
        with_last(&part(2).bytes()),
        &["00003-of-00003.gguf", "`split.no` is 1", "2 in this part"],
    );
    assert_refused(with_last(&part(3).without("blk.1.ffn_up.weight").bytes()), &["`split.tensors.count`"]);
    assert_refused(with_last(&part(2).set("split.no", 2u32).bytes()), &["stored twice"]);
    assert_refused(with_last(&part(3).header()), &["00003-of-00003.gguf", "truncated"]);
    assert!(Outline::open(&path).unwrap().model().unwrap() == open("text/chat-Q8_0").model().unwrap());
}

#[test]
fn a_file_is_known_by_its_first_bytes_and_a_folder_names_its_file() {
    let file = Gguf::of("gguf/llama");
    let path = file.write_as("sha256-0123", &file.bytes());
    assert!(Checkpoint::open(&path).unwrap().model().unwrap() == file.model().unwrap());
    assert_refused(Checkpoint::open(path.parent().unwrap()), &["name the file", "model.gguf"]);
}

#[test]
fn every_truncation_is_refused() {
    let file = Gguf::of("gguf/llama");
    let (whole, header) = (file.bytes(), file.header().len());
    for len in (0..header).step_by(7).chain([header, whole.len() / 2, whole.len() - 32]) {
        let path = file.write_as("cut.gguf", &whole[..len]);
        assert_refused(Checkpoint::open(&path), &["cut.gguf", "truncated", "download"]);
        let (outline, notes) = with_notes(|| Outline::open(&path));
        assert_eq!((outline.is_ok(), notes.len()), (len >= header, usize::from(len > header)), "{len}");
    }
}

/// Such a file is refused by name, or else has every weight that its model needs.
#[test]
fn any_number_in_a_header_may_be_wrong_or_missing() {
    let (mut refused, mut accepted) = (0, 0);
    let mut judge = |file: &Gguf, change: String| {
        let read = file.open().and_then(|checkpoint| Ok((checkpoint.model()?, checkpoint)));
        match read {
            Ok((model, checkpoint)) => {
                assert!(model.params().all(|param| checkpoint.read(param).is_ok()), "{change}");
                assert!(file.outline().is_ok(), "{change}");
                accepted += 1;
            }
            Err(error) => {
                assert!(error.to_string().contains("model.gguf"), "{change}: {error}");
                refused += 1;
            }
        }
    };
    for name in names() {
        let mut file = Gguf::of(&format!("gguf/{name}"));
        for at in 0..file.keys.len() {
            let (key, value) = file.keys.remove(at);
            judge(&file, format!("{name} without {key}"));
            for number in [0, 1, 3, u32::MAX].into_iter().filter(|_| value.1.len() == 4) {
                file.keys.push((key.clone(), Value(value.0, number.to_le_bytes().into())));
                judge(&file, format!("{name} with {key} {number}"));
                file.keys.pop();
            }
            file.keys.insert(at, (key, value));
        }
        for at in 0..file.tensors.len() {
            let (tensor, axes) = (file.tensors[at].name.clone(), file.tensors[at].axes.clone());
            for wrong in [vec![axes.iter().product()], axes.iter().rev().copied().collect()] {
                if wrong != axes {
                    file.tensors[at].axes.clone_from(&wrong);
                    judge(&file, format!("{name} with {tensor} as {wrong:?}"));
                }
            }
            file.tensors[at].axes = axes;
        }
    }
    assert!(refused > 1000 && accepted > 100, "{refused} {accepted}");
}

#[test]
fn damaged_headers() {
    let file = Gguf::of("gguf/llama");
    let whole = file.bytes();
    let with = |at: usize, bytes: &[u8]| {
        let mut changed = whole.clone();
        changed[at..at + bytes.len()].copy_from_slice(bytes);
        Checkpoint::open(file.write_as("model.gguf", &changed))
    };
    assert_refused(with(0, b"GGML"), &["model.gguf", "not a GGUF file"]);
    assert_refused(with(4, &[1]), &["version 1"]);
    assert_refused(with(4, &[0, 0, 0, 3]), &["big-endian"]);
    assert!(with(4, &[2]).is_ok());
    assert_refused(with(8, &[0xff; 8]), &["limit of 65536"]);
    assert_refused(with(16, &[0xff; 8]), &["limit of 65536"]);
    assert_refused(with(24, &[0xff; 8]), &["limit of 64 MiB"]);
    assert_refused(with(32, &[0xff]), &["byte 24 is not UTF-8"]);
    assert_refused(with(8, &[whole[8] - 1]), &["too long"]);
    assert_refused(with(file.header().len() - 8, &[0xff; 8]), &["begins at byte"]);
    assert_refused(with(0, b"version https://git-lfs.github.com/spec/v1"), &["git lfs pull"]);

    let nested = (0..9).fold(Value::from(1u32), |inner, _| vec![inner].into());
    let endless = Value(9, [&0u32.to_le_bytes()[..], &u64::MAX.to_le_bytes()].concat());
    let mut twice = Gguf::of("gguf/llama");
    twice.keys.push(twice.keys[0].clone());
    let llama = || Gguf::of("gguf/llama");
    for (file, words) in [
        (llama().set("odd", Value(13, Vec::new())), "`odd` has the unknown type 13"),
        (llama().set("deep", nested), "`deep` nests"),
        (llama().set("endless", endless), "`endless` claims"),
        (llama().set("general.alignment", 0u32), "`general.alignment`"),
        (llama().set("general.alignment", 4096u32), "begins at byte"),
        (twice, "`general.architecture` is given twice"),
        (llama().copy(QUERY, QUERY), "is stored twice"),
        (llama().change(QUERY, |tensor| tensor.axes = vec![1; 5]), "has 5 axes"),
        (llama().change(QUERY, |tensor| tensor.axes[0] = 0), "impossible shape"),
        (llama().change(QUERY, |tensor| tensor.axes = vec![1 << 40; 2]), "impossible shape"),
        (llama().change(QUERY, |tensor| tensor.kind = 8), "not whole blocks of Q8_0"),
        (llama().change(QUERY, |tensor| tensor.kind = 0), "begins at byte"),
    ] {
        assert_refused(file.open(), &["model.gguf", words]);
    }
}

#[test]
fn keys_and_tensors_that_contradict_each_other() {
    let llama = || Gguf::of("gguf/llama");
    for (file, words) in [
        (llama().without("llama.block_count"), "`llama.block_count` is missing"),
        (llama().set("llama.block_count", "two"), "`llama.block_count` is \"two\""),
        (llama().set("llama.block_count", 1025u32), "from 1 to 1024"),
        (llama().set("llama.block_count", 3u32), "`blk.2.attn_k.weight` is missing"),
        (llama().set("llama.block_count", 1u32), "`blk.1.attn_k.bias` has no place"),
        (llama().set("llama.attention.head_count", 8u32), "`blk.0.attn_q.weight` has shape [32, 16]"),
        (llama().set("llama.attention.head_count_kv", vec![2u32, 4]), "layers agree"),
        (llama().set("llama.embedding_length", 32u32), "`token_embd.weight` has shape [48, 16]"),
        (llama().set("llama.vocab_size", 64u32), "`token_embd.weight` has shape [48, 16]"),
        (
            llama().set("llama.feed_forward_length", u32::MAX),
            "`llama.feed_forward_length` gives `intermediate_size`",
        ),
        (llama().set("llama.attention.layer_norm_rms_epsilon", f32::NAN), "layer_norm_rms_epsilon` is NaN"),
        (llama().set("llama.rope.dimension_count", 4u32), "`llama.rope` gives"),
        (llama().without("token_embd.weight"), "`token_embd.weight` is missing"),
        (llama().without("blk.1.ffn_up.weight"), "`blk.1.ffn_up.weight` is missing"),
        (
            llama().copy("blk.0.attn_norm.weight", "blk.0.attn_q_norm.weight"),
            "`blk.0.attn_q_norm.weight` has no place",
        ),
        (llama().copy("blk.0.attn_norm.weight", "blk.0.attn_q.scale"), "`blk.0.attn_q.scale` has no place"),
        (
            llama().change("rope_freqs.weight", |tensor| tensor.bytes.fill(0)),
            "`rope_freqs.weight` must be positive",
        ),
        (
            llama().change("blk.0.ffn_up.weight", |tensor| tensor.axes.reverse()),
            "`blk.0.ffn_up.weight` has shape [16, 24]",
        ),
        (Gguf::of("gguf/kimi-linear").without("blk.1.attn_v_b.weight"), "lacks `blk.1.attn_v_b.weight`"),
        (
            Gguf::of("gguf/kimi-linear").without("blk.1.ffn_up_exps.weight"),
            "lacks `blk.1.ffn_up_exps.weight`",
        ),
    ] {
        assert_refused(file.model(), &["model.gguf", words]);
    }
    let poisoned = llama().change(QUERY, |tensor| tensor.bytes.fill(0xff)).open().unwrap();
    assert_refused(evaluate(&poisoned.model().unwrap(), &poisoned, &[1]), &[QUERY, "NaN"]);
}

#[test]
fn what_would_change_the_model_is_refused_by_name() {
    for (key, value) in [
        ("general.type", Value::from("adapter")),
        ("prism.hadamard.version", 1u32.into()),
        ("qwen3.attention.causal", false.into()),
        ("qwen3.pooling_type", 3u32.into()),
        ("qwen3.attention.sliding_window", 8u32.into()),
        ("qwen3.final_logit_softcapping", 30.0.into()),
        ("qwen3.hidden_activation", "gelu".into()),
        ("qwen3.rope.scaling.type", "cubic".into()),
    ] {
        assert_refused(
            Gguf::of("gguf/qwen3").set(key, value).model(),
            &[&format!("`{key}`"), "not supported"],
        );
    }
    let softmax = Gguf::of("gguf/deepseek2").set("deepseek2.expert_gating_func", 1u32);
    assert_refused(softmax.model(), &["`deepseek2.expert_gating_func` is 1"]);
    assert_refused(
        Gguf::of("gguf/phi3").without("rope_factors_short.weight").model(),
        &["lacks `rope_factors_short"],
    );
    let harmless = Gguf::of("gguf/qwen3").set("qwen3.attention.causal", true).set("qwen3.pooling_type", 0u32);
    let harmless = harmless.set("nested", vec![vec![1u32]]).copy(QUERY, "v.blk.0.attn_q.weight");
    assert!(harmless.model().unwrap() == open("gguf/qwen3").model().unwrap());
}

#[test]
fn settings_that_older_files_leave_out_take_llama_cpps_defaults() {
    let same =
        |name: &str, file: Gguf| assert!(file.model().unwrap() == open(name).model().unwrap(), "{name}");
    let without = |name: &str, keys: &[&str]| {
        same(name, keys.iter().fold(Gguf::of(name), |file, key| file.without(key)))
    };
    without("gguf/llama", &["llama.vocab_size", "llama.rope.dimension_count"]);
    without("gguf/llama-mistral", &["llama.rope.scaling.type", "llama.attention.key_length"]);
    without("gguf/gpt-oss", &["gpt-oss.rope.scaling.yarn_truncate"]);
    without("gguf/smollm3", &["smollm3.attention.rope_pattern"]);
    without("gguf/deepseek2", &["deepseek2.expert_gating_func"]);
    let older = Gguf::of("gguf/qwen35").without("qwen35.attention.recurrent_layers");
    same("gguf/qwen35", older.set("qwen35.full_attention_interval", 2u32));

    let gemma = || Gguf::of("gguf/gemma3");
    same(
        "gguf/gemma3",
        gemma().set("gemma3.attention.sliding_window_pattern", (1..=6).map(|n| n < 6).collect::<Vec<_>>()),
    );
    assert!(
        gemma().set("gemma3.attention.sliding_window_pattern", 2u32).model().unwrap()
            != gemma().model().unwrap()
    );
    let usual = gemma().set("gemma3.rope.freq_base_swa", 10_000.0).model().unwrap();
    assert!(gemma().without("gemma3.rope.freq_base_swa").model().unwrap() == usual);
}

#[test]
fn gemmas_27b_scales_its_queries_by_the_hidden_size() {
    let scale = |layers: usize| {
        let mut file = Gguf::of("gguf/gemma3")
            .set("gemma3.block_count", layers as u32)
            .set("gemma3.attention.head_count", 4u32);
        let first = Vec::from_iter(
            file.tensors.iter().filter_map(|tensor| Some(tensor.name.strip_prefix("blk.0.")?.to_owned())),
        );
        for (layer, leaf) in (6..layers).flat_map(|layer| first.iter().map(move |leaf| (layer, leaf))) {
            file = file.copy(&format!("blk.0.{leaf}"), &format!("blk.{layer}.{leaf}"));
        }
        // Twice the heads, so that the hidden size for each is not their width.
        for tensor in &mut file.tensors {
            if let Some(axis) =
                ["attn_output.weight", "attn_q.weight"].iter().position(|end| tensor.name.ends_with(end))
            {
                tensor.axes[axis] *= 2;
                tensor.bytes = tensor.bytes.repeat(2);
            }
        }
        let nodes = file.model().unwrap().main.nodes;
        nodes
            .iter()
            .find_map(|node| if let Op::Attention(op) = &node.op { Some(op.scale) } else { None })
            .unwrap()
    };
    assert_eq!([scale(61), scale(62)], [0.125f32.sqrt(), 0.5]);
}

#[test]
fn a_file_that_changes_while_it_is_read_is_noticed() {
    let file = Gguf::of("gguf/llama");
    let checkpoint = file.open().unwrap();
    let model = checkpoint.model().unwrap();
    std::fs::File::options().write(true).open(&checkpoint.files()[0]).unwrap().set_len(4096).unwrap();
    assert_refused(evaluate(&model, &checkpoint, &[1]), &["model.gguf was changed"]);
}
