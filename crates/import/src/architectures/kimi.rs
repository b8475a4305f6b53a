//! Kimi Linear: delta attention, latent attention, and experts after the first dense layers.
//!
//! Kimi K3 has the same name within its wrapper, and each thing that it adds has a field of its own.

use millstream_graph::{Builder, Mix, Model, Param, Unary, ValueId};
use millstream_io::same_word;

use super::common::{Description, FeedForward, Keys, Names, RECURRENT, Stack};
use super::deepseek_v3::shared_experts;
use super::{Architecture, Inputs};
use crate::blocks::{
    Activation, ExpertLayout, KimiDelta, KimiDeltaLayout, Latent, LatentAttention, Mlp, Moe, RoutedExperts,
    Router, Scoring,
};
use crate::config::Fields;
use crate::error::Result;
use crate::limits;

pub(super) const ARCHITECTURE: Architecture = Architecture {
    wrapper: Some("kimi_k3"),
    // The first layer has only the embedding to attend to.
    spare: &["layers.0.self_attention_res_norm.weight", "layers.0.self_attention_res_proj.weight"],
    ..Architecture::new("kimi_linear", build)
};

const NAMES: Names = Names { sparse: "block_sparse_moe", ..Names::LLAMA };
const WRAPPED: Names = Names { root: "language_model.model", head: "language_model.lm_head", ..NAMES };

const KIMI_LINEAR: Description = Description {
    epsilon: 1e-5,
    vocabulary: 163_840,
    hidden: 2304,
    layers: 27,
    context: Some(1 << 20),
    intermediate: 9216,
    ..Description::LLAMA
};

fn build(source: &Inputs) -> Result<Model> {
    let config = &source.config;
    let description = Description {
        names: if source.wrapper.is_some() { WRAPPED } else { NAMES },
        keys: Keys { context: config.either("model_max_length", Keys::LLAMA.context), ..Keys::LLAMA },
        ..KIMI_LINEAR
    };
    let stack = Stack::read(source, &description)?;
    let (activation, after_convolutions) = activations(config)?;
    let delta = read_delta(config, after_convolutions, &stack)?;
    config.only("mla_use_nope", true)?;
    config.only("rope_scaling", ())?;
    let attention = LatentAttention {
        gated: config.flag("mla_use_output_gate", false)?,
        ..LatentAttention::read(config, stack.layers, description.heads, None)?
    };
    let mlp = Mlp::gated(FeedForward::width(config, &description)?, activation);
    let mut feed_forward = FeedForward::dense(stack.names, mlp);
    feed_forward.moe = Some((read_experts(config, &stack, mlp)?, sparse_layers(config, stack.layers)?));
    let is_recurrent = recurrent_layers(config, stack.layers)?;

    let mixer = |b: &mut Builder, x, index: usize, layer: &str| {
        let block = format!("{layer}.self_attn");
        match is_recurrent[index] {
            true => delta.build(b, x, &block, delta_layout(source, &block, &delta)),
            false => attention.build(b, x, &block),
        }
    };
    Ok(match config.integer("attn_res_block_size", 1..=limits::LAYERS)? {
        Some(period) => attend_to_residuals(source, &stack, period, &feed_forward, mixer),
        None => stack.build_transformer(source, &feed_forward, mixer),
    })
}

/// The layers are in runs of `period`, each of which sums its branches afresh. A block reads a mix of the embedding, the
/// sums of earlier runs, and the sum so far.
fn attend_to_residuals(
    source: &Inputs,
    stack: &Stack,
    period: usize,
    feed_forward: &FeedForward,
    mixer: impl Fn(&mut Builder, ValueId, usize, &str) -> ValueId,
) -> Model {
    let mix = |b: &mut Builder, earlier: &[ValueId], sum: ValueId, name: String| {
        let op = Mix {
            candidates: [earlier, &[sum]].concat(),
            gain: Param::vector(format!("{name}_res_norm.weight"), stack.hidden),
            query: Param::matrix(format!("{name}_res_proj.weight"), 1, stack.hidden),
            epsilon: stack.norm.epsilon,
        };
        if earlier.is_empty() { sum } else { b.label("residual.mix").push_like(op, sum) }
    };
    let mut earlier = Vec::new();
    let (mut b, x) = stack.start();
    let sum = stack.pass_layers(&mut b, x, |b, sum, index, layer| {
        let x = mix(b, &earlier, sum, format!("{layer}.self_attention"));
        let branch = stack.branch(b, x, layer, stack.names.mixer_norms, |b, x| mixer(b, x, index, layer));
        let starts_a_run = index.is_multiple_of(period);
        earlier.extend(starts_a_run.then_some(sum));
        let sum = if starts_a_run { branch } else { b.add(sum, branch) };

        let x = mix(b, &earlier, sum, format!("{layer}.mlp"));
        let norms = stack.names.feed_forward_norms;
        let branch = stack.branch(b, x, layer, norms, |b, x| feed_forward.build(source, b, x, index, layer));
        b.add(sum, branch)
    });
    let x = mix(&mut b, &earlier, sum, stack.name("output_attn"));
    stack.conclude(source, b, x)
}

/// That of the feed-forward blocks, and that which follows the convolutions.
fn activations(config: &Fields) -> Result<(Activation, Unary)> {
    const KEY: &str = "hidden_act";
    if !config.text(KEY)?.is_some_and(|name| same_word(name, "situ")) {
        return config.activation(KEY, Unary::Silu).map(|function| (function.into(), function));
    }
    let gate_cap = config.factor("activation_situ_beta")?;
    Ok((Activation::Situ { gate_cap, up_cap: config.cap("activation_situ_linear_beta", None)? }, Unary::Silu))
}

fn delta_layout(source: &Inputs, block: &str, delta: &KimiDelta) -> KimiDeltaLayout {
    let rates = source.checkpoint.and_then(|checkpoint| checkpoint.shape(&format!("{block}.A_log")));
    KimiDeltaLayout {
        nests_decay: source.holds(&format!("{block}.forget_gate.A_log"), false),
        joins_convolutions: source.holds(&format!("{block}.conv1d.weight"), false),
        // Kimi K3 has 128 for its 96 heads.
        padded_rates: match rates {
            Some(&[stored]) if stored > delta.heads && delta.least_log_decay.is_some() => Some(stored),
            _ => None,
        },
    }
}

fn recurrent_layers(config: &Fields, layers: usize) -> Result<Vec<bool>> {
    if let Some(listed) = config.layer_list("layer_types", layers..=layers, RECURRENT)? {
        return Ok(listed);
    }
    let nested = config.section("linear_attn_config")?;
    // Both lists count from 1.
    let (recurrent, full) = match (
        nested.integers("kda_layers", 1..=layers)?,
        nested.integers("full_attn_layers", 1..=layers)?,
    ) {
        (None, None) => return Ok((0..layers).map(|index| index == 0 || index % 4 != 0).collect()),
        (recurrent, full) => (recurrent.unwrap_or_default(), full.unwrap_or_default()),
    };
    let kind = |number: usize| {
        let is_recurrent = recurrent.contains(&number);
        if is_recurrent == full.contains(&number) {
            return Err(nested.error(
                "kda_layers",
                format!("or `full_attn_layers`, and not both, must list layer {number}"),
            ));
        }
        Ok(is_recurrent)
    };
    (1..=layers).map(kind).collect()
}

fn sparse_layers(config: &Fields, layers: usize) -> Result<Vec<bool>> {
    config.only("moe_layer_freq", 1)?;
    if let Some(listed) =
        config.layer_list("mlp_layer_types", layers..=layers, &[("dense", false), ("sparse", true)])?
    {
        return Ok(listed);
    }
    let dense = config.integer("first_k_dense_replace", 0..=limits::LAYERS)?.unwrap_or(1);
    Ok((0..layers).map(|index| index >= dense).collect())
}

fn read_delta(config: &Fields, activation: Unary, stack: &Stack) -> Result<KimiDelta> {
    // The published config nests these sizes; transformers also has flat names, which yield to them.
    let nested = config.section("linear_attn_config")?;
    let size =
        |key, flat_key, default, limit| nested.size(key, config.size(flat_key, default, limit)?, limit);
    let heads = size("num_heads", "linear_num_heads", 32, limits::HEADS)?;
    let width = size("head_dim", "linear_head_dim", 128, limits::HEAD_WIDTH)?;
    nested.limit_product(&[("num_heads", heads), ("head_dim", width)], limits::WIDTH)?;
    Ok(KimiDelta {
        heads,
        width,
        taps: size("short_conv_kernel_size", "linear_conv_kernel_dim", 4, limits::TAPS)?,
        activation,
        norm: stack.norm,
        least_log_decay: nested.number("gate_lower_bound", -1e4..=0.0)?.map(|least| least as f32),
        has_full_gate: nested.flag("use_full_rank_gate", false)?,
    })
}

/// Each field has the published config's name, and another in transformers that yields to it.
fn read_experts(config: &Fields, stack: &Stack, mlp: Mlp) -> Result<Moe> {
    config.only("moe_router_activation_func", "sigmoid")?;
    let experts = (config.either("num_experts", "num_local_experts"), 256);
    let count = (config.either("num_experts_per_token", "num_experts_per_tok"), 8);
    let router = Router {
        normalise: config.switch("moe_renormalize", config.flag("norm_topk_prob", true)?)?,
        scale: config.positive("routed_scaling_factor")?.unwrap_or(2.446) as f32,
        ..Router::read(config, stack.layers, experts, count, Scoring::BiasedSigmoid)?
    }
    .grouped(config, config.either("num_expert_group", "n_group"), Router::ONE_GROUP)?;
    if router.groups.is_some() {
        config.only("use_grouped_topk", true)?;
    }

    let expert = Mlp { width: config.size("moe_intermediate_size", 1024, limits::WIDTH)?, ..mlp };
    let norm = config.flag("latent_moe_use_norm", false)?.then_some(("routed_expert_norm", stack.norm));
    let latent = |width| Latent {
        width,
        into: "routed_expert_down_proj",
        back: "routed_expert_up_proj",
        biased: false,
        norm,
    };
    Ok(Moe {
        router,
        experts: RoutedExperts::like(expert, ExpertLayout::NUMBERED),
        shared: shared_experts(config, config.either("num_shared_experts", "n_shared_experts"), expert)?,
        latent: config.integer("routed_expert_hidden_size", 1..=limits::WIDTH)?.map(latent),
    })
}
