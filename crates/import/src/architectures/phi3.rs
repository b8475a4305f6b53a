//! Phi-3 and Phi-4: Llama with fused projections, partial rotation and LongRoPE.

use millstream_graph::Model;

use super::common::{Decoder, Description, window};
use super::{Architecture, Inputs};
use crate::blocks::MlpLayout;
use crate::config::RopeSpec;
use crate::error::Result;

pub(super) const ARCHITECTURE: Architecture = Architecture::new("phi3", build);

const PHI3: Description = Description {
    epsilon: 1e-5,
    vocabulary: 32_064,
    hidden: 3072,
    context: Some(4096),
    rotated: Some(1.0),
    intermediate: 8192,
    ..Description::LLAMA
};

fn build(source: &Inputs) -> Result<Model> {
    let config = &source.config;
    let mut decoder = Decoder::unrotated(source, &PHI3)?;
    decoder.rotate(&RopeSpec { is_phi: true, ..decoder.rope }.read(config)?, |_| true);
    decoder.slide_all(window(config, None)?);
    decoder.attention.layout.fused = Some("qkv_proj");
    decoder.feed_forward.mlp.layout = MlpLayout::Fused { gate_up: "gate_up_proj", down: "down_proj" };
    Ok(decoder.build())
}
