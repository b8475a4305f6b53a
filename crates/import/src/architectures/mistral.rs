//! Mistral, which is Llama with a window, and Mixtral, which has experts in every layer.

use millstream_graph::Model;

use super::common::{Decoder, Description, Names, window};
use super::{Architecture, Inputs};
use crate::blocks::{ExpertLayout, Moe, RoutedExperts, Router, Scoring};
use crate::error::Result;

pub(super) const DENSE: Architecture = Architecture::new("mistral", dense);
pub(super) const MOE: Architecture = Architecture::new("mixtral", moe);

const MISTRAL: Description =
    Description { context: Some(131_072), key_heads: Some(8), intermediate: 14_336, ..Description::LLAMA };
const MIXTRAL: Description = Description {
    names: Names { sparse: "block_sparse_moe", ..Names::LLAMA },
    epsilon: 1e-5,
    theta: 1e6,
    ..MISTRAL
};

fn dense(source: &Inputs) -> Result<Model> {
    let mut decoder = Decoder::read(source, &MISTRAL)?;
    let window = window(&source.config, Some(4096))?;
    decoder.slide(window, |_| window.is_some())?;
    Ok(decoder.build())
}

fn moe(source: &Inputs) -> Result<Model> {
    let config = &source.config;
    let mut decoder = Decoder::read(source, &MIXTRAL)?;
    decoder.slide_all(window(config, None)?);
    let experts = (config.either("num_experts", "num_local_experts"), 8);
    let router =
        Router::read(config, decoder.stack.layers, experts, ("num_experts_per_tok", 2), Scoring::Softmax)?;
    let experts = RoutedExperts::like(decoder.feed_forward.mlp, ExpertLayout::NUMBERED);
    decoder.route(Moe::new(router, experts), |_| true);
    Ok(decoder.build())
}
