//! gpt-oss: attention with sinks, a window in every other layer, and clamped experts with biases.

use millstream_graph::Model;
use serde_json::json;

use super::common::{Decoder, Description, all_but_every, window};
use super::{Architecture, Inputs};
use crate::blocks::{Activation, ExpertLayout, Moe, RoutedExperts, Router, Scoring};
use crate::config::rope_section;
use crate::error::Result;

pub(super) const ARCHITECTURE: Architecture = Architecture::new("gpt_oss", build);

const GPT_OSS: Description = Description {
    epsilon: 1e-5,
    vocabulary: 201_088,
    hidden: 2880,
    layers: 36,
    context: Some(131_072),
    heads: 64,
    key_heads: Some(8),
    head_width: Some(64),
    theta: 1.5e5,
    intermediate: 2880,
    ..Description::LLAMA
};

fn build(source: &Inputs) -> Result<Model> {
    let config = &source.config;
    let mut decoder = Decoder::unrotated(source, &GPT_OSS)?;
    decoder.read_attention_bias(true)?;
    decoder.attention.has_sinks = true;
    decoder.slide(window(config, Some(128))?, all_but_every(2))?;

    let yarn = json!({"rope_type": "yarn", "factor": 32, "truncate": false, "original_max_position_embeddings": 4096});
    let stated = rope_section(config)?;
    let section = if stated.is_empty() { config.stand_in("rope_parameters", &yarn) } else { stated };
    decoder.rotate(&decoder.rope.read_section(config, &section)?, |_| true);

    let experts = (config.either("num_experts", "num_local_experts"), 128);
    let router =
        Router::read(config, decoder.stack.layers, experts, ("num_experts_per_tok", 4), Scoring::Softmax)?;
    let activation = Activation::Clamped {
        alpha: config.positive("swiglu_alpha")?.unwrap_or(1.702) as f32,
        limit: config.positive("swiglu_limit")?.unwrap_or(7.0) as f32,
    };
    let experts = RoutedExperts {
        width: decoder.feed_forward.mlp.width,
        activation,
        layout: ExpertLayout::Interleaved,
    };
    decoder.route(Moe::new(Router { leaf: "router", biased: true, ..router }, experts), |_| true);
    Ok(decoder.build())
}
