//! Llama, and the many models that share its layout.

use millstream_graph::Model;

use super::common::{Decoder, Description, window};
use super::{Architecture, Inputs};
use crate::error::Result;

pub(super) const ARCHITECTURE: Architecture = Architecture {
    unsupported: &["rope_interleaved", "attn_logit_softcapping", "final_logit_softcapping"],
    ..Architecture::new("llama", build)
};

fn build(source: &Inputs) -> Result<Model> {
    let config = &source.config;
    let mut decoder = Decoder::read(source, &Description::LLAMA)?;
    decoder.read_attention_bias(false)?;
    decoder.feed_forward.mlp.biased = config.flag("mlp_bias", false)?;

    // Llama has no windows, but configs converted from other architectures may still state one.
    let stack = decoder.stack;
    config.layer_list("layer_types", stack.layers..=stack.layers, &[("full_attention", ())])?;
    if stack.effective_window(window(config, None)?).is_some() && config.flag("use_sliding_window", true)? {
        config.only("sliding_window", ())?;
    }
    Ok(decoder.build())
}
