//! Kimi Linear: delta attention, latent attention, and experts after the first dense layers.

use millstream_graph::{Builder, Model, Norm, Unary, ValueId};

use super::stack::{CONTEXT, Defaults, Names, RECURRENT, Stack};
use super::{Architecture, Inputs};
use crate::blocks::{
    ExpertLayout, KimiDelta, KimiDeltaLayout, LatentAttention, Mlp, RoutedExperts, Router, Scoring,
};
use crate::config::Fields;
use crate::error::Result;
use crate::limits;

pub(super) const ARCHITECTURE: Architecture = Architecture {
    name: "kimi_linear",
    wrapper: None,
    // Kimi K3 goes by this architecture's name, and these fields make it a different network.
    unsupported: &[
        "activation_situ_beta",
        "activation_situ_linear_beta",
        "attn_res_block_size",
        "latent_moe_use_norm",
        "linear_attn_config.gate_lower_bound",
        "linear_attn_config.use_full_rank_gate",
        "mla_use_output_gate",
        "routed_expert_hidden_size",
    ],
    build,
};

/// The norms inside latent attention do not follow `rms_norm_eps`.
const LATENT_EPSILON: f32 = 1e-6;

fn build(source: &Inputs) -> Result<Model> {
    let config = &source.config;
    let context = Some((config.either("model_max_length", CONTEXT), 1 << 20));
    let defaults = Defaults { vocabulary: 163_840, hidden: 2304, layers: 27, context, tied: false };
    let stack = Stack::read(
        source,
        Names::TRANSFORMER,
        Norm::plain(config.epsilon("rms_norm_eps", 1e-5)?),
        defaults,
    )?;
    let activation = config.activation("hidden_act", Unary::Silu)?;
    let delta = read_delta(config, activation, stack.norm)?;
    let attention = read_attention(config, stack.layers)?;
    let mlp = Mlp::gated(config.size("intermediate_size", 9216, limits::WIDTH)?, activation);
    let moe = Moe::read(config, stack.layers, activation)?;
    let is_recurrent = recurrent_layers(config, stack.layers)?;
    let is_sparse = sparse_layers(config, stack.layers)?;

    Ok(stack.build(source, |b, x, index, name| {
        let block = format!("{name}.self_attn");
        let mixer = |b: &mut Builder, x| match is_recurrent[index] {
            true => delta.build(b, x, &block, delta_layout(source, &block)),
            false => attention.build(b, x, &block),
        };
        let feed_forward = |b: &mut Builder, x| match is_sparse[index] {
            true => moe.build(source, b, x, &feed_forward_block(source, name, "gate.weight", true)),
            false => mlp.build(b, x, &feed_forward_block(source, name, "up_proj.weight", false)),
        };
        stack.transformer_layer(b, x, name, mixer, feed_forward)
    }))
}

/// The published checkpoint has dense blocks under one name and sparse ones under another. transformers saves both
/// kinds under either.
fn feed_forward_block(source: &Inputs, layer: &str, leaf: &str, is_sparse: bool) -> String {
    let [dense, sparse] = ["mlp", "block_sparse_moe"].map(|block| format!("{layer}.{block}"));
    let (usual, other) = if is_sparse { (sparse, dense) } else { (dense, sparse) };
    if source.holds(&format!("{other}.{leaf}"), false) { other } else { usual }
}

fn delta_layout(source: &Inputs, block: &str) -> KimiDeltaLayout {
    KimiDeltaLayout {
        nests_decay: source.holds(&format!("{block}.forget_gate.A_log"), false),
        joins_convolutions: source.holds(&format!("{block}.conv1d.weight"), false),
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

fn read_delta(config: &Fields, activation: Unary, norm: Norm) -> Result<KimiDelta> {
    // The published config nests these sizes; transformers also has flat names, which yield to them.
    let nested = config.section("linear_attn_config")?;
    let size =
        |key, flat_key, default, limit| nested.size(key, config.size(flat_key, default, limit)?, limit);
    let heads = size("num_heads", "linear_num_heads", 32, limits::HEADS)?;
    let width = size("head_dim", "linear_head_dim", 128, limits::HEAD_WIDTH)?;
    let taps = size("short_conv_kernel_size", "linear_conv_kernel_dim", 4, limits::TAPS)?;
    nested.limit_product(&[("num_heads", heads), ("head_dim", width)], limits::WIDTH)?;
    Ok(KimiDelta { heads, width, taps, activation, norm })
}

fn read_attention(config: &Fields, layers: usize) -> Result<LatentAttention> {
    config.only("mla_use_nope", true)?;
    config.only("rope_scaling", ())?;
    let heads = config.size("num_attention_heads", 32, limits::HEADS)?;
    config.only("num_key_value_heads", heads)?;
    let attention = LatentAttention {
        heads,
        query_rank: config.integer("q_lora_rank", 1..=limits::WIDTH)?,
        latent: config.size("kv_lora_rank", 512, limits::HEAD_WIDTH)?,
        own_key: config.size("qk_nope_head_dim", 128, limits::HEAD_WIDTH)?,
        shared_key: config.size("qk_rope_head_dim", 64, limits::HEAD_WIDTH)?,
        value: config.size("v_head_dim", 128, limits::HEAD_WIDTH)?,
        biased: config.flag("attention_bias", false)?,
        norm: Norm::plain(LATENT_EPSILON),
    };
    let heads = ("num_attention_heads", heads);
    config.limit_product(&[("num_hidden_layers", layers), heads], limits::MATRIX_SETS)?;
    for width in [
        ("(kv_lora_rank + qk_rope_head_dim)", attention.latent + attention.shared_key),
        ("qk_nope_head_dim", attention.own_key),
        ("v_head_dim", attention.value),
    ] {
        config.limit_product(&[heads, width], limits::WIDTH)?;
    }
    Ok(attention)
}

struct Moe {
    router: Router,
    shared: Option<Mlp>,
    experts: RoutedExperts,
}

impl Moe {
    /// Each field has the published config's name, and another in transformers that yields to it.
    fn read(config: &Fields, layers: usize, activation: Unary) -> Result<Self> {
        config.only("moe_router_activation_func", "sigmoid")?;
        let experts = (config.either("num_experts", "num_local_experts"), 256);
        let count = (config.either("num_experts_per_token", "num_experts_per_tok"), 8);
        let router = Router {
            normalise: config.switch("moe_renormalize", config.flag("norm_topk_prob", true)?)?,
            scale: config.positive("routed_scaling_factor")?.unwrap_or(2.446) as f32,
            ..Router::read(config, layers, experts, count, Scoring::BiasedSigmoid)?
        }
        .grouped(config, config.either("num_expert_group", "n_group"))?;
        if router.groups.is_some() {
            config.only("use_grouped_topk", true)?;
        }

        let width = config.size("moe_intermediate_size", 1024, limits::WIDTH)?;
        let shared_key = config.either("num_shared_experts", "n_shared_experts");
        let shared = config.integer(shared_key, 0..=limits::EXPERTS)?.unwrap_or(1);
        config.limit_product(&[(shared_key, shared), ("moe_intermediate_size", width)], limits::WIDTH)?;
        let layout = ExpertLayout::Separate { gate: Some("w1"), up: "w3", down: "w2" };
        Ok(Self {
            router,
            shared: (shared > 0).then(|| Mlp::gated(shared * width, activation)),
            experts: RoutedExperts { width, activation, layout },
        })
    }

    fn build(&self, source: &Inputs, b: &mut Builder, x: ValueId, name: &str) -> ValueId {
        let route = self.router.build(b, x, &format!("{name}.gate"));
        let common = self.shared.map(|shared| shared.build_shared(b, x, &format!("{name}.shared_experts")));
        let layout = source.expert_layout(name, self.experts.layout, &[ExpertLayout::Fused]);
        let routed = RoutedExperts { layout, ..self.experts }.build(b, x, route, name);
        common.map_or(routed, |common| b.add(routed, common))
    }
}
