//! The Gemmas.

use serde_json::{Map, Value, json};

use super::layers::{
    ATTENTION, EXPERT_WIDTH, EXPERTS, HEAD_WIDTH, HEADS, Heads, KEY_HEADS, MLP, MLP_WIDTH, Modules, OUTER,
    copy_epsilon, rename_layers, transformer, windows,
};
use crate::error::Result;
use crate::gguf::renaming::Renaming;
use crate::gguf::rope;
use crate::gguf::settings::Settings;

/// RoPE's base in sliding layers, unless a file has it.
const LOCAL_BASE: f64 = 10_000.0;

const NORMS: Modules = &[
    ("attn_norm", "input_layernorm"),
    ("post_attention_norm", "post_attention_layernorm"),
    ("ffn_norm", "pre_feedforward_layernorm"),
    ("post_ffw_norm", "post_feedforward_layernorm"),
];

pub(super) fn gemma2(settings: &mut Settings, tensors: &mut Renaming) -> Result<()> {
    soft_cap(settings, "attn_logit_softcapping", 50.0)?;
    soft_cap(settings, "final_logit_softcapping", 30.0)?;
    if !windows(settings, 2)?.contains(&true) {
        // The first files lack the key, and transformers' defaults are the model's.
        settings.config.retain(|field, _| field != "sliding_window" && field != "layer_types");
    }
    like_gemma2(settings, tensors, "gemma2", 46)
}

pub(super) fn gemma3(settings: &mut Settings, tensors: &mut Renaming) -> Result<()> {
    soft_cap(settings, "final_logit_softcapping", 0.0)?;
    windows(settings, 6)?;
    like_gemma2(settings, tensors, "gemma3_text", 62)?;
    rope::by_kind_of_layer(settings, LOCAL_BASE)
}

/// No key has the scale of the queries. Only the 27B models' is not their heads' width, and llama.cpp knows them by their layers.
fn like_gemma2(
    settings: &mut Settings,
    tensors: &mut Renaming,
    model_type: &str,
    layers_of_27b: usize,
) -> Result<()> {
    let heads = transformer(settings, tensors, model_type)?;
    settings.copy_size("intermediate_size", MLP_WIDTH)?;
    let hidden = settings.size("embedding_length")?;
    let is_27b = settings.layers == layers_of_27b;
    settings.set("query_pre_attn_scalar", if is_27b { hidden / heads.queries } else { heads.width });
    rename_layers(settings, tensors, heads, NORMS)
}

/// The key and the field have one name. Zero means none.
fn soft_cap(settings: &mut Settings, name: &'static str, default: f64) -> Result<()> {
    let cap = settings.get(name)?.unwrap_or(default);
    settings.set_from(name, name, (cap != 0.0).then_some(cap));
    Ok(())
}

pub(super) fn gemma4(settings: &mut Settings, tensors: &mut Renaming) -> Result<()> {
    settings.set("model_type", "gemma4_text");
    copy_epsilon(settings, "rms_norm_eps")?;
    soft_cap(settings, "final_logit_softcapping", 0.0)?;
    let heads = heads_by_layer(settings)?;
    let first_sharing = feed_forward(settings)?;
    settings.copy("hidden_size_per_layer_input", "embedding_length_per_layer_input", 0usize)?;
    if let Some(table) = tensors.get("per_layer_token_embd.weight") {
        settings.set("vocab_size_per_layer_input", table.shape[0]);
    }
    settings.set("attention_bias", tensors.has_any("attn_q.bias"));
    let outer = [
        ("per_layer_token_embd", "embed_tokens_per_layer"),
        ("per_layer_model_proj", "per_layer_model_projection"),
        ("per_layer_proj_norm", "per_layer_projection_norm"),
    ];
    tensors.rename("", &[OUTER, &outer].concat());

    let mut keys_are_values = false;
    tensors.in_layers(settings.layers, |tensors, layer| {
        heads[layer].separate(tensors)?;
        keys_are_values |= layer < first_sharing && tensors.get("attn_v.weight").is_none();
        rename_gemma4_layer(tensors)
    })?;
    settings.set("attention_k_eq_v", keys_are_values);
    Ok(())
}

/// Sets the fields of attention and its rotation. Sliding layers have heads of their own.
fn heads_by_layer(settings: &mut Settings) -> Result<Vec<Heads>> {
    const LOCAL_WIDTH: &str = "attention.key_length_swa";
    let slides = windows(settings, 6)?;
    // transformers would make it a full layer.
    if slides.last() == Some(&true) {
        return Err(
            settings.unsupported("attention.sliding_window_pattern", "use a model whose last layer is full")
        );
    }
    let queries = settings.copy_size("num_attention_heads", HEADS)?;
    let keys = settings.per_layer(KEY_HEADS)?.unwrap_or_else(|| vec![queries; settings.layers]);
    let (full_width, local_width) =
        (settings.size(HEAD_WIDTH)?, settings.copy_size("head_dim", LOCAL_WIDTH)?);
    let of_layer =
        |(keys, slides)| Heads { queries, keys, width: if slides { local_width } else { full_width } };
    let heads = Vec::from_iter(keys.into_iter().zip(slides).map(of_layer));
    let fields = |(layer, heads): (usize, &Heads)| {
        (layer.to_string(), json!({"head_dim": heads.width, "num_key_value_heads": heads.keys}))
    };
    settings.set_from("num_key_value_heads", KEY_HEADS, heads[0].keys);
    settings.set_from(
        "per_layer_config",
        KEY_HEADS,
        Value::from(Map::from_iter(heads.iter().enumerate().map(fields))),
    );

    if settings.get("rope.dimension_count_swa")?.is_some_and(|turned: usize| turned != local_width) {
        return Err(settings.unsupported("rope.dimension_count_swa", "use a model that turns whole heads"));
    }
    // The divisors of the full layers' frequencies stop the pairs that do not turn.
    let full = rope::parameters(settings, full_width)?;
    settings.set_from("rope_parameters", "rope", full);
    rope::by_kind_of_layer(settings, LOCAL_BASE)?;
    Ok(heads)
}

/// Sets the fields of the MLPs and the experts, and returns the first layer that reads another's cache.
fn feed_forward(settings: &mut Settings) -> Result<usize> {
    const SHARING: &str = "attention.shared_kv_layers";
    let sharing = settings.get(SHARING)?.unwrap_or(0);
    settings.set_from("num_kv_shared_layers", SHARING, sharing);
    let first_sharing = settings.layers.saturating_sub(sharing);
    let narrow = settings.size_among(MLP_WIDTH, |layer| layer < first_sharing)?;
    let wide = settings.size_among(MLP_WIDTH, |layer| layer >= first_sharing)?;
    settings.set_from("intermediate_size", MLP_WIDTH, narrow.unwrap_or(0));
    settings.set("use_double_wide_mlp", wide > narrow);
    if settings.size_if_any(EXPERTS)?.is_some() {
        settings.set("enable_moe_block", true);
        settings.copy_sizes(&[
            ("num_experts", EXPERTS),
            ("top_k_experts", "expert_used_count"),
            ("moe_intermediate_size", EXPERT_WIDTH),
        ])?;
    }
    Ok(first_sharing)
}

fn rename_gemma4_layer(tensors: &mut Renaming) -> Result<()> {
    tensors.join(&["ffn_gate_exps", "ffn_up_exps"], "ffn_gate_up_exps", 1)?;
    for (from, to) in [
        ("layer_output_scale.weight", "layer_scalar"),
        ("ffn_gate_inp.scale", "router.scale"),
        ("ffn_down_exps.scale", "router.per_expert_scale"),
        ("ffn_gate_up_exps.weight", "experts.gate_up_proj"),
        ("ffn_down_exps.weight", "experts.down_proj"),
    ] {
        tensors.rename_one(from, to);
    }
    let modules = [
        ("ffn_gate_inp", "router.proj"),
        ("post_ffw_norm_1", "post_feedforward_layernorm_1"),
        ("pre_ffw_norm_2", "pre_feedforward_layernorm_2"),
        ("post_ffw_norm_2", "post_feedforward_layernorm_2"),
        ("inp_gate", "per_layer_input_gate"),
        ("proj", "per_layer_projection"),
        ("post_norm", "post_per_layer_input_norm"),
    ];
    tensors.rename("", &[NORMS, &modules].concat());
    tensors.rename("self_attn.", ATTENTION);
    tensors.rename("mlp.", MLP);
    Ok(())
}
