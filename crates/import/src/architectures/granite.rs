//! Granite: Llama with four multipliers. Its hybrids have Mamba-2 layers, and experts beside a shared MLP.

use millstream_graph::{Builder, Model, ValueId};

use super::common::{Decoder, Description, RECURRENT};
use super::{Architecture, Inputs};
use crate::blocks::{ExpertLayout, Mamba, Mlp, MlpLayout, Moe, RoutedExperts, Router, Scoring};
use crate::error::Result;
use crate::limits;

pub(super) const DENSE: Architecture = Architecture::new("granite", dense);
pub(super) const HYBRID: Architecture = Architecture::new("granitemoehybrid", hybrid);

fn dense(source: &Inputs) -> Result<Model> {
    let mut decoder = read(source, true)?;
    decoder.feed_forward.mlp.biased = source.config.flag("mlp_bias", false)?;
    Ok(decoder.build())
}

fn read<'a>(source: &'a Inputs, is_rotated: bool) -> Result<Decoder<'a>> {
    let config = &source.config;
    let read = if is_rotated { Decoder::read } else { Decoder::unrotated };
    let mut decoder = read(source, &Description::LLAMA)?;
    decoder.read_attention_bias(false)?;
    decoder.attention.scale = config.factor("attention_multiplier")?;
    decoder.stack.embedding_scale = config.factor("embedding_multiplier")?;
    decoder.stack.residual_scale = config.factor("residual_multiplier")?;
    decoder.stack.logit_scale = 1.0 / config.factor("logits_scaling")?;
    Ok(decoder)
}

fn hybrid(source: &Inputs) -> Result<Model> {
    let config = &source.config;
    let is_rotated = config.choice("position_embedding_type", &[("rope", true), ("nope", false)])?;
    let decoder = read(source, is_rotated.unwrap_or(false))?;
    let stack = decoder.stack;
    let key = config.either("layers_block_type", "layer_types");
    let is_recurrent = config.layer_list(key, stack.layers..=stack.layers, RECURRENT)?;
    let is_recurrent = is_recurrent.unwrap_or_else(|| vec![true; stack.layers]);
    let inner = config.size("mamba_expand", 2, limits::HEADS)? * stack.hidden;
    let mamba = Mamba::read_hybrid(config, ("mamba_expand × hidden_size", inner), stack.norm.epsilon)?;
    let shared = Mlp {
        width: config.size("shared_intermediate_size", 1024, limits::WIDTH)?,
        layout: MlpLayout::Fused { gate_up: "input_linear", down: "output_linear" },
        ..decoder.feed_forward.mlp
    };
    let moe = read_experts(source, &decoder)?;

    Ok(stack.build(source, |b, x, index, layer| {
        let mixer = |b: &mut Builder, x| match is_recurrent[index] {
            true => mamba.build(b, x, &format!("{layer}.mamba")),
            false => decoder.attend(b, x, index, layer),
        };
        stack.transformer_layer(b, x, layer, mixer, |b, x| feed_forward(source, b, x, layer, shared, moe))
    }))
}

fn read_experts(source: &Inputs, decoder: &Decoder) -> Result<Option<Moe>> {
    const KEY: &str = "num_local_experts";
    let config = &source.config;
    if config.integer(KEY, 0..=limits::EXPERTS)? == Some(0) {
        return Ok(None);
    }
    let router =
        Router::read(config, decoder.stack.layers, (KEY, 8), ("num_experts_per_tok", 2), Scoring::Softmax)?;
    // The first is the name that transformers holds it under, and the second the published one.
    let is_renamed = source.holds("model.layers.0.block_sparse_moe.router.weight", false);
    let leaf = if is_renamed { "router" } else { "router.layer" };
    let layout = ExpertLayout::Fused { gate_up: "input_linear.weight", down: "output_linear.weight" };
    Ok(Some(Moe::new(Router { leaf, ..router }, RoutedExperts::like(decoder.feed_forward.mlp, layout))))
}

fn feed_forward(
    source: &Inputs,
    b: &mut Builder,
    x: ValueId,
    layer: &str,
    shared: Mlp,
    moe: Option<Moe>,
) -> ValueId {
    let shared_name = format!("{layer}.shared_mlp");
    let Some(moe) = moe else { return shared.build(b, x, &shared_name) };
    let common = shared.build_shared(b, x, &shared_name);
    let routed = moe.build(source, b, x, &format!("{layer}.block_sparse_moe"));
    b.add(routed, common)
}
