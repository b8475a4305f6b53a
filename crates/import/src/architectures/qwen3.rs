//! Qwen3: Llama's layout with a norm on each head of queries and keys, and optional windows.

use millstream_graph::{Model, Norm, Unary};

use super::stack::{CONTEXT, Defaults, Names, Stack, WINDOWED};
use super::{Architecture, Inputs};
use crate::blocks::{HeadLayout, Mlp, SelfAttention};
use crate::config::{Fields, RopeSpec};
use crate::error::Result;
use crate::limits;

pub(super) const ARCHITECTURE: Architecture = Architecture {
    name: "qwen3",
    wrapper: None,
    unsupported: &[
        "mlp_bias",
        "dual_chunk_attention_config",
        "attn_logit_softcapping",
        "final_logit_softcapping",
    ],
    build,
};

const DEFAULTS: Defaults =
    Defaults { vocabulary: 151_936, hidden: 4096, layers: 32, context: Some((CONTEXT, 32_768)), tied: false };

fn build(source: &Inputs) -> Result<Model> {
    let config = &source.config;
    let stack = Stack::read(
        source,
        Names::TRANSFORMER,
        Norm::plain(config.epsilon("rms_norm_eps", 1e-6)?),
        DEFAULTS,
    )?;
    let heads = HeadLayout { queries: 32, keys: 32, width: 128 }.read(config)?;
    let attention = SelfAttention {
        biased: config.flag("attention_bias", false)?,
        qk_norm: Some(stack.norm),
        rope: Some(RopeSpec::new(heads.width, stack.positions()).read(config)?),
        ..SelfAttention::new(heads)
    };
    let windows = windows(config, &stack)?;
    let width = config.size("intermediate_size", 22_016, limits::WIDTH)?;
    let mlp = Mlp::gated(width, config.activation("hidden_act", Unary::Silu)?);
    Ok(stack.build(source, |b, x, index, name| {
        let attention = SelfAttention { window: windows[index], ..attention.clone() };
        stack.transformer_layer(
            b,
            x,
            name,
            |b, x| attention.build(b, x, &format!("{name}.self_attn")),
            |b, x| mlp.build(b, x, &format!("{name}.mlp")),
        )
    }))
}

/// Each layer's window.
fn windows(config: &Fields, stack: &Stack) -> Result<Vec<Option<usize>>> {
    let listed = config.layer_list("layer_types", stack.layers..=stack.layers, WINDOWED)?;
    if !config.flag("use_sliding_window", false)? || config.is_null("sliding_window") {
        if listed.is_some_and(|windowed| windowed.contains(&true)) {
            let problem = "has sliding layers but no window; set `use_sliding_window` and `sliding_window`";
            return Err(config.error("layer_types", problem));
        }
        return Ok(vec![None; stack.layers]);
    }
    let window = stack.effective_window(config.size("sliding_window", 4096, limits::CONTEXT)?);
    // Despite its name, this counts the leading layers that have no window.
    let full = config.integer("max_window_layers", 0..=limits::LAYERS)?.unwrap_or(28);
    let windowed = listed.unwrap_or_else(|| (0..stack.layers).map(|index| index >= full).collect());
    Ok(windowed.into_iter().map(|windowed| window.filter(|_| windowed)).collect())
}
