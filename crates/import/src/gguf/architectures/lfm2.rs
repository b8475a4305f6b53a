//! LFM2.

use super::layers::{MLP_WIDTH, copy_epsilon, layer_types, recurrent_layers, transformer};
use crate::error::Result;
use crate::gguf::renaming::Renaming;
use crate::gguf::settings::Settings;

pub(super) fn lfm2(settings: &mut Settings, tensors: &mut Renaming) -> Result<()> {
    // The converter takes the final norm for one of the embedding, by its name.
    tensors.rename("", &[("token_embd_norm", "embedding_norm")]);
    let heads = transformer(settings, tensors, "lfm2")?;
    copy_epsilon(settings, "norm_eps")?;
    settings.copy_sizes(&[("intermediate_size", MLP_WIDTH), ("conv_L_cache", "shortconv.l_cache")])?;
    settings.set("block_auto_adjust_ff_dim", false);
    settings.set("conv_bias", tensors.has_any("shortconv.conv.bias"));
    let has_no_attention = recurrent_layers(settings)?;
    settings.set("layer_types", layer_types(&has_no_attention, "conv"));
    tensors.in_layers(settings.layers, |tensors, _| {
        heads.separate(tensors)?;
        let modules = [
            ("attn_norm", "operator_norm"),
            ("attn_q", "self_attn.q_proj"),
            ("attn_k", "self_attn.k_proj"),
            ("attn_v", "self_attn.v_proj"),
            ("attn_output", "self_attn.out_proj"),
            ("attn_q_norm", "self_attn.q_layernorm"),
            ("attn_k_norm", "self_attn.k_layernorm"),
            ("shortconv.in_proj", "conv.in_proj"),
            ("shortconv.conv", "conv.conv"),
            ("shortconv.out_proj", "conv.out_proj"),
            ("ffn_norm", "ffn_norm"),
            ("ffn_gate", "feed_forward.w1"),
            ("ffn_up", "feed_forward.w3"),
            ("ffn_down", "feed_forward.w2"),
        ];
        tensors.rename("", &modules);
        Ok(())
    })
}
