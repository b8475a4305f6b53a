//! GLM-4.5 and its successors.

use super::layers::{NORMS_AS_NAMED, SHARED_MLP, deepseek_experts, rename_layer, transformer};
use crate::error::Result;
use crate::gguf::renaming::Renaming;
use crate::gguf::settings::Settings;

pub(super) fn glm4_moe(settings: &mut Settings, tensors: &mut Renaming) -> Result<()> {
    let heads = transformer(settings, tensors, "glm4_moe")?;
    deepseek_experts(settings, false)?;
    settings.set("use_qk_norm", tensors.has_any("attn_q_norm.weight"));
    tensors.in_layers(settings.layers, |tensors, _| {
        heads.separate(tensors)?;
        tensors.rename("mlp.shared_experts.", SHARED_MLP);
        rename_layer(tensors, NORMS_AS_NAMED)
    })
}
