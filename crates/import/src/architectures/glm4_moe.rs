//! GLM-4.5 and its successors: attention that rotates half of each head, and DeepSeek's experts.

use millstream_graph::Model;

use super::common::{Decoder, Description};
use super::deepseek_v3::MoeDefaults;
use super::{Architecture, Inputs};
use crate::blocks::{QkNorm, Router};
use crate::error::Result;

pub(super) const ARCHITECTURE: Architecture = Architecture::new("glm4_moe", build);

const GLM4_MOE: Description = Description {
    epsilon: 1e-5,
    vocabulary: 151_552,
    layers: 46,
    context: Some(131_072),
    heads: 96,
    key_heads: Some(8),
    rotated: Some(0.5),
    intermediate: 10_944,
    ..Description::LLAMA
};

const EXPERTS: MoeDefaults =
    MoeDefaults { experts: 128, width: 1408, groups: Router::ONE_GROUP, scale: 1.0, dense_layers: 1 };

fn build(source: &Inputs) -> Result<Model> {
    let config = &source.config;
    let mut decoder = Decoder::read(source, &GLM4_MOE)?;
    decoder.attention.biases.inputs = config.flag("attention_bias", false)?;
    decoder.attention.qk_norm =
        config.flag("use_qk_norm", false)?.then_some(QkNorm::EachHead(decoder.stack.norm));
    EXPERTS.route(config, decoder.stack.layers, &mut decoder.feed_forward)?;
    Ok(decoder.build())
}
