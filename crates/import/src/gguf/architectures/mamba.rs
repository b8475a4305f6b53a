//! Mamba-2, its layers, and two hybrids that have them.

use super::layers::{
    ATTENTION, EPSILON, EXPERTS, Heads, MLP, MLP_WIDTH, Modules, SHARED_MLP, SHARED_WIDTH, copy_epsilon,
    rename_router, sigmoid_router, transformer,
};
use crate::error::Result;
use crate::gguf::renaming::Renaming;
use crate::gguf::settings::Settings;

const OUTER: Modules = &[("token_embd", "embeddings"), ("output_norm", "norm_f"), ("output", "lm_head")];
const INNER: &str = "ssm.inner_size";
const MAMBA_HEADS: &str = "ssm.time_step_rank";

/// What an architecture's config calls the settings of its Mamba layers.
pub(super) struct Fields {
    heads: &'static str,
    head_width: &'static str,
    groups: &'static str,
    state: &'static str,
    taps: &'static str,
    biased: &'static str,
    conv_biased: &'static str,
}

const MAMBA2: Fields = Fields {
    heads: "num_heads",
    head_width: "head_dim",
    groups: "n_groups",
    state: "state_size",
    taps: "conv_kernel",
    biased: "use_bias",
    conv_biased: "use_conv_bias",
};

pub(super) const HYBRID: Fields = Fields {
    heads: "mamba_n_heads",
    head_width: "mamba_d_head",
    groups: "mamba_n_groups",
    state: "mamba_d_state",
    taps: "mamba_d_conv",
    biased: "mamba_proj_bias",
    conv_biased: "mamba_conv_bias",
};

impl Fields {
    pub fn set(&self, settings: &mut Settings, tensors: &Renaming) -> Result<()> {
        let head_width = settings.ratio(INNER, MAMBA_HEADS)?;
        settings.set_from(self.head_width, INNER, head_width);
        settings.set(self.biased, tensors.has_any("ssm_in.bias"));
        settings.set(self.conv_biased, tensors.has_any("ssm_conv1d.bias"));
        settings.copy_sizes(&[
            (self.heads, MAMBA_HEADS),
            (self.groups, "ssm.group_count"),
            (self.state, "ssm.state_size"),
            (self.taps, "ssm.conv_kernel"),
        ])
    }
}

pub(super) fn rename_mamba(tensors: &mut Renaming, block: &str) -> Result<()> {
    // It has a row for each group.
    tensors.change("ssm_norm", |norm| Ok(norm.merged(0)))?;
    let modules = [
        ("ssm_in", "in_proj"),
        ("ssm_conv1d", "conv1d"),
        ("ssm_a", "A_log"),
        ("ssm_d", "D"),
        ("ssm_norm", "norm"),
        ("ssm_out", "out_proj"),
    ];
    tensors.rename(block, &modules);
    tensors.rename_one("ssm_dt.bias", &format!("{block}dt_bias"));
    Ok(())
}

/// The inner size over the hidden size. If that is no whole number, the half keeps the product from being rounded down.
fn expansion(settings: &mut Settings) -> Result<serde_json::Value> {
    let (inner, hidden) = (settings.size(INNER)?, settings.size("embedding_length")?);
    Ok(if inner.is_multiple_of(hidden) {
        (inner / hidden).into()
    } else {
        ((inner as f64 + 0.5) / hidden as f64).into()
    })
}

pub(super) fn mamba2(settings: &mut Settings, tensors: &mut Renaming) -> Result<()> {
    settings.set("model_type", "mamba2");
    copy_epsilon(settings, "layer_norm_epsilon")?;
    MAMBA2.set(settings, tensors)?;
    let expansion = expansion(settings)?;
    settings.set("expand", expansion);
    tensors.rename("", OUTER);
    tensors.in_layers(settings.layers, |tensors, _| {
        tensors.rename("", &[("attn_norm", "norm")]);
        rename_mamba(tensors, "mixer.")
    })
}

pub(super) fn nemotron_h(settings: &mut Settings, tensors: &mut Renaming) -> Result<()> {
    settings.set("model_type", "nemotron_h");
    let key = if settings.get::<f64>(EPSILON)?.is_some() { EPSILON } else { "attention.layer_norm_epsilon" };
    let epsilon: f64 = settings.require(key)?;
    settings.set_from("layer_norm_epsilon", key, epsilon);
    Fields { heads: "mamba_num_heads", head_width: "mamba_head_dim", state: "ssm_state_size", ..MAMBA2 }
        .set(settings, tensors)?;
    let heads = Heads::read(settings)?;
    settings.set("mlp_bias", tensors.has_any("ffn_up.bias") || tensors.has_any("ffn_up_shexp.bias"));
    if settings.size_if_any(EXPERTS)?.is_some() {
        sigmoid_router(settings, false)?;
        settings.copy_size("moe_shared_expert_intermediate_size", SHARED_WIDTH)?;
        let latent = settings.size_if_any("moe_latent_size")?;
        settings.set_from("moe_latent_size", "moe_latent_size", latent);
    }

    tensors.rename("", OUTER);
    let mut pattern = Vec::new();
    tensors.in_layers(settings.layers, |tensors, _| {
        let marks = [("ssm_in.weight", 'M'), ("attn_output.weight", '*'), ("ffn_gate_inp.weight", 'E')];
        pattern.push(
            marks.into_iter().find(|(name, _)| tensors.get(name).is_some()).map_or('-', |(_, letter)| letter),
        );
        tensors.rename("", &[("attn_norm", "norm")]);
        rename_attention(tensors, heads)?;
        rename_feed_forward(tensors);
        rename_mamba(tensors, "mixer.")
    })?;
    if settings.prediction_layers > 0 {
        rename_draft(settings, tensors, heads)?;
    }
    if let Some(width) = settings.size_among(MLP_WIDTH, |layer| pattern[layer] == '-')? {
        settings.set_from("intermediate_size", MLP_WIDTH, width);
    }
    settings.set("hybrid_override_pattern", String::from_iter(pattern));
    Ok(())
}

fn rename_attention(tensors: &mut Renaming, heads: Heads) -> Result<()> {
    heads.separate_and_unpair(tensors)?;
    tensors.rename("mixer.", ATTENTION);
    Ok(())
}

fn rename_feed_forward(tensors: &mut Renaming) {
    tensors.rename("mixer.", MLP);
    tensors.rename("mixer.", &[("ffn_latent_down", "fc1_latent_proj"), ("ffn_latent_up", "fc2_latent_proj")]);
    tensors.rename("mixer.shared_experts.", SHARED_MLP);
    tensors.rename_one("ffn_up_exps.weight", "mixer.experts.up_proj");
    tensors.rename_one("ffn_down_exps.weight", "mixer.experts.down_proj");
    rename_router(tensors, "mixer.");
}

/// The converter makes one block of its layer of attention and its layer of experts.
fn rename_draft(settings: &mut Settings, tensors: &mut Renaming, heads: Heads) -> Result<()> {
    settings.set("num_nextn_predict_layers", 1);
    tensors.in_block(settings.layers, "mtp.layers.0.".to_owned(), |tensors| {
        let modules = [
            ("nextn.eh_proj", "eh_proj"),
            ("nextn.enorm", "enorm"),
            ("nextn.hnorm", "hnorm"),
            ("attn_norm", "norm"),
        ];
        tensors.rename("", &modules);
        rename_attention(tensors, heads)
    })?;
    tensors.in_block(settings.layers, "mtp.layers.1.".to_owned(), |tensors| {
        tensors.rename("", &[("post_attention_norm", "norm"), ("nextn.shared_head_norm", "final_layernorm")]);
        rename_feed_forward(tensors);
        Ok(())
    })
}

/// The converter has folded all its multipliers into the weights.
pub(super) fn falcon_h1(settings: &mut Settings, tensors: &mut Renaming) -> Result<()> {
    tensors.rename("", &[("output_norm", "final_layernorm")]);
    let heads = transformer(settings, tensors, "falcon_h1")?;
    HYBRID.set(settings, tensors)?;
    settings.copy_sizes(&[("intermediate_size", MLP_WIDTH), ("mamba_d_ssm", INNER)])?;
    settings.set("mlp_bias", tensors.has_any("ffn_up.bias"));
    settings.set("projectors_bias", tensors.has_any("ssm_out.bias"));
    settings.set("mamba_rms_norm", tensors.has_any("ssm_norm.weight"));
    settings.set("mamba_norm_before_gate", false);
    tensors.in_layers(settings.layers, |tensors, _| {
        heads.separate(tensors)?;
        tensors.rename("", &[("attn_norm", "input_layernorm")]);
        tensors.rename_one("ffn_norm", "pre_ff_layernorm.weight");
        tensors.rename("self_attn.", ATTENTION);
        tensors.rename("feed_forward.", MLP);
        rename_mamba(tensors, "mamba.")
    })
}
