//! Gemma 2 and Gemma 3: sliding and full layers, soft caps, and a norm on both sides of every branch.

use millstream_graph::{Model, Norm, Unary};

use super::common::{Decoder, Description, Keys, Names, all_but_every, window};
use super::{Architecture, Inputs};
use crate::blocks::{QkNorm, inverse_root};
use crate::config::Fields;
use crate::error::Result;
use crate::limits;

const UNSUPPORTED: &[&str] = &["use_bidirectional_attention"];

pub(super) const SECOND: Architecture =
    Architecture { unsupported: UNSUPPORTED, ..Architecture::new("gemma2", second) };
pub(super) const THIRD: Architecture = Architecture {
    wrapper: Some("gemma3"),
    unsupported: UNSUPPORTED,
    ..Architecture::new("gemma3_text", third)
};

pub(super) const GEMMA2: Description = Description {
    names: Names::GEMMA,
    keys: Keys { activation: "hidden_activation", ..Keys::LLAMA },
    norm: Norm::one_plus,
    vocabulary: 256_000,
    hidden: 2304,
    layers: 26,
    context: Some(8192),
    tied: true,
    heads: 8,
    key_heads: Some(4),
    head_width: Some(256),
    intermediate: 9216,
    activation: Unary::GeluTanh,
    ..Description::LLAMA
};

const WRAPPED: Names = Names { root: "language_model.model", head: "language_model.lm_head", ..Names::GEMMA };

fn second(source: &Inputs) -> Result<Model> {
    let config = &source.config;
    let mut decoder = Decoder::read(source, &GEMMA2)?;
    decoder.slide(window(config, Some(4096))?, all_but_every(2))?;
    build(config, decoder, Some(50.0), Some(30.0))
}

fn third(source: &Inputs) -> Result<Model> {
    let config = &source.config;
    let names = if source.wrapper.is_some() { WRAPPED } else { Names::GEMMA };
    let description = Description { names, vocabulary: 262_208, context: Some(131_072), ..GEMMA2 };
    let mut decoder = Decoder::unrotated(source, &description)?;
    decoder.attention.qk_norm = Some(QkNorm::EachHead(decoder.stack.norm));
    let period = config.size("sliding_window_pattern", 6, limits::LAYERS)?;
    let is_sliding = decoder.slide(window(config, Some(4096))?, all_but_every(period))?;
    decoder.rotate_by_kind(&is_sliding, [(Some("rope_theta"), 1e6), (Some("rope_local_base_freq"), 1e4)])?;
    build(config, decoder, None, None)
}

/// The caps are the defaults.
fn build(
    config: &Fields,
    mut decoder: Decoder,
    score_cap: Option<f32>,
    logit_cap: Option<f32>,
) -> Result<Model> {
    decoder.read_attention_bias(false)?;
    decoder.attention.scale = inverse_root(config.positive("query_pre_attn_scalar")?.unwrap_or(256.0));
    decoder.attention.soft_cap = config.cap("attn_logit_softcapping", score_cap)?;
    decoder.stack.soft_cap = config.cap("final_logit_softcapping", logit_cap)?;
    decoder.stack.embedding_scale = root(decoder.stack.hidden);
    Ok(decoder.build())
}

/// What Gemma multiplies an embedding of this width by.
pub(super) fn root(width: usize) -> f32 {
    (width as f64).sqrt() as f32
}
