//! Llama, and the many models that share its layout.

use millstream_graph::{Model, Norm, Unary};

use super::stack::{CONTEXT, Defaults, Names, Stack};
use super::{Architecture, Inputs};
use crate::blocks::{HeadLayout, Mlp, SelfAttention};
use crate::config::RopeSpec;
use crate::error::Result;
use crate::limits;

pub(super) const ARCHITECTURE: Architecture = Architecture {
    name: "llama",
    wrapper: None,
    unsupported: &["rope_interleaved", "attn_logit_softcapping", "final_logit_softcapping"],
    build,
};

const DEFAULTS: Defaults =
    Defaults { vocabulary: 32_000, hidden: 4096, layers: 32, context: Some((CONTEXT, 2048)), tied: false };

fn build(source: &Inputs) -> Result<Model> {
    let config = &source.config;
    let stack = Stack::read(
        source,
        Names::TRANSFORMER,
        Norm::plain(config.epsilon("rms_norm_eps", 1e-6)?),
        DEFAULTS,
    )?;
    // Llama has no windows, but configs converted from other architectures may still state one.
    config.layer_list("layer_types", stack.layers..=stack.layers, &[("full_attention", ())])?;
    let window = config.integer("sliding_window", 1..=limits::CONTEXT)?;
    if config.flag("use_sliding_window", true)? && window.and_then(|w| stack.effective_window(w)).is_some() {
        config.only("sliding_window", ())?;
    }

    let queries = config.size("num_attention_heads", 32, limits::HEADS)?;
    let heads = HeadLayout { queries, keys: queries, width: stack.hidden / queries }.read(config)?;
    let attention = SelfAttention {
        biased: config.flag("attention_bias", false)?,
        rope: Some(RopeSpec::new(heads.width, stack.positions()).read(config)?),
        ..SelfAttention::new(heads)
    };
    let mlp = Mlp {
        width: config.size("intermediate_size", 11_008, limits::WIDTH)?,
        activation: config.activation("hidden_act", Unary::Silu)?,
        gated: true,
        biased: config.flag("mlp_bias", false)?,
    };
    Ok(stack.build(source, |b, x, _, name| {
        stack.transformer_layer(
            b,
            x,
            name,
            |b, x| attention.build(b, x, &format!("{name}.self_attn")),
            |b, x| mlp.build(b, x, &format!("{name}.mlp")),
        )
    }))
}
