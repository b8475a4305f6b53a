//! Qwen3, dense or with experts: Qwen2 with a norm on each head of queries and keys in place of the biases.

use millstream_graph::Model;

use super::common::{Decoder, Description, window};
use super::qwen2::{QWEN2, slide};
use super::{Architecture, Inputs};
use crate::blocks::{ExpertLayout, Moe, QkNorm, RoutedExperts, Router, Scoring};
use crate::config::Fields;
use crate::error::Result;
use crate::limits;

const UNSUPPORTED: &[&str] =
    &["mlp_bias", "dual_chunk_attention_config", "attn_logit_softcapping", "final_logit_softcapping"];

pub(super) const DENSE: Architecture =
    Architecture { unsupported: UNSUPPORTED, ..Architecture::new("qwen3", dense) };
pub(super) const MOE: Architecture =
    Architecture { unsupported: UNSUPPORTED, ..Architecture::new("qwen3_moe", moe) };

fn dense(source: &Inputs) -> Result<Model> {
    let mut decoder = read(source, &Description { head_width: Some(128), ..QWEN2 })?;
    slide(&mut decoder, &source.config)?;
    Ok(decoder.build())
}

fn moe(source: &Inputs) -> Result<Model> {
    let config = &source.config;
    let description =
        Description { hidden: 2048, layers: 24, key_heads: Some(4), intermediate: 6144, ..QWEN2 };
    let mut decoder = read(source, &description)?;
    if config.flag("use_sliding_window", false)? {
        decoder.slide_all(window(config, Some(4096))?);
    }
    let defaults = MoeDefaults { experts: 128, count: 8, width: 768, normalise: false };
    if let Some(moe) = defaults.read(config, &decoder)? {
        decoder.route(moe, sparse_layers(config)?);
    }
    Ok(decoder.build())
}

/// What all of Qwen3's successors share with it.
pub(super) fn read<'a>(source: &'a Inputs, description: &Description) -> Result<Decoder<'a>> {
    let mut decoder = Decoder::read(source, description)?;
    decoder.read_attention_bias(false)?;
    decoder.attention.qk_norm = Some(QkNorm::EachHead(decoder.stack.norm));
    Ok(decoder)
}

pub(super) struct MoeDefaults {
    pub experts: usize,
    /// How many of them a token uses.
    pub count: usize,
    pub width: usize,
    pub normalise: bool,
}

impl MoeDefaults {
    /// `None` if the config has no experts.
    pub fn read(&self, config: &Fields, decoder: &Decoder) -> Result<Option<Moe>> {
        let key = config.either("num_local_experts", "num_experts");
        if config.integer(key, 0..=limits::EXPERTS)? == Some(0) {
            return Ok(None);
        }
        let count = ("num_experts_per_tok", self.count);
        let router = Router {
            normalise: config.flag("norm_topk_prob", self.normalise)?,
            ..Router::read(config, decoder.stack.layers, (key, self.experts), count, Scoring::Softmax)?
        };
        let experts = RoutedExperts {
            width: config.size("moe_intermediate_size", self.width, limits::WIDTH)?,
            activation: decoder.feed_forward.mlp.activation,
            layout: ExpertLayout::SEPARATE,
        };
        Ok(Some(Moe::new(router, experts)))
    }
}

/// Whether the layer with an index has experts.
pub(super) fn sparse_layers(config: &Fields) -> Result<impl Fn(usize) -> bool + use<>> {
    let dense = config.integers("mlp_only_layers", 0..=limits::LAYERS)?.unwrap_or_default();
    let step = config.size("decoder_sparse_step", 1, limits::LAYERS)?;
    Ok(move |index: usize| !dense.contains(&index) && (index + 1).is_multiple_of(step))
}
