//! Qwen2 and Qwen2.5: Llama with biases on queries, keys and values, and optional windows.

use millstream_graph::Model;

use super::common::{Decoder, Description, window};
use super::{Architecture, Inputs};
use crate::config::Fields;
use crate::error::Result;
use crate::limits;

pub(super) const ARCHITECTURE: Architecture =
    Architecture { unsupported: &["dual_chunk_attention_config"], ..Architecture::new("qwen2", build) };

pub(super) const QWEN2: Description = Description {
    vocabulary: 151_936,
    context: Some(32_768),
    key_heads: Some(32),
    intermediate: 22_016,
    ..Description::LLAMA
};

fn build(source: &Inputs) -> Result<Model> {
    let mut decoder = Decoder::read(source, &QWEN2)?;
    decoder.attention.biases.inputs = true;
    slide(&mut decoder, &source.config)?;
    Ok(decoder.build())
}

/// Despite its name, `max_window_layers` counts the leading layers that have no window.
pub(super) fn slide(decoder: &mut Decoder, config: &Fields) -> Result<()> {
    let window = if config.flag("use_sliding_window", false)? { window(config, Some(4096))? } else { None };
    let full = config.integer("max_window_layers", 0..=limits::LAYERS)?.unwrap_or(28);
    decoder.slide(window, |index| window.is_some() && index >= full).map(drop)
}
