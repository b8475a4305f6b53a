//! OLMo 2 and Olmo 3: norms after each block and none before, and one over all heads of queries and keys.

use millstream_graph::Model;

use super::common::{Decoder, Description, Names, Norms, all_but_every, window};
use super::{Architecture, Inputs};
use crate::blocks::QkNorm;
use crate::error::Result;

pub(super) const SECOND: Architecture = Architecture::new("olmo2", second);
pub(super) const THIRD: Architecture = Architecture::new("olmo3", third);

const OLMO: Description = Description {
    names: Names {
        mixer_norms: Norms::after("post_attention_layernorm"),
        feed_forward_norms: Norms::after("post_feedforward_layernorm"),
        ..Names::LLAMA
    },
    epsilon: 1e-5,
    vocabulary: 50_304,
    ..Description::LLAMA
};

fn second(source: &Inputs) -> Result<Model> {
    build(Decoder::read(source, &OLMO)?)
}

fn third(source: &Inputs) -> Result<Model> {
    let mut decoder = Decoder::unrotated(source, &OLMO)?;
    let is_sliding = decoder.slide(window(&source.config, Some(4096))?, all_but_every(4))?;
    // transformers gives `rope_theta` to the full layers alone.
    decoder.rotate_by_kind(&is_sliding, [(Some("rope_theta"), 5e5), (None, 5e5)])?;
    build(decoder)
}

fn build(mut decoder: Decoder) -> Result<Model> {
    decoder.read_attention_bias(false)?;
    decoder.attention.qk_norm = Some(QkNorm::AllHeads(decoder.stack.norm));
    Ok(decoder.build())
}
