//! What many architectures share: their keys, and the names of their tensors.

use serde_json::Value;

use crate::error::Result;
use crate::gguf::renaming::{Renaming, outputs};
use crate::gguf::rope;
use crate::gguf::settings::Settings;

pub(super) const EPSILON: &str = "attention.layer_norm_rms_epsilon";
pub(super) const HEADS: &str = "attention.head_count";
pub(super) const KEY_HEADS: &str = "attention.head_count_kv";
pub(super) const HEAD_WIDTH: &str = "attention.key_length";
const WINDOW: &str = "attention.sliding_window";
pub(super) const MLP_WIDTH: &str = "feed_forward_length";
pub(super) const EXPERTS: &str = "expert_count";
pub(super) const EXPERT_WIDTH: &str = "expert_feed_forward_length";
pub(super) const SHARED_WIDTH: &str = "expert_shared_feed_forward_length";

pub(super) type Modules = &'static [(&'static str, &'static str)];

pub(super) const OUTER: Modules =
    &[("token_embd", "embed_tokens"), ("output_norm", "norm"), ("output", "lm_head")];

pub(super) const NORMS: Modules =
    &[("attn_norm", "input_layernorm"), ("ffn_norm", "post_attention_layernorm")];
pub(super) const NORMS_AS_NAMED: Modules = &[NORMS[0], ("post_attention_norm", "post_attention_layernorm")];
pub(super) const ATTENTION: Modules = &[
    ("attn_q", "q_proj"),
    ("attn_k", "k_proj"),
    ("attn_v", "v_proj"),
    ("attn_output", "o_proj"),
    ("attn_q_norm", "q_norm"),
    ("attn_k_norm", "k_norm"),
];
pub(super) const MLP: Modules =
    &[("ffn_gate", "gate_proj"), ("ffn_up", "up_proj"), ("ffn_down", "down_proj")];
pub(super) const SHARED_MLP: Modules =
    &[("ffn_gate_shexp", "gate_proj"), ("ffn_up_shexp", "up_proj"), ("ffn_down_shexp", "down_proj")];

#[derive(Clone, Copy)]
pub(super) struct Heads {
    pub queries: usize,
    pub keys: usize,
    pub width: usize,
}

impl Heads {
    /// Also sets their fields.
    pub fn read(settings: &mut Settings) -> Result<Self> {
        let queries = settings.copy_size("num_attention_heads", HEADS)?;
        let keys = settings.size_if_any(KEY_HEADS)?.unwrap_or(queries);
        let width = match settings.size_if_any(HEAD_WIDTH)? {
            Some(width) => width,
            None => settings.ratio("embedding_length", HEADS)?,
        };
        settings.set_from("num_key_value_heads", KEY_HEADS, keys);
        settings.set_from("head_dim", HEAD_WIDTH, width);
        Ok(Self { queries, keys, width })
    }

    /// Parts the three projections, if the converter has joined them.
    pub fn separate(self, tensors: &mut Renaming) -> Result<()> {
        let [queries, keys] = [self.queries, self.keys].map(|heads| heads.saturating_mul(self.width));
        tensors.split("attn_qkv", [("attn_q", queries), ("attn_k", keys), ("attn_v", keys)])
    }

    /// Where llama.cpp turns neighbouring elements together, the converter has interleaved each head's halves.
    pub fn separate_and_unpair(self, tensors: &mut Renaming) -> Result<()> {
        self.separate(tensors)?;
        for (module, heads) in [("attn_q", self.queries), ("attn_k", self.keys)] {
            tensors.change(module, |mut tensor| {
                let (axis, shape) = (outputs(&tensor), tensor.shape.clone());
                if shape[axis] != heads.saturating_mul(self.width) {
                    return Err(tensor.misshapen(format_args!("{heads} heads of {}", self.width)));
                }
                tensor.shape.splice(axis..=axis, [heads, self.width]);
                let mut unpaired = tensor.regrouped(axis + 1, [self.width / 2, 2, 1])?;
                unpaired.shape = shape;
                Ok(unpaired)
            })?;
        }
        Ok(())
    }
}

/// Sets the fields of a stack of RMS norms and rotated attention, and renames the tensors outside its layers.
pub(super) fn transformer(
    settings: &mut Settings,
    tensors: &mut Renaming,
    model_type: &str,
) -> Result<Heads> {
    settings.set("model_type", model_type);
    copy_epsilon(settings, "rms_norm_eps")?;
    let heads = Heads::read(settings)?;
    let rope = rope::parameters(settings, heads.width)?;
    settings.set_from("rope_parameters", "rope", rope);
    settings.set("attention_bias", tensors.has_any("attn_q.bias") || tensors.has_any("attn_qkv.bias"));
    tensors.rename("", OUTER);
    Ok(heads)
}

pub(super) fn copy_epsilon(settings: &mut Settings, field: &'static str) -> Result<()> {
    let epsilon: f64 = settings.require(EPSILON)?;
    settings.set_from(field, EPSILON, epsilon);
    Ok(())
}

/// Renames a layer's attention, its MLP or its experts, and these norms.
pub(super) fn rename_layer(tensors: &mut Renaming, norms: Modules) -> Result<()> {
    tensors.rename("", norms);
    tensors.rename("self_attn.", ATTENTION);
    tensors.rename("mlp.", MLP);
    rename_experts(tensors, "mlp.")
}

/// Renames every layer of a stack whose queries and keys are in transformers' order.
pub(super) fn rename_layers(
    settings: &Settings,
    tensors: &mut Renaming,
    heads: Heads,
    norms: Modules,
) -> Result<()> {
    tensors.in_layers(settings.layers, |tensors, _| {
        heads.separate(tensors)?;
        rename_layer(tensors, norms)
    })
}

/// Renames a router and its experts, which become two tensors as transformers holds them.
pub(super) fn rename_experts(tensors: &mut Renaming, block: &str) -> Result<()> {
    tensors.join(&["ffn_gate_exps", "ffn_up_exps"], "ffn_gate_up_exps", 1)?;
    tensors.rename_one("ffn_gate_up_exps.weight", &format!("{block}experts.gate_up_proj"));
    tensors.rename_one("ffn_down_exps.weight", &format!("{block}experts.down_proj"));
    rename_router(tensors, block);
    Ok(())
}

pub(super) fn rename_router(tensors: &mut Renaming, block: &str) {
    tensors.rename(block, &[("ffn_gate_inp", "gate")]);
    tensors.rename_one("exp_probs_b.bias", &format!("{block}gate.e_score_correction_bias"));
}

/// Sets the number of experts, under this name, and how many of them a token uses.
pub(super) fn count_experts(settings: &mut Settings, field: &'static str) -> Result<()> {
    settings.copy_sizes(&[(field, EXPERTS), ("num_experts_per_tok", "expert_used_count")])
}

/// Sets the fields of shared and routed experts that follow some dense layers, under DeepSeek's names.
pub(super) fn deepseek_experts(settings: &mut Settings, usually_normalises: bool) -> Result<()> {
    settings.copy_size("intermediate_size", MLP_WIDTH)?;
    settings.copy("first_k_dense_replace", "leading_dense_block_count", 0usize)?;
    settings.copy("n_shared_experts", "expert_shared_count", 0usize)?;
    sigmoid_router(settings, usually_normalises)
}

/// Sets the fields of a router with sigmoid scores and perhaps groups, under DeepSeek's names.
pub(super) fn sigmoid_router(settings: &mut Settings, usually_normalises: bool) -> Result<()> {
    const SCORING: &str = "expert_gating_func";
    const SIGMOID: usize = 2;
    if settings.get::<usize>(SCORING)?.is_some_and(|scoring| scoring != 0 && scoring != SIGMOID) {
        return Err(settings.unsupported(SCORING, "use a model whose router takes sigmoids"));
    }
    count_experts(settings, "n_routed_experts")?;
    settings.copy_size("moe_intermediate_size", EXPERT_WIDTH)?;
    settings.copy("norm_topk_prob", "expert_weights_norm", usually_normalises)?;
    let scale = settings.nonzero("expert_weights_scale")?.unwrap_or(1.0);
    settings.set_from("routed_scaling_factor", "expert_weights_scale", scale);
    let groups = settings.size_if_any("expert_group_count")?.unwrap_or(1);
    let kept = settings.size_if_any("expert_group_used_count")?.filter(|_| groups > 1);
    settings.set_from("n_group", "expert_group_count", groups);
    settings.set_from("topk_group", "expert_group_used_count", kept.unwrap_or(groups));
    Ok(())
}

/// A switch for each layer: as `list` has it, or else on in all but every `period`th.
pub(super) fn periodic(settings: &mut Settings, list: &'static str, period: usize) -> Result<Vec<bool>> {
    let listed = if settings.is_list(list) { settings.per_layer(list)? } else { None };
    Ok(listed.unwrap_or_else(|| {
        (1..=settings.layers).map(|number| number.checked_rem(period) != Some(0)).collect()
    }))
}

/// Sets `sliding_window`, for an architecture whose layers all have it or none.
pub(super) fn copy_window(settings: &mut Settings) -> Result<Option<usize>> {
    let window = settings.size_if_any(WINDOW)?;
    settings.set_from("sliding_window", WINDOW, window);
    Ok(window)
}

/// Sets `sliding_window` and `layer_types`, and says which layers slide. Unless the file says, every `usual_period`th does not.
pub(super) fn windows(settings: &mut Settings, usual_period: usize) -> Result<Vec<bool>> {
    const PATTERN: &str = "attention.sliding_window_pattern";
    let window = copy_window(settings)?;
    let period = if settings.is_list(PATTERN) { None } else { settings.get(PATTERN)? };
    let mut slides = periodic(settings, PATTERN, period.unwrap_or(usual_period))?;
    slides.iter_mut().for_each(|slides| *slides &= window.is_some());
    settings.set("layer_types", layer_types(&slides, "sliding_attention"));
    Ok(slides)
}

/// `layer_types`, for layers that are of this `kind` or else have full attention.
pub(super) fn layer_types(is_of_kind: &[bool], kind: &str) -> Value {
    is_of_kind.iter().map(|&is_of_kind| if is_of_kind { kind } else { "full_attention" }).collect()
}

/// Which layers of a hybrid have no attention, and so no KV heads.
pub(super) fn recurrent_layers(settings: &mut Settings) -> Result<Vec<bool>> {
    let heads =
        settings.per_layer::<usize>(KEY_HEADS)?.ok_or_else(|| settings.must_be(KEY_HEADS, "a list"))?;
    Ok(heads.into_iter().map(|heads| heads == 0).collect())
}
