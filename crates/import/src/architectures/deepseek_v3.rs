//! DeepSeek-V3: rotated latent attention, and experts that are chosen by groups after the first dense layers.

use millstream_graph::{Groups, Model};

use super::common::{Description, FeedForward, Stack};
use super::{Architecture, Inputs};
use crate::blocks::{
    ExpertLayout, LatentAttention, LatentRope, Mlp, Moe, RoutedExperts, Router, Scoring, SharedExpert,
};
use crate::config::{Fields, RopeSpec, score_gain};
use crate::error::Result;
use crate::limits;

pub(super) const ARCHITECTURE: Architecture = Architecture::new("deepseek_v3", build);

const DEEPSEEK_V3: Description = Description {
    vocabulary: 129_280,
    hidden: 7168,
    layers: 61,
    context: Some(4096),
    heads: 128,
    intermediate: 18_432,
    ..Description::LLAMA
};

const EXPERTS: MoeDefaults = MoeDefaults {
    experts: 256,
    width: 2048,
    groups: Groups { total: 8, kept: 4 },
    scale: 2.5,
    dense_layers: 3,
};

fn build(source: &Inputs) -> Result<Model> {
    let config = &source.config;
    let stack = Stack::read(source, &DEEPSEEK_V3)?;
    let mut attention = LatentAttention::read(config, stack.layers, DEEPSEEK_V3.heads, Some(1536))?;
    if !attention.shared_key.is_multiple_of(2) {
        return Err(config.must_be("qk_rope_head_dim", "even"));
    }
    attention.rope = Some(LatentRope {
        rope: RopeSpec::new(attention.shared_key, stack.positions(), DEEPSEEK_V3.theta).read(config)?,
        is_interleaved: config.switch("rope_interleave", true)?,
    });
    attention.scale *= score_gain(config)? as f32;
    let mut feed_forward = FeedForward::read(config, &DEEPSEEK_V3)?;
    EXPERTS.route(config, stack.layers, &mut feed_forward)?;
    Ok(stack.build_transformer(source, &feed_forward, |b, x, _, layer| {
        attention.build(b, x, &format!("{layer}.self_attn"))
    }))
}

/// The defaults of an architecture with DeepSeek's experts.
pub(super) struct MoeDefaults {
    pub experts: usize,
    pub width: usize,
    pub groups: Groups,
    pub scale: f64,
    pub dense_layers: usize,
}

impl MoeDefaults {
    /// Gives experts to all but the first dense layers.
    pub fn route(&self, config: &Fields, layers: usize, feed_forward: &mut FeedForward) -> Result<()> {
        config.only("scoring_func", "sigmoid")?;
        config.only("topk_method", "noaux_tc")?;
        config.only("moe_layer_freq", 1)?;
        let dense = config.integer("first_k_dense_replace", 0..=limits::LAYERS)?.unwrap_or(self.dense_layers);
        if dense >= layers {
            return Ok(());
        }
        let experts = (config.either("num_local_experts", "n_routed_experts"), self.experts);
        let router = Router {
            normalise: config.switch("norm_topk_prob", true)?,
            scale: config.positive("routed_scaling_factor")?.unwrap_or(self.scale) as f32,
            ..Router::read(config, layers, experts, ("num_experts_per_tok", 8), Scoring::BiasedSigmoid)?
        };
        let expert = Mlp {
            width: config.size("moe_intermediate_size", self.width, limits::WIDTH)?,
            ..feed_forward.mlp
        };
        let moe = Moe {
            shared: shared_experts(config, "n_shared_experts", expert)?,
            ..Moe::new(
                router.grouped(config, "n_group", self.groups)?,
                RoutedExperts::like(expert, ExpertLayout::SEPARATE),
            )
        };
        feed_forward.moe = Some((moe, (0..layers).map(|index| index >= dense).collect()));
        Ok(())
    }
}

/// As many shared experts as the field `key` counts, which act as one wider one.
pub(super) fn shared_experts(config: &Fields, key: &str, expert: Mlp) -> Result<Option<SharedExpert>> {
    let count = config.integer(key, 0..=limits::EXPERTS)?.unwrap_or(1);
    config.limit_product(&[(key, count), ("moe_intermediate_size", expert.width)], limits::WIDTH)?;
    Ok((count > 0).then(|| SharedExpert::ungated(Mlp { width: count * expert.width, ..expert })))
}
