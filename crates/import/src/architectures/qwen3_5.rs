//! Qwen3.5, dense or with experts: Gated DeltaNet, gated attention, and a draft network.

use millstream_graph::{Builder, EMBEDDING, HIDDEN, Model, Norm, Output, Role, Shape, Unary, ValueId};

use super::stack::{CONTEXT, Defaults, Names, RECURRENT, Stack};
use super::{Architecture, Inputs};
use crate::blocks::{
    ExpertLayout, GatedDeltaNet, HeadLayout, Mlp, RoutedExperts, Router, Scoring, SelfAttention,
};
use crate::config::{Fields, RopeSpec};
use crate::error::{Error, Result};
use crate::limits;

const UNSUPPORTED: &[&str] = &["mlp_only_layers", "mtp_use_dedicated_embeddings", "use_sliding_window"];

pub(super) const DENSE: Architecture = Architecture {
    name: "qwen3_5_text",
    wrapper: Some("qwen3_5"),
    unsupported: UNSUPPORTED,
    build: |source| build(source, false),
};

pub(super) const MOE: Architecture = Architecture {
    name: "qwen3_5_moe_text",
    wrapper: Some("qwen3_5_moe"),
    unsupported: UNSUPPORTED,
    build: |source| build(source, true),
};

const DENSE_DEFAULTS: Defaults =
    Defaults { vocabulary: 248_320, hidden: 4096, layers: 32, context: Some((CONTEXT, 32_768)), tied: false };
const MOE_DEFAULTS: Defaults = Defaults { hidden: 2048, layers: 40, ..DENSE_DEFAULTS };

const WRAPPED: Names = Names { root: "model.language_model", ..Names::TRANSFORMER };
const SEPARATE: ExpertLayout =
    ExpertLayout::Separate { gate: Some("gate_proj"), up: "up_proj", down: "down_proj" };
const MLX_STACKED: ExpertLayout = ExpertLayout::Stacked {
    gate: Some("switch_mlp.gate_proj.weight"),
    up: "switch_mlp.up_proj.weight",
    down: "switch_mlp.down_proj.weight",
};

enum FeedForward {
    Dense(Mlp),
    Sparse { router: Router, shared: Mlp, width: usize },
}

struct Layers<'a> {
    source: &'a Inputs<'a>,
    stack: Stack,
    attention: SelfAttention,
    delta: GatedDeltaNet,
    feed_forward: FeedForward,
}

fn build(source: &Inputs, sparse: bool) -> Result<Model> {
    let config = &source.config;
    config.only("attn_output_gate", true)?;
    config.choice("output_gate_type", &[("silu", ()), ("swish", ())])?;
    let names = if source.wrapper.is_some() { WRAPPED } else { Names::TRANSFORMER };
    let norm = Norm::one_plus(config.epsilon("rms_norm_eps", 1e-6)?);
    let stack = Stack::read(source, names, norm, if sparse { MOE_DEFAULTS } else { DENSE_DEFAULTS })?;
    let is_recurrent = recurrent_layers(config, stack.layers)?;
    let is_mlx = has_mlx_norms(source, &is_recurrent)?;
    let norm = if is_mlx { Norm::plain(norm.epsilon) } else { norm };
    let stack = Stack { norm, ..stack };
    let activation = config.activation("hidden_act", Unary::Silu)?;
    let heads = HeadLayout { queries: 16, keys: if sparse { 2 } else { 4 }, width: 256 }.read(config)?;
    let rope =
        RopeSpec { partial: Some(0.25), ..RopeSpec::new(heads.width, stack.positions()) }.read(config)?;
    let attention = SelfAttention {
        biased: config.flag("attention_bias", false)?,
        qk_norm: Some(norm),
        rope: Some(rope),
        gated: true,
        ..SelfAttention::new(heads)
    };
    let feed_forward = if sparse {
        read_experts(config, stack.layers, activation)?
    } else {
        FeedForward::Dense(Mlp::gated(config.size("intermediate_size", 12_288, limits::WIDTH)?, activation))
    };
    let delta = read_delta(config, activation, Norm::plain(norm.epsilon))?;
    let has_draft =
        config.integer("mtp_num_hidden_layers", 0..=limits::LAYERS)?.is_some_and(|count| count > 0);

    let layers = Layers { source, stack, attention, delta, feed_forward };
    let mut model = stack.build(source, |b, x, index, name| layers.layer(b, x, name, is_recurrent[index]));
    // Fine-tunes saved by transformers keep the field but lose the tensors. So does MLX, which gives them no meaning.
    if has_draft && !is_mlx && source.holds("mtp.fc.weight", true) {
        layers.add_draft(&mut model);
    }
    Ok(model)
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
    Ok((1..=layers).map(|number| number % period != 0).collect())
}

fn read_delta(config: &Fields, activation: Unary, norm: Norm) -> Result<GatedDeltaNet> {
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
        activation,
        norm,
    })
}

fn read_experts(config: &Fields, layers: usize, activation: Unary) -> Result<FeedForward> {
    config.only("norm_topk_prob", true)?;
    config.only("decoder_sparse_step", 1)?;
    Ok(FeedForward::Sparse {
        router: Router::read(
            config,
            layers,
            ("num_experts", 256),
            ("num_experts_per_tok", 8),
            Scoring::Softmax,
        )?,
        shared: Mlp::gated(config.size("shared_expert_intermediate_size", 512, limits::WIDTH)?, activation),
        width: config.size("moe_intermediate_size", 512, limits::WIDTH)?,
    })
}

impl Layers<'_> {
    fn layer(&self, b: &mut Builder, x: ValueId, name: &str, recurrent: bool) -> ValueId {
        let mixer = |b: &mut Builder, x| match recurrent {
            true => self.delta.build(b, x, &format!("{name}.linear_attn")),
            false => self.attention.build(b, x, &format!("{name}.self_attn")),
        };
        self.stack
            .transformer_layer(b, x, name, mixer, |b, x| self.feed_forward(b, x, &format!("{name}.mlp")))
    }

    fn feed_forward(&self, b: &mut Builder, x: ValueId, name: &str) -> ValueId {
        let (router, shared, width) = match self.feed_forward {
            FeedForward::Dense(mlp) => return mlp.build(b, x, name),
            FeedForward::Sparse { router, shared, width } => (router, shared, width),
        };
        let route = router.build(b, x, &format!("{name}.gate"));
        let gate =
            b.label("moe.shared").dense(x, &format!("{name}.shared_expert_gate"), 1, false, Role::Gate);
        let gate = b.unary(Unary::Sigmoid, gate);
        let common = shared.build_shared(b, x, &format!("{name}.shared_expert"));
        let common = b.mul(common, gate);

        // Published checkpoints fuse the main layers' experts but not the draft's; others differ.
        let usual = if name.starts_with("mtp.") { SEPARATE } else { ExpertLayout::Fused };
        let layout = self.source.expert_layout(name, usual, &[ExpertLayout::Fused, SEPARATE, MLX_STACKED]);
        let experts = RoutedExperts { width, activation: shared.activation, layout };
        let routed = experts.build(b, x, route, name);
        b.add(routed, common)
    }

    /// The multi-token prediction head. It counts as one more layer, after the last.
    fn add_draft(&self, model: &mut Model) {
        let Stack { hidden, norm, .. } = self.stack;
        let state = model.main.head().map(|head| Output { name: HIDDEN.to_owned(), value: head.x });
        model.main.outputs.extend(state);
        let mut b = Builder::after(std::mem::take(&mut model.banks));
        let token = b.label("embedding").input(EMBEDDING, Shape::flat(hidden));
        let state = b.input(HIDDEN, Shape::flat(hidden));
        b.layer = Some(self.stack.layers);
        let token = b.label("norm").norm(token, "mtp.pre_fc_norm_embedding", norm);
        let state = b.norm(state, "mtp.pre_fc_norm_hidden", norm);
        let both = b.label("draft.in").concat(token, state);
        let x = b.dense(both, "mtp.fc", hidden, false, Role::Mlp);
        let x = self.layer(&mut b, x, "mtp.layers.0", false);
        model.draft = Some(self.stack.finish(self.source, &mut b, x, "mtp.norm", Role::DraftHead));
        model.banks = b.banks;
    }
}
