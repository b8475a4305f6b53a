//! Llama, and the architectures that the converter treats as it.

use super::layers::{
    EXPERTS, MLP_WIDTH, NORMS, copy_window, count_experts, periodic, rename_layer, transformer,
};
use crate::error::Result;
use crate::gguf::renaming::Renaming;
use crate::gguf::settings::Settings;

/// Mistral and Mixtral go by this name too.
pub(super) fn llama(settings: &mut Settings, tensors: &mut Renaming) -> Result<()> {
    let model_type = match (settings.size_if_any(EXPERTS)?, copy_window(settings)?) {
        (Some(_), _) => count_experts(settings, "num_local_experts").map(|()| "mixtral")?,
        (None, Some(_)) => "mistral",
        (None, None) => "llama",
    };
    like_llama(settings, tensors, model_type)
}

pub(super) fn smollm3(settings: &mut Settings, tensors: &mut Renaming) -> Result<()> {
    let is_rotated = periodic(settings, "attention.rope_pattern", 4)?;
    settings.set("no_rope_layers", Vec::from_iter(is_rotated.into_iter().map(u8::from)));
    like_llama(settings, tensors, "smollm3")
}

pub(super) fn like_llama(settings: &mut Settings, tensors: &mut Renaming, model_type: &str) -> Result<()> {
    let heads = transformer(settings, tensors, model_type)?;
    settings.copy_size("intermediate_size", MLP_WIDTH)?;
    settings.set("mlp_bias", tensors.has_any("ffn_up.bias"));
    tensors.in_layers(settings.layers, |tensors, _| {
        heads.separate_and_unpair(tensors)?;
        rename_layer(tensors, NORMS)
    })
}
