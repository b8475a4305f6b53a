//! Stored tensors that the config gives no place.

use serde_json::json;

use crate::fixtures::{
    ARCHITECTURES, Scratch, Tensor, Tensors, assert_refused, assert_same_logits, changed_config, config_json,
    model, with_notes,
};

const HEAD: &str = "lm_head.weight";

fn embedding(tensors: &Tensors) -> Tensor {
    let is_table = |name: &str| name.ends_with("embed_tokens.weight") || name.ends_with("embeddings.weight");
    tensors.iter().find(|(name, _)| is_table(name)).unwrap().1.clone()
}

fn add(name: &str) -> impl FnOnce(&mut Tensors) {
    move |tensors| drop(tensors.insert(name.to_owned(), Tensor::from_f32(&[2], [0.5; 2])))
}

#[test]
fn a_stored_head_that_differs_wins_over_the_config() {
    for name in ARCHITECTURES {
        let scratch = Scratch::of(name);
        // Only the last weight differs.
        scratch.edit(|tensors| {
            let mut head = embedding(tensors);
            *head.bytes.last_mut().unwrap() ^= 0x80;
            tensors.insert(HEAD.into(), head);
        });
        let logits = |tied: bool| {
            let mut config = changed_config(name, json!({"tie_word_embeddings": tied}));
            config["tie_word_embeddings"] = json!(tied);
            with_notes(|| scratch.write("config.json", config.to_string()).logits().unwrap())
        };
        let (expected, no_notes) = logits(false);
        let (found, notes) = logits(true);
        assert!(found == expected && no_notes.is_empty(), "{name}");
        assert!(notes.len() == 1 && notes[0].contains(HEAD), "{name}: {notes:?}");
    }
}

#[test]
fn a_stored_copy_stays_tied_in_any_type() {
    let scratch = Scratch::of("llama");
    scratch.edit(|tensors| {
        let table = embedding(tensors);
        let wide = Tensor::from_f32(&table.shape, table.values().into_iter().map(|value| value as f32));
        tensors.insert(HEAD.into(), wide);
    });
    assert!(with_notes(|| scratch.model().unwrap()) == (model("llama"), Vec::new()));
}

#[test]
fn without_a_stored_head_either_level_may_tie_it() {
    let scratch = Scratch::of("qwen3_5");
    let mut config = config_json("qwen3_5");
    config["tie_word_embeddings"] = json!(false);
    assert!(scratch.write("config.json", config.to_string()).model().unwrap() == model("qwen3_5"));
}

#[test]
fn a_tensor_within_the_model_may_not_be_left_out() {
    for (name, tensor) in [
        ("llama", "model.layers.0.self_attn.q_norm.weight"),
        ("llama", "model.layers.3.self_attn.sinks"),
        ("llama", "model.layers.9.input_layernorm.weight"),
        ("llama", "model.norm.bias"),
        ("llama", "lm_head.bias"),
        ("qwen3", "model.layers.1.pre_feedforward_layernorm.weight"),
        ("nemotron_h", "backbone.layers.1.mixer.experts.8.up_proj.weight"),
        ("qwen3_5_moe", "model.language_model.layers.0.mlp.gate.e_score_correction_bias"),
    ] {
        assert_refused(Scratch::of(name).edit(add(tensor)).model(), &[tensor, "remove the tensor"]);
    }
    let as_llama = changed_config("qwen3", json!({"model_type": "llama"})).to_string();
    assert_refused(Scratch::of("qwen3").write("config.json", as_llama).model(), &["k_norm", "`model_type`"]);
}

#[test]
fn a_tensor_beside_the_model_is_named() {
    let scratch = Scratch::of("llama");
    let (found, notes) = with_notes(|| scratch.edit(add("v_head.summary.weight")).model().unwrap());
    assert!(
        found == model("llama") && notes.len() == 1 && notes[0].contains("`v_head.summary.weight`"),
        "{notes:?}"
    );
}

#[test]
fn buffers_towers_and_drafts_need_no_word() {
    for tensor in [
        "model.layers.0.self_attn.rotary_emb.inv_freq",
        "model.layers.0.mlp._extra_state",
        "model.vision_tower.encoder.weight",
        "mtp.layers.0.norm.weight",
    ] {
        assert_same_logits("llama", add(tensor));
    }
}
