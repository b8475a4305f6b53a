//! Granite, and its hybrids.

use super::layers::{
    ATTENTION, EXPERTS, HEADS, MLP_WIDTH, NORMS, SHARED_WIDTH, count_experts, layer_types, recurrent_layers,
    transformer,
};
use super::llama::like_llama;
use super::mamba::{HYBRID, rename_mamba};
use crate::error::Result;
use crate::gguf::renaming::Renaming;
use crate::gguf::settings::Settings;

/// The converter borrows this key to say so.
const IS_ROTATED: &str = "rope.scaling.finetuned";

pub(super) fn dense(settings: &mut Settings, tensors: &mut Renaming) -> Result<()> {
    if settings.get(IS_ROTATED)? == Some(false) {
        return Err(settings.unsupported(IS_ROTATED, "use the model's safetensors"));
    }
    like_llama(settings, tensors, "granite")?;
    multipliers(settings)
}

pub(super) fn hybrid(settings: &mut Settings, tensors: &mut Renaming) -> Result<()> {
    let heads = transformer(settings, tensors, "granitemoehybrid")?;
    multipliers(settings)?;
    let is_rotated = settings.get(IS_ROTATED)?.unwrap_or(true);
    settings.set("position_embedding_type", if is_rotated { "rope" } else { "nope" });
    let is_recurrent = recurrent_layers(settings)?;
    settings.set("layer_types", layer_types(&is_recurrent, "linear_attention"));
    HYBRID.set(settings, tensors)?;
    let expansion = settings.ratio("ssm.inner_size", "embedding_length")?;
    settings.set_from("mamba_expand", "ssm.inner_size", expansion);

    settings.copy_size("intermediate_size", MLP_WIDTH)?;
    // Without experts, the shared MLP has the names of a plain one.
    let has_experts = settings.size_if_any(EXPERTS)?.is_some();
    let shared = if has_experts { "_shexp" } else { "" };
    match has_experts {
        true => count_experts(settings, "num_local_experts")?,
        false => settings.set("num_local_experts", 0),
    }
    let width = settings.size_if_any(SHARED_WIDTH)?.map_or(MLP_WIDTH, |_| SHARED_WIDTH);
    settings.copy_size("shared_intermediate_size", width)?;
    tensors.in_layers(settings.layers, |tensors, _| {
        heads.separate_and_unpair(tensors)?;
        tensors.rename("", NORMS);
        tensors.rename("self_attn.", ATTENTION);
        rename_mamba(tensors, "mamba.")?;
        tensors.rename("block_sparse_moe.", &[("ffn_gate_inp", "router.layer")]);
        for (ending, block) in [(shared, "shared_mlp."), ("_exps", "block_sparse_moe.")] {
            let [gate, up, both, down] =
                ["gate", "up", "gate_up", "down"].map(|part| format!("ffn_{part}{ending}"));
            tensors.join(&[&gate, &up], &both, 1)?;
            tensors.rename(block, &[(&both, "input_linear"), (&down, "output_linear")]);
        }
        Ok(())
    })
}

fn multipliers(settings: &mut Settings) -> Result<()> {
    let head_width = settings.ratio("embedding_length", HEADS)?;
    for (field, key, default) in [
        ("attention_multiplier", "attention.scale", 1.0 / (head_width as f64).sqrt()),
        ("embedding_multiplier", "embedding_scale", 1.0),
        ("residual_multiplier", "residual_scale", 1.0),
        ("logits_scaling", "logit_scale", 1.0),
    ] {
        let multiplier = settings.nonzero(key)?.unwrap_or(default);
        settings.set_from(field, key, multiplier);
    }
    Ok(())
}
