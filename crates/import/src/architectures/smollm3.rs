//! SmolLM3: Llama in which some layers are not rotated. Those may have a window.

use millstream_graph::Model;

use super::common::{Decoder, Description, all_but_every, window};
use super::{Architecture, Inputs};
use crate::config::Fields;
use crate::error::Result;
use crate::limits;

pub(super) const ARCHITECTURE: Architecture = Architecture::new("smollm3", build);

const SMOLLM3: Description = Description {
    vocabulary: 128_256,
    hidden: 2048,
    layers: 36,
    context: Some(32_768),
    tied: true,
    heads: 16,
    key_heads: Some(4),
    theta: 2e6,
    ..Description::LLAMA
};

fn build(source: &Inputs) -> Result<Model> {
    let config = &source.config;
    let mut decoder = Decoder::unrotated(source, &SMOLLM3)?;
    decoder.read_attention_bias(false)?;
    decoder.feed_forward.mlp.biased = config.flag("mlp_bias", false)?;
    let is_rotated = rotated_layers(config, decoder.stack.layers)?;
    decoder.rotate(&decoder.rope.read(config)?, |index| is_rotated[index]);
    let window = window(config, None)?;
    let slides = config.flag("use_sliding_window", false)? && window.is_some();
    decoder.slide(window, |index| slides && !is_rotated[index])?;
    Ok(decoder.build())
}

/// Despite its name, `no_rope_layers` has a 1 for each layer that is rotated.
fn rotated_layers(config: &Fields, layers: usize) -> Result<Vec<bool>> {
    const KEY: &str = "no_rope_layers";
    let Some(listed) = config.integers(KEY, 0..=1)? else {
        let period = config.size("no_rope_layer_interval", 4, limits::LAYERS)?;
        return Ok((0..layers).map(all_but_every(period)).collect());
    };
    if listed.len() < layers {
        return Err(config.must_be(KEY, format!("a list with an entry for each of the {layers} layers")));
    }
    Ok(listed.into_iter().map(|entry| entry == 1).collect())
}
