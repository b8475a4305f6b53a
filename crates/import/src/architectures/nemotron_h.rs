//! Nemotron-H: each layer is one norm and one mixer, which is Mamba-2, attention, experts or an MLP.

use millstream_graph::{Builder, Model, Norm, Role, Unary, ValueId};

use super::stack::{CONTEXT, Defaults, Names, Stack};
use super::{Architecture, Inputs};
use crate::blocks::{
    ExpertLayout, HeadLayout, Mamba, MambaSizes, Mlp, RoutedExperts, Router, Scoring, SelfAttention,
};
use crate::config::Fields;
use crate::error::Result;
use crate::limits;

pub(super) const ARCHITECTURE: Architecture = Architecture {
    name: "nemotron_h",
    wrapper: None,
    unsupported: &["attention_bias", "sliding_window"],
    build,
};

const DEFAULTS: Defaults =
    Defaults { vocabulary: 131_072, hidden: 4096, layers: 4, context: Some((CONTEXT, 4096)), tied: false };

/// As transformers holds the experts in memory, and as MLX stores them.
const STACKED: [ExpertLayout; 2] = [
    ExpertLayout::Stacked { gate: None, up: "experts.up_proj", down: "experts.down_proj" },
    ExpertLayout::Stacked { gate: None, up: "switch_mlp.fc1.weight", down: "switch_mlp.fc2.weight" },
];

#[derive(Clone, Copy, PartialEq)]
enum Mixer {
    Mamba,
    Attention,
    Moe,
    Mlp,
}

const MIXERS: &[(&str, Mixer)] = &[
    ("linear_attention", Mixer::Mamba),
    ("mamba", Mixer::Mamba),
    ("full_attention", Mixer::Attention),
    ("attention", Mixer::Attention),
    ("moe", Mixer::Moe),
    ("mlp", Mixer::Mlp),
];

fn build(source: &Inputs) -> Result<Model> {
    let config = &source.config;
    let norm = Norm::plain(config.epsilon("layer_norm_epsilon", 1e-5)?);
    let mixers = mixers(config)?;
    // The list of mixers overrides `num_hidden_layers`, as it does in transformers.
    let stack = Stack { layers: mixers.len(), ..Stack::read(source, Names::MAMBA, norm, DEFAULTS)? };
    let mamba = read_mamba(config, norm.epsilon)?;
    // The first releases name the head width `attention_head_dim`.
    let width = config.size("attention_head_dim", 128, limits::HEAD_WIDTH)?;
    let attention = SelfAttention::new(HeadLayout { queries: 32, keys: 8, width }.read(config)?);
    let mlp = Mlp {
        width: config.size("intermediate_size", 21_504, limits::WIDTH)?,
        activation: config.activation("mlp_hidden_act", Unary::ReluSquared)?,
        gated: false,
        biased: config.flag("mlp_bias", false)?,
    };
    let moe = Moe::read(config, stack.layers, mlp)?;

    Ok(stack.build(source, |b, x, index, name| {
        let mixer = format!("{name}.mixer");
        b.residual(x, &format!("{name}.norm"), norm, |b, x| match mixers[index] {
            Mixer::Mamba => mamba.build(b, x, &mixer),
            Mixer::Attention => attention.build(b, x, &mixer),
            Mixer::Moe => moe.build(source, b, x, &mixer),
            Mixer::Mlp => mlp.build(b, x, &mixer),
        })
    }))
}

fn mixers(config: &Fields) -> Result<Vec<Mixer>> {
    const PATTERN: &str = "hybrid_override_pattern";
    let key = config.either("layer_types", "layers_block_type");
    if let Some(listed) = config.layer_list(key, 1..=limits::LAYERS, MIXERS)? {
        return Ok(listed);
    }
    let mixer = |letter: char| match letter.to_ascii_uppercase() {
        'M' => Some(Mixer::Mamba),
        '*' => Some(Mixer::Attention),
        'E' => Some(Mixer::Moe),
        '-' => Some(Mixer::Mlp),
        _ => None,
    };
    Some(config.text(PATTERN)?.unwrap_or("ME*-"))
        .filter(|pattern| (1..=limits::LAYERS).contains(&pattern.len()))
        .and_then(|pattern| pattern.chars().map(mixer).collect())
        .ok_or_else(|| {
            config.must_be(PATTERN, format!("1 to {} of the letters M, *, E and -", limits::LAYERS))
        })
}

fn read_mamba(config: &Fields, epsilon: f32) -> Result<Mamba> {
    let groups = config.either("mamba_n_groups", "n_groups");
    let sizes = MambaSizes::read(config, ["mamba_num_heads", "mamba_head_dim", groups, "ssm_state_size"])?;
    // `use_bias` is the field that takes effect, so this one must not ask for more.
    let biased = config.flag("use_bias", false)?;
    if !biased {
        config.only("mamba_proj_bias", false)?;
    }
    Ok(Mamba {
        sizes,
        taps: config.size(config.either("mamba_d_conv", "conv_kernel"), 4, limits::TAPS)?,
        biased,
        conv_biased: config.flag(config.either("mamba_conv_bias", "use_conv_bias"), true)?,
        activation: config.activation("mamba_hidden_act", Unary::Silu)?,
        step_limit: config.interval(config.either("mamba_dt_limit", "time_step_limit"))?,
        epsilon,
    })
}

struct Moe {
    router: Router,
    shared: Mlp,
    /// The width that the routed experts work in, if it is not the hidden size.
    latent: Option<usize>,
    experts: RoutedExperts,
}

impl Moe {
    fn read(config: &Fields, layers: usize, mlp: Mlp) -> Result<Self> {
        config.only("n_shared_experts", 1)?;
        let experts = (config.either("num_local_experts", "n_routed_experts"), 8);
        let router = Router {
            normalise: config.flag("norm_topk_prob", true)?,
            scale: config.positive("routed_scaling_factor")?.unwrap_or(1.0) as f32,
            ..Router::read(config, layers, experts, ("num_experts_per_tok", 2), Scoring::BiasedSigmoid)?
        };
        Ok(Self {
            router: router.grouped(config, "n_group")?,
            shared: Mlp {
                width: config.size("moe_shared_expert_intermediate_size", 7688, limits::WIDTH)?,
                ..mlp
            },
            latent: config.integer("moe_latent_size", 1..=limits::WIDTH)?,
            experts: RoutedExperts {
                width: config.size("moe_intermediate_size", 7688, limits::WIDTH)?,
                activation: mlp.activation,
                layout: ExpertLayout::Separate { gate: None, up: "up_proj", down: "down_proj" },
            },
        })
    }

    fn build(&self, source: &Inputs, b: &mut Builder, x: ValueId, name: &str) -> ValueId {
        let hidden = b.shape(x).width;
        let resize = |b: &mut Builder, x, leaf: &str, width| {
            b.label("moe.latent").dense(
                x,
                &format!("{name}.{leaf}"),
                width,
                self.shared.biased,
                Role::SharedExpert,
            )
        };
        let route = self.router.build(b, x, &format!("{name}.gate"));
        let input = self.latent.map_or(x, |latent| resize(b, x, "fc1_latent_proj", latent));
        let common = self.shared.build_shared(b, x, &format!("{name}.shared_experts"));
        let layout = source.expert_layout(name, self.experts.layout, &STACKED);
        let routed = RoutedExperts { layout, ..self.experts }.build(b, input, route, name);
        let routed = self.latent.map_or(routed, |_| resize(b, routed, "fc2_latent_proj", hidden));
        b.label("moe.experts").add(routed, common)
    }
}
