//! Qwen3-Next and Qwen3.5, dense or with experts: Gated DeltaNet, gated attention, and a draft network.

use millstream_graph::{Builder, Model, Norm, Unary};

use super::common::{Decoder, Description, DraftNames, Names, RECURRENT, all_but_every};
use super::qwen2::QWEN2;
use super::qwen3::{self, MoeDefaults, sparse_layers};
use super::{Architecture, Inputs};
use crate::blocks::{ExpertLayout, GatedDeltaNet, Mlp, Moe, QkNorm, SharedExpert};
use crate::config::Fields;
use crate::error::{Error, Result};
use crate::limits;

const UNSUPPORTED: &[&str] = &["mlp_only_layers", "mtp_use_dedicated_embeddings", "use_sliding_window"];

pub(super) const DENSE: Architecture = Architecture {
    wrapper: Some("qwen3_5"),
    unsupported: UNSUPPORTED,
    ..Architecture::new("qwen3_5_text", dense)
};

pub(super) const MOE: Architecture = Architecture {
    wrapper: Some("qwen3_5_moe"),
    unsupported: UNSUPPORTED,
    ..Architecture::new("qwen3_5_moe_text", moe)
};

pub(super) const NEXT: Architecture =
    Architecture { unsupported: &["mtp_use_dedicated_embeddings"], ..Architecture::new("qwen3_next", next) };

const QWEN3_5: Description = Description {
    norm: Norm::one_plus,
    vocabulary: 248_320,
    heads: 16,
    key_heads: Some(4),
    head_width: Some(256),
    rotated: Some(0.25),
    intermediate: 12_288,
    ..QWEN2
};
const QWEN3_5_MOE: Description = Description { hidden: 2048, layers: 40, key_heads: Some(2), ..QWEN3_5 };
const QWEN3_NEXT: Description =
    Description { vocabulary: 151_936, layers: 48, intermediate: 5632, ..QWEN3_5_MOE };

const DRAFT: DraftNames = DraftNames {
    token_norm: "mtp.pre_fc_norm_embedding",
    state_norm: "mtp.pre_fc_norm_hidden",
    projection: "mtp.fc",
    final_norm: "mtp.norm",
};

fn dense(source: &Inputs) -> Result<Model> {
    build(source, read(source, QWEN3_5)?, false)
}

fn moe(source: &Inputs) -> Result<Model> {
    let config = &source.config;
    config.only("norm_topk_prob", true)?;
    config.only("decoder_sparse_step", 1)?;
    let mut decoder = read(source, QWEN3_5_MOE)?;
    let mut moe =
        read_experts(config, &decoder, 256, 8)?.ok_or_else(|| config.must_be("num_experts", "at least 1"))?;
    moe.experts.layout = ExpertLayout::FUSED;
    decoder.route(moe, |_| true);
    build(source, decoder, false)
}

fn next(source: &Inputs) -> Result<Model> {
    let mut decoder = read(source, QWEN3_NEXT)?;
    if let Some(moe) = read_experts(&source.config, &decoder, 512, 10)? {
        decoder.route(moe, sparse_layers(&source.config)?);
    }
    build(source, decoder, true)
}

fn read<'a>(source: &'a Inputs, mut description: Description) -> Result<Decoder<'a>> {
    source.config.only("attn_output_gate", true)?;
    source.config.choice("output_gate_type", &[("silu", ()), ("swish", ())])?;
    if source.wrapper.is_some() {
        description.names = Names { root: "model.language_model", ..Names::LLAMA };
    }
    let mut decoder = qwen3::read(source, &description)?;
    decoder.attention.gated = true;
    Ok(decoder)
}

fn read_experts(config: &Fields, decoder: &Decoder, experts: usize, count: usize) -> Result<Option<Moe>> {
    let width = config.size("shared_expert_intermediate_size", 512, limits::WIDTH)?;
    let mlp = Mlp { width, ..decoder.feed_forward.mlp };
    let shared = Some(SharedExpert { mlp, leaf: "shared_expert", gate: Some("shared_expert_gate") });
    let routed = MoeDefaults { experts, count, width: 512, normalise: true }.read(config, decoder)?;
    Ok(routed.map(|routed| Moe { shared, ..routed }))
}

/// `is_grouped` is that of [`GatedDeltaNet`].
fn build(source: &Inputs, mut decoder: Decoder, is_grouped: bool) -> Result<Model> {
    let config = &source.config;
    let plain = Norm::plain(decoder.stack.norm.epsilon);
    let is_recurrent = recurrent_layers(config, decoder.stack.layers)?;
    let is_mlx = has_mlx_norms(source, &is_recurrent)?;
    if is_mlx {
        (decoder.stack.norm, decoder.attention.qk_norm) = (plain, Some(QkNorm::EachHead(plain)));
    }
    let delta = read_delta(config, plain, is_grouped)?;
    let mut model = decoder.build_with(|b, x, index, layer| match is_recurrent[index] {
        true => delta.build(b, x, &format!("{layer}.linear_attn")),
        false => decoder.attend(b, x, index, layer),
    });

    let drafts = config.integer("mtp_num_hidden_layers", 0..=limits::LAYERS)?.unwrap_or(0);
    // Fine-tunes saved by transformers keep the field but lose the tensors. So does MLX, which gives them no meaning.
    if drafts > 0 && !is_mlx && source.holds("mtp.fc.weight", true) {
        add_draft(source, decoder, &mut model);
    }
    Ok(model)
}

/// The draft has one layer of attention, whose feed-forward block is like the last layer's.
fn add_draft(source: &Inputs, mut decoder: Decoder, model: &mut Model) {
    const LAYER: &str = "mtp.layers.0";
    // Published checkpoints fuse the main layers' experts but not the draft's.
    if let Some((moe, _)) = &mut decoder.feed_forward.moe {
        moe.experts.layout = ExpertLayout::SEPARATE;
    }
    let last = decoder.stack.layers - 1;
    decoder.stack.add_draft(source, model, DRAFT, |b, x| {
        let feed_forward = |b: &mut Builder, x| decoder.feed_forward.build(source, b, x, last, LAYER);
        decoder.stack.transformer_layer(b, x, LAYER, |b, x| decoder.attend(b, x, last, LAYER), feed_forward)
    });
}

/// Whether the norms' weights are stored with their 1 added. MLX adds it when it turns the convolutions' last two axes.
fn has_mlx_norms(source: &Inputs, is_recurrent: &[bool]) -> Result<bool> {
    let Some(checkpoint) = source.checkpoint.filter(|checkpoint| checkpoint.is_mlx()) else {
        return Ok(false);
    };
    let recurrent = (0..is_recurrent.len()).filter(|&layer| is_recurrent[layer]);
    let shapes =
        recurrent.filter_map(|layer| checkpoint.shape(&format!("layers.{layer}.linear_attn.conv1d.weight")));
    let turned = Vec::from_iter(shapes.map(|shape| match shape {
        [_, taps, 1] if *taps > 1 => Some(true),
        [_, 1, taps] if *taps > 1 => Some(false),
        _ => None,
    }));
    let agreed =
        turned.first().copied().flatten().filter(|&first| turned.iter().all(|&each| each == Some(first)));
    agreed.ok_or_else(|| Error::Mlx {
        path: checkpoint.folder().to_owned(),
        evidence:
            "MLX wrote these weights, and their convolutions do not show whether it added 1 to the norms"
                .to_owned(),
    })
}

fn recurrent_layers(config: &Fields, layers: usize) -> Result<Vec<bool>> {
    if let Some(listed) = config.layer_list("layer_types", layers..=layers, RECURRENT)? {
        return Ok(listed);
    }
    let period = config.size("full_attention_interval", 4, limits::LAYERS)?;
    Ok((0..layers).map(all_but_every(period)).collect())
}

fn read_delta(config: &Fields, norm: Norm, is_grouped: bool) -> Result<GatedDeltaNet> {
    let size = |key, default, limit| config.size(key, default, limit).map(|size| (key, size));
    let key_heads = size("linear_num_key_heads", 16, limits::HEADS)?;
    let value_heads = size("linear_num_value_heads", 32, limits::HEADS)?;
    let key_width = size("linear_key_head_dim", 128, limits::HEAD_WIDTH)?;
    let value_width = size("linear_value_head_dim", 128, limits::HEAD_WIDTH)?;
    config.require_multiple(value_heads, key_heads)?;
    config.limit_product(&[key_heads, key_width], limits::WIDTH)?;
    config.limit_product(&[value_heads, value_width], limits::WIDTH)?;
    Ok(GatedDeltaNet {
        key_heads: key_heads.1,
        key_width: key_width.1,
        value_heads: value_heads.1,
        value_width: value_width.1,
        taps: config.size("linear_conv_kernel_dim", 4, limits::TAPS)?,
        activation: config.activation("hidden_act", Unary::Silu)?,
        norm,
        is_grouped,
    })
}
