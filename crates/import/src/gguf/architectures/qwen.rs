//! The Qwens.

use super::layers::{
    EXPERT_WIDTH, Heads, MLP_WIDTH, NORMS, NORMS_AS_NAMED, SHARED_MLP, SHARED_WIDTH, count_experts,
    layer_types, periodic, rename_layer, rename_layers, transformer,
};
use crate::error::Result;
use crate::gguf::renaming::{Renaming, outputs};
use crate::gguf::settings::Settings;
use crate::tensor::Tensor;

pub(super) fn qwen2(settings: &mut Settings, tensors: &mut Renaming) -> Result<()> {
    dense(settings, tensors, "qwen2")
}

pub(super) fn qwen3(settings: &mut Settings, tensors: &mut Renaming) -> Result<()> {
    dense(settings, tensors, "qwen3")
}

fn dense(settings: &mut Settings, tensors: &mut Renaming, model_type: &str) -> Result<()> {
    let heads = transformer(settings, tensors, model_type)?;
    settings.copy_size("intermediate_size", MLP_WIDTH)?;
    rename_layers(settings, tensors, heads, NORMS)
}

pub(super) fn qwen3_moe(settings: &mut Settings, tensors: &mut Renaming) -> Result<()> {
    let heads = transformer(settings, tensors, "qwen3_moe")?;
    experts(settings)?;
    rename_layers(settings, tensors, heads, NORMS)
}

pub(super) fn qwen3_next(settings: &mut Settings, tensors: &mut Renaming) -> Result<()> {
    shared_experts(settings)?;
    hybrid(settings, tensors, "qwen3_next", DeltaNet::join_by_head)
}

pub(super) fn qwen35(settings: &mut Settings, tensors: &mut Renaming) -> Result<()> {
    settings.copy_size("intermediate_size", MLP_WIDTH)?;
    hybrid(settings, tensors, "qwen3_5_text", DeltaNet::untile)
}

pub(super) fn qwen35_moe(settings: &mut Settings, tensors: &mut Renaming) -> Result<()> {
    shared_experts(settings)?;
    hybrid(settings, tensors, "qwen3_5_moe_text", DeltaNet::untile)
}

fn experts(settings: &mut Settings) -> Result<()> {
    settings.copy("norm_topk_prob", "expert_weights_norm", true)?;
    settings.copy_size("moe_intermediate_size", EXPERT_WIDTH)?;
    count_experts(settings, "num_experts")
}

fn shared_experts(settings: &mut Settings) -> Result<()> {
    settings.copy_size("shared_expert_intermediate_size", SHARED_WIDTH)?;
    experts(settings)
}

/// Layers of Gated DeltaNet, whose projections `restore` rearranges and renames, and layers of gated attention.
fn hybrid(
    settings: &mut Settings,
    tensors: &mut Renaming,
    model_type: &str,
    restore: fn(DeltaNet, &mut Renaming) -> Result<()>,
) -> Result<()> {
    let heads = transformer(settings, tensors, model_type)?;
    let delta = DeltaNet::read(settings)?;
    let period = settings.size_if_any("full_attention_interval")?.unwrap_or(4);
    let is_recurrent = periodic(settings, "attention.recurrent_layers", period)?;
    settings.set("layer_types", layer_types(&is_recurrent, "linear_attention"));

    let layer = |tensors: &mut Renaming, is_recurrent: bool| {
        if is_recurrent {
            restore(delta, tensors)?;
            let modules =
                [("ssm_conv1d", "conv1d"), ("ssm_a", "A_log"), ("ssm_norm", "norm"), ("ssm_out", "out_proj")];
            tensors.rename("linear_attn.", &modules);
            tensors.rename_one("ssm_dt.bias", "linear_attn.dt_bias");
        } else {
            // Each query has a gate beside it.
            Heads { queries: 2 * heads.queries, ..heads }.separate(tensors)?;
        }
        tensors.rename("mlp.shared_expert.", SHARED_MLP);
        tensors.rename("mlp.", &[("ffn_gate_inp_shexp", "shared_expert_gate")]);
        rename_layer(tensors, NORMS_AS_NAMED)
    };
    tensors.in_layers(settings.layers, |tensors, index| layer(tensors, is_recurrent[index]))?;
    if settings.prediction_layers == 0 {
        return Ok(());
    }
    settings.set("mtp_num_hidden_layers", 1);
    tensors.in_block(settings.layers, "mtp.layers.0.".to_owned(), |tensors| layer(tensors, false))?;
    tensors.in_block(settings.layers, "mtp.".to_owned(), |tensors| {
        let modules = [
            ("nextn.eh_proj", "fc"),
            ("nextn.enorm", "pre_fc_norm_embedding"),
            ("nextn.hnorm", "pre_fc_norm_hidden"),
            ("nextn.shared_head_norm", "norm"),
        ];
        tensors.rename("", &modules);
        Ok(())
    })
}

#[derive(Clone, Copy)]
struct DeltaNet {
    key_heads: usize,
    key_width: usize,
    /// Value heads for each key head.
    sharing: usize,
    value_width: usize,
}

impl DeltaNet {
    /// llama.cpp keeps these sizes under Mamba's keys.
    fn read(settings: &mut Settings) -> Result<Self> {
        settings.copy_sizes(&[
            ("linear_conv_kernel_dim", "ssm.conv_kernel"),
            ("linear_num_value_heads", "ssm.time_step_rank"),
        ])?;
        let value_width = settings.ratio("ssm.inner_size", "ssm.time_step_rank")?;
        settings.set_from("linear_value_head_dim", "ssm.inner_size", value_width);
        Ok(Self {
            key_heads: settings.copy_size("linear_num_key_heads", "ssm.group_count")?,
            key_width: settings.copy_size("linear_key_head_dim", "ssm.state_size")?,
            sharing: settings.ratio("ssm.time_step_rank", "ssm.group_count")?,
            value_width,
        })
    }

    /// The channels of the queries, the keys and the values.
    fn channels(self) -> [usize; 3] {
        let keys = self.key_heads.saturating_mul(self.key_width);
        [keys, keys, self.key_heads * self.sharing * self.value_width]
    }

    /// Qwen3-Next has one projection, with the queries, keys, values and gates of each key head together. Early files do too.
    fn join_by_head(self, tensors: &mut Renaming) -> Result<()> {
        let [queries, keys, values] = self.channels();
        tensors.split("attn_qkv", [("attn_q", queries), ("attn_k", keys), ("attn_v", values)])?;
        tensors.join(&["attn_q", "attn_k", "attn_v", "attn_gate"], "ssm_in", self.key_heads)?;
        tensors.rename("linear_attn.", &[("ssm_in", "in_proj_qkvz"), ("ssm_ba", "in_proj_ba")]);
        Ok(())
    }

    /// llama.cpp gives value head `i` the key head `i % key_heads`, where transformers keeps each key head's together.
    fn untile(self, tensors: &mut Renaming) -> Result<()> {
        let Self { key_heads, sharing, value_width, .. } = self;
        let (channels, value_heads) = (self.channels(), key_heads * sharing);
        let all_channels = channels.into_iter().fold(0, usize::saturating_add);
        tensors.split("attn_qkv_gate", [("attn_qkv", all_channels), ("attn_gate", channels[2])])?;
        tensors.split("ssm_beta_alpha", [("ssm_beta", value_heads), ("ssm_alpha", value_heads)])?;

        let grouped = |tensor: Tensor, axis, width| tensor.regrouped(axis, [sharing, key_heads, width]);
        if sharing > 1 {
            for module in ["attn_qkv", "ssm_conv1d"] {
                tensors.change(module, |tensor| {
                    let axis = outputs(&tensor);
                    let [queries, keys, values] = tensor.split(axis, channels)?;
                    queries.joined(&[keys, grouped(values, axis, value_width)?], axis, 1)
                })?;
            }
            for (module, width) in
                [("attn_gate", value_width), ("ssm_beta", 1), ("ssm_alpha", 1), ("ssm_a", 1), ("ssm_dt", 1)]
            {
                tensors.change(module, |tensor| grouped(tensor, 0, width))?;
            }
            tensors.change("ssm_out", |tensor| grouped(tensor, 1, value_width))?;
        }
        let projections = [
            ("attn_qkv", "in_proj_qkv"),
            ("attn_gate", "in_proj_z"),
            ("ssm_beta", "in_proj_b"),
            ("ssm_alpha", "in_proj_a"),
        ];
        tensors.rename("linear_attn.", &projections);
        Ok(())
    }
}
