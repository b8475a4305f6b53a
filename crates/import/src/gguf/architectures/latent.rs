//! Architectures with latent attention.

use serde_json::json;

use super::layers::{
    EXPERTS, HEADS, Heads, MLP, NORMS, OUTER, SHARED_MLP, copy_epsilon, deepseek_experts, layer_types,
    recurrent_layers, rename_experts,
};
use crate::error::Result;
use crate::gguf::renaming::Renaming;
use crate::gguf::rope;
use crate::gguf::settings::Settings;
use crate::tensor::Tensor;

#[derive(Clone, Copy)]
struct Latent {
    heads: usize,
    rank: usize,
    own_key: usize,
    value: usize,
}

impl Latent {
    /// Also sets the fields of the norms, the MLPs and the experts, which these architectures name alike.
    fn read(settings: &mut Settings, tensors: &mut Renaming, usually_normalises: bool) -> Result<Self> {
        copy_epsilon(settings, "rms_norm_eps")?;
        deepseek_experts(settings, usually_normalises)?;
        tensors.rename("", OUTER);

        // In files from before `kv_b_proj` was stored in two, the plain keys have the heads' widths.
        let [key, value] = match settings.size_if_any("attention.key_length_mla")? {
            Some(_) => ["attention.key_length_mla", "attention.value_length_mla"],
            None => ["attention.key_length", "attention.value_length"],
        };
        let shared_key = settings.copy_size("qk_rope_head_dim", "rope.dimension_count")?;
        let own_key = settings.size(key)?.saturating_sub(shared_key);
        settings.set_from("qk_nope_head_dim", key, own_key);
        let query_rank = settings.size_if_any("attention.q_lora_rank")?;
        settings.set_from("q_lora_rank", "attention.q_lora_rank", query_rank);
        settings.set("attention_bias", tensors.has_any("attn_kv_a_mqa.bias"));
        settings.copy_size("num_key_value_heads", HEADS)?;
        Ok(Self {
            heads: settings.copy_size("num_attention_heads", HEADS)?,
            rank: settings.copy_size("kv_lora_rank", "attention.kv_lora_rank")?,
            own_key,
            value: settings.copy_size("v_head_dim", value)?,
        })
    }

    /// Renames a layer's norms, its latent attention and its feed-forward block.
    fn rename_layer(self, tensors: &mut Renaming) -> Result<()> {
        self.join_expansion(tensors)?;
        let attention = [
            ("attn_q", "q_proj"),
            ("attn_q_a", "q_a_proj"),
            ("attn_q_a_norm", "q_a_layernorm"),
            ("attn_q_b", "q_b_proj"),
            ("attn_kv_a_mqa", "kv_a_proj_with_mqa"),
            ("attn_kv_a_norm", "kv_a_layernorm"),
            ("attn_kv_b", "kv_b_proj"),
            ("attn_gate", "g_proj"),
            ("attn_output", "o_proj"),
        ];
        tensors.rename("", NORMS);
        tensors.rename("self_attn.", &attention);
        tensors.rename("mlp.", MLP);
        tensors.rename("mlp.shared_experts.", SHARED_MLP);
        rename_experts(tensors, "mlp.")
    }

    /// The converter parts each head's expansion into keys, which it transposes, and values. Some files have both forms.
    fn join_expansion(self, tensors: &mut Renaming) -> Result<()> {
        let Self { heads, rank, own_key, value } = self;
        let Some(keys) = tensors.take("attn_k_b.weight") else { return Ok(()) };
        let values = tensors.require(&keys, "attn_v_b.weight")?;
        let (keys, values) = (keys.shaped(&[heads, rank, own_key])?, values.shaped(&[heads, value, rank])?);
        tensors.take("attn_kv_b.weight");
        tensors.put("attn_kv_b.weight", keys.transposed().joined(&[values], 1, 1)?.merged(1))
    }
}

/// DeepSeek-V3, and the models with its layout. V2 goes by the same name, but routes in another way.
pub(super) fn deepseek(settings: &mut Settings, tensors: &mut Renaming) -> Result<()> {
    const SCORING: &str = "expert_gating_func";
    settings.set("model_type", "deepseek_v3");
    if !tensors.has_any("exp_probs_b.bias") && settings.size_if_any(SCORING)?.is_none() {
        return Err(settings.unsupported(SCORING, "use a model with DeepSeek-V3's router"));
    }
    let latent = Latent::read(settings, tensors, false)?;
    let shared_key = settings.size("rope.dimension_count")?;
    let mut rope = rope::parameters(settings, shared_key)?;
    // It is a tenth of `mscale_all_dim`, which llama.cpp takes for `mscale` too.
    if let Some(tenth) = settings.nonzero("rope.scaling.yarn_log_multiplier")? {
        for field in ["mscale", "mscale_all_dim"] {
            rope[field] = (10.0 * tenth).into();
        }
    }
    settings.set_from("rope_parameters", "rope", rope);
    tensors.in_layers(settings.layers, |tensors, _| latent.rename_layer(tensors))
}

pub(super) fn kimi_linear(settings: &mut Settings, tensors: &mut Renaming) -> Result<()> {
    settings.set("model_type", "kimi_linear");
    let latent = Latent::read(settings, tensors, true)?;
    settings.copy_sizes(&[
        ("num_experts", EXPERTS),
        ("linear_head_dim", "kda.head_dim"),
        ("linear_conv_kernel_dim", "ssm.conv_kernel"),
    ])?;
    let is_recurrent = recurrent_layers(settings)?;
    settings.set("layer_types", layer_types(&is_recurrent, "linear_attention"));
    let (width, mut heads) = (settings.size("kda.head_dim")?, latent.heads);
    tensors.in_layers(settings.layers, |tensors, layer| {
        if is_recurrent[layer] {
            // No key has the number of these heads, and each has one rate of decay.
            heads = tensors.get("ssm_a").map_or(heads, |rates| rates.len());
            Heads { queries: heads, keys: heads, width }.separate(tensors)?;
            let modules = [
                ("attn_k", "k_proj"),
                ("attn_v", "v_proj"),
                ("ssm_conv1d_q", "q_conv1d"),
                ("ssm_conv1d_k", "k_conv1d"),
                ("ssm_conv1d_v", "v_conv1d"),
                ("ssm_f_a", "f_a_proj"),
                ("ssm_f_b", "f_b_proj"),
                ("ssm_g", "g_proj"),
                ("ssm_g_a", "g_a_proj"),
                ("ssm_g_b", "g_b_proj"),
                ("ssm_beta", "b_proj"),
                ("ssm_a", "A_log"),
                ("ssm_norm", "o_norm"),
            ];
            tensors.rename("self_attn.", &modules);
            tensors.rename_one("ssm_dt.bias", "self_attn.dt_bias");
        }
        latent.rename_layer(tensors)
    })?;
    settings.set("linear_num_heads", heads);
    Ok(())
}

/// Kimi Linear, with the options that K3 adds to it.
pub(super) fn kimi_k3(settings: &mut Settings, tensors: &mut Renaming) -> Result<()> {
    settings.set("hidden_act", "situ");
    settings.copy("activation_situ_beta", "activation.situ_beta", 1.0)?;
    settings.copy::<f64>("activation_situ_linear_beta", "activation.situ_linear_beta", None)?;
    settings.copy_size("attn_res_block_size", "attn_res.block_size")?;
    settings.copy::<usize>("routed_expert_hidden_size", "expert_latent_length", None)?;
    settings.set("latent_moe_use_norm", tensors.has_any("ffn_routed_norm.weight"));
    settings.set("mla_use_output_gate", tensors.has_any("attn_gate.weight"));
    let least = settings.get::<f64>("kda.gate_lower_bound")?;
    let gates = json!({"gate_lower_bound": least, "use_full_rank_gate": tensors.has_any("ssm_g.weight")});
    settings.set_from("linear_attn_config", "kda.gate_lower_bound", gates);

    rename_mix(tensors, "output_res_score", "output_attn")?;
    tensors.in_layers(settings.layers, |tensors, _| {
        let latent =
            [("ffn_routed_down", "down_proj"), ("ffn_routed_up", "up_proj"), ("ffn_routed_norm", "norm")];
        tensors.rename("mlp.routed_expert_", &latent);
        rename_mix(tensors, "attn_res_score", "self_attention")?;
        rename_mix(tensors, "ffn_res_score", "mlp")
    })?;
    kimi_linear(settings, tensors)
}

/// The converter has multiplied the query of a mix of residuals by the gain of its norm, which leaves a gain of one.
fn rename_mix(tensors: &mut Renaming, module: &str, mix: &str) -> Result<()> {
    let (query, gain) = (format!("{module}.weight"), format!("{module}.gain"));
    if let Some(ones) = tensors.get(&query).cloned().map(Tensor::into_ones) {
        tensors.put(&gain, ones)?;
    }
    tensors.rename_one(&gain, &format!("{mix}_res_norm.weight"));
    tensors.rename_one(&query, &format!("{mix}_res_proj.weight"));
    Ok(())
}
