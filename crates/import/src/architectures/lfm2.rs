//! LFM2: gated short convolutions, with attention in some layers.

use millstream_graph::{Model, Unary};

use super::common::{Decoder, Description, Keys, Names, Norms};
use super::{Architecture, Inputs};
use crate::blocks::{AttentionLayout, GatedConvolution, Mlp, MlpLayout, QkNorm};
use crate::config::Fields;
use crate::error::Result;
use crate::limits;

pub(super) const ARCHITECTURE: Architecture = Architecture::new("lfm2", build);

const LFM2: Description = Description {
    names: Names {
        final_norm: "embedding_norm",
        mixer_norms: Norms::before("operator_norm"),
        feed_forward_norms: Norms::before("ffn_norm"),
        dense: "feed_forward",
        ..Names::LLAMA
    },
    keys: Keys { epsilon: "norm_eps", ..Keys::LLAMA },
    epsilon: 1e-5,
    vocabulary: 65_536,
    hidden: 2560,
    context: Some(128_000),
    tied: true,
    key_heads: Some(8),
    theta: 1e6,
    intermediate: 12_288,
    ..Description::LLAMA
};

fn build(source: &Inputs) -> Result<Model> {
    let config = &source.config;
    let keys = Keys { tied: config.either("tie_embedding", LFM2.keys.tied), ..LFM2.keys };
    let mut decoder = Decoder::read(source, &Description { keys, ..LFM2 })?;
    decoder.attention.qk_norm = Some(QkNorm::EachHead(decoder.stack.norm));
    decoder.attention.layout = AttentionLayout {
        output: "out_proj",
        query_norm: "q_layernorm",
        key_norm: "k_layernorm",
        ..AttentionLayout::USUAL
    };
    decoder.feed_forward.mlp = Mlp {
        layout: MlpLayout::Separate { gate: Some("w1"), up: "w3", down: "w2" },
        ..Mlp::gated(mlp_width(config, decoder.feed_forward.mlp.width)?, Unary::Silu)
    };
    let convolution = GatedConvolution {
        taps: config.size("conv_L_cache", 3, limits::TAPS)?,
        biased: config.flag("conv_bias", false)?,
    };
    let has_attention = attention_layers(config, decoder.stack.layers)?;
    Ok(decoder.build_with(|b, x, index, layer| match has_attention[index] {
        true => decoder.attend(b, x, index, layer),
        false => convolution.build(b, x, &format!("{layer}.conv")),
    }))
}

/// The config may state the width of an ungated block of the same size, which is then cut by a third and rounded.
fn mlp_width(config: &Fields, intermediate: usize) -> Result<usize> {
    const MULTIPLIER: &str = "block_ffn_dim_multiplier";
    let mut width = config.size("block_ff_dim", intermediate, limits::WIDTH)?;
    if !config.flag("block_auto_adjust_ff_dim", true)? {
        return Ok(width);
    }
    width = 2 * width / 3;
    if !config.is_null(MULTIPLIER) {
        let multiplied = config.number(MULTIPLIER, 0.0..=1024.0)?.unwrap_or(1.0) * width as f64;
        width =
            (multiplied as usize).next_multiple_of(config.size("block_multiple_of", 256, limits::WIDTH)?);
    }
    if !(1..=limits::WIDTH).contains(&width) {
        let problem = format!("makes the MLP {width} wide, but must leave it from 1 to {}", limits::WIDTH);
        return Err(config.error("block_auto_adjust_ff_dim", problem));
    }
    Ok(width)
}

fn attention_layers(config: &Fields, layers: usize) -> Result<Vec<bool>> {
    let kinds = [("full_attention", true), ("attention", true), ("conv", false)];
    if let Some(listed) = config.layer_list("layer_types", layers..=layers, &kinds)? {
        return Ok(listed);
    }
    let indices = config.integers("full_attn_idxs", 0..=limits::LAYERS)?;
    Ok((0..layers).map(|index| indices.as_ref().is_none_or(|indices| indices.contains(&index))).collect())
}
