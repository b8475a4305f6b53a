//! Gemma 3: local and global layers, and a norm on both sides of every branch.

use millstream_graph::{Model, Norm, Rope, Unary};

use super::stack::{CONTEXT, Defaults, Names, Stack, WINDOWED};
use super::{Architecture, Inputs};
use crate::blocks::{HeadLayout, Mlp, SelfAttention, inverse_root};
use crate::config::{Fields, RopeSpec};
use crate::error::Result;
use crate::limits;

pub(super) const ARCHITECTURE: Architecture = Architecture {
    name: "gemma3_text",
    wrapper: Some("gemma3"),
    unsupported: &["use_bidirectional_attention"],
    build,
};

const DEFAULTS: Defaults =
    Defaults { vocabulary: 262_208, hidden: 2304, layers: 26, context: Some((CONTEXT, 131_072)), tied: true };

const WRAPPED: Names =
    Names { root: "language_model.model", head: "language_model.lm_head", ..Names::TRANSFORMER };

fn build(source: &Inputs) -> Result<Model> {
    let config = &source.config;
    let names = if source.wrapper.is_some() { WRAPPED } else { Names::TRANSFORMER };
    let norm = Norm::one_plus(config.epsilon("rms_norm_eps", 1e-6)?);
    let stack = Stack {
        scales_embedding: true,
        soft_cap: config.positive("final_logit_softcapping")?.map(|cap| cap as f32),
        ..Stack::read(source, names, norm, DEFAULTS)?
    };
    let heads = HeadLayout { queries: 8, keys: 4, width: 256 }.read(config)?;
    let (global_rope, local_rope) = ropes(config, RopeSpec::new(heads.width, stack.positions()))?;
    let global = SelfAttention {
        biased: config.flag("attention_bias", false)?,
        qk_norm: Some(norm),
        rope: Some(global_rope),
        scale: inverse_root(config.positive("query_pre_attn_scalar")?.unwrap_or(256.0)),
        soft_cap: config.positive("attn_logit_softcapping")?.map(|cap| cap as f32),
        ..SelfAttention::new(heads)
    };
    let window = stack.effective_window(config.size("sliding_window", 4096, limits::CONTEXT)?);
    let local = SelfAttention { rope: Some(local_rope), window, ..global.clone() };
    let is_local = local_layers(config, stack.layers)?;
    let width = config.size("intermediate_size", 9216, limits::WIDTH)?;
    let mlp = Mlp::gated(width, config.activation("hidden_activation", Unary::GeluTanh)?);

    Ok(stack.build(source, |b, x, index, name| {
        let attention = if is_local[index] { &local } else { &global };
        let x = b.residual(x, &format!("{name}.input_layernorm"), norm, |b, x| {
            let output = attention.build(b, x, &format!("{name}.self_attn"));
            b.label("norm").norm(output, &format!("{name}.post_attention_layernorm"), norm)
        });
        b.residual(x, &format!("{name}.pre_feedforward_layernorm"), norm, |b, x| {
            let output = mlp.build(b, x, &format!("{name}.mlp"));
            b.label("norm").norm(output, &format!("{name}.post_feedforward_layernorm"), norm)
        })
    }))
}

fn local_layers(config: &Fields, layers: usize) -> Result<Vec<bool>> {
    let is_local = match config.layer_list("layer_types", layers..=layers, WINDOWED)? {
        Some(listed) => listed,
        None => {
            let period = config.size("sliding_window_pattern", 6, limits::LAYERS)?;
            (1..=layers).map(|number| number % period != 0).collect()
        }
    };
    if is_local.contains(&true) && config.is_null("sliding_window") {
        return Err(config.must_be("sliding_window", "a number, since some layers are sliding"));
    }
    Ok(is_local)
}

/// The rotations of the global and of the local layers. `rope_scaling` is for the global ones alone.
fn ropes(config: &Fields, spec: RopeSpec) -> Result<(Rope, Rope)> {
    let by_type = config.section("rope_parameters")?;
    if ["rope_type", "type", "rope_theta"].iter().any(|key| by_type.get(key).is_some()) {
        return Err(config.must_be("rope_parameters", "split into `full_attention` and `sliding_attention`"));
    }
    let global = [config.section("rope_scaling")?, by_type.section("full_attention")?];
    let local = [by_type.section("sliding_attention")?];
    Ok((
        RopeSpec { theta: ("rope_theta", 1e6), ..spec }.read_from(config, &by_type, &global)?,
        RopeSpec { theta: ("rope_local_base_freq", 1e4), ..spec }.read_from(config, &by_type, &local)?,
    ))
}
