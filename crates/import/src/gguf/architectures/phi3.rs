//! Phi-3 and Phi-4.

use super::layers::{MLP_WIDTH, NORMS, copy_window, transformer};
use crate::error::Result;
use crate::gguf::renaming::Renaming;
use crate::gguf::rope;
use crate::gguf::settings::Settings;

pub(super) fn phi3(settings: &mut Settings, tensors: &mut Renaming) -> Result<()> {
    transformer(settings, tensors, "phi3")?;
    settings.copy_size("intermediate_size", MLP_WIDTH)?;
    copy_window(settings)?;
    // Its config takes `yarn` for an older name of LongRoPE.
    if settings.get(rope::TYPE)? == Some("yarn") {
        return Err(settings.unsupported(rope::TYPE, "use a model without it"));
    }
    tensors.in_layers(settings.layers, |tensors, _| {
        tensors.join(&["attn_q", "attn_k", "attn_v"], "attn_qkv", 1)?;
        tensors.rename("", NORMS);
        tensors.rename("self_attn.", &[("attn_qkv", "qkv_proj"), ("attn_output", "o_proj")]);
        tensors.rename("mlp.", &[("ffn_up", "gate_up_proj"), ("ffn_down", "down_proj")]);
        Ok(())
    })
}
