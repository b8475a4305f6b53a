//! Nemotron-H and Nemotron-3: each layer is one norm and one mixer, which is Mamba-2, attention, experts or an MLP.

use millstream_graph::{Builder, Model, Unary};

use super::common::{Description, DraftNames, Stack};
use super::mamba2::MAMBA2;
use super::{Architecture, Inputs};
use crate::blocks::{
    ExpertLayout, HeadLayout, Latent, Mamba, MambaSizes, Mlp, MlpLayout, Moe, Positioning, RoutedExperts,
    Router, Scoring, SelfAttention, SharedExpert,
};
use crate::config::Fields;
use crate::error::Result;
use crate::limits;

pub(super) const ARCHITECTURE: Architecture = Architecture {
    unsupported: &["attention_bias", "sliding_window"],
    ..Architecture::new("nemotron_h", build)
};

const NEMOTRON_H: Description = Description { vocabulary: 131_072, layers: 4, context: Some(4096), ..MAMBA2 };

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

const DRAFT_PATTERN: &str = "mtp_hybrid_override_pattern";
const DRAFT_LIST: &str = "mtp_layers_block_type";

fn build(source: &Inputs) -> Result<Model> {
    let config = &source.config;
    let mixers = mixers(
        config,
        config.either("layer_types", "layers_block_type"),
        ("hybrid_override_pattern", "ME*-"),
    )?;
    // The list of mixers overrides `num_hidden_layers`, as it does in transformers.
    let stack = Stack { layers: mixers.len(), ..Stack::read(source, &NEMOTRON_H)? };
    let mamba = read_mamba(config, stack.norm.epsilon)?;
    // The first releases name the head width `attention_head_dim`.
    let width = config.size("attention_head_dim", 128, limits::HEAD_WIDTH)?;
    let attention = SelfAttention::new(HeadLayout { queries: 32, keys: 8, width }.read(config)?);
    let mlp = Mlp {
        width: config.size("intermediate_size", 21_504, limits::WIDTH)?,
        activation: config.activation("mlp_hidden_act", Unary::ReluSquared)?.into(),
        layout: MlpLayout::UNGATED,
        biased: config.flag("mlp_bias", false)?,
    };
    let moe = read_experts(config, stack.layers, mlp)?;

    let layer = |b: &mut Builder, x, mixer: Mixer, layer: &str| {
        let name = format!("{layer}.mixer");
        stack.residual(b, x, layer, stack.names.mixer_norms, |b, x| match mixer {
            Mixer::Mamba => mamba.build(b, x, &name),
            Mixer::Attention => attention.build(b, x, &name, &Positioning::default()),
            Mixer::Moe => moe.build(source, b, x, &name),
            Mixer::Mlp => mlp.build(b, x, &name),
        })
    };
    let mut model = stack.build(source, |b, x, index, name| layer(b, x, mixers[index], name));
    if let Some(mixers) = draft_mixers(source)? {
        let names = DraftNames {
            token_norm: "mtp.layers.0.enorm",
            state_norm: "mtp.layers.0.hnorm",
            projection: "mtp.layers.0.eh_proj",
            final_norm: &format!("mtp.layers.{}.final_layernorm", mixers.len() - 1),
        };
        stack.add_draft(source, &mut model, names, |b, x| {
            mixers
                .iter()
                .enumerate()
                .fold(x, |x, (index, &mixer)| layer(b, x, mixer, &format!("mtp.layers.{index}")))
        });
    }
    Ok(model)
}

/// The mixers that the field `list` names, or else those that a pattern of letters does, from its field or its default.
fn mixers(config: &Fields, list: &str, (pattern, default): (&str, &str)) -> Result<Vec<Mixer>> {
    if let Some(listed) = config.layer_list(list, 1..=limits::LAYERS, MIXERS)? {
        return Ok(listed);
    }
    let mixer = |letter: char| match letter.to_ascii_uppercase() {
        'M' => Some(Mixer::Mamba),
        '*' => Some(Mixer::Attention),
        'E' => Some(Mixer::Moe),
        '-' => Some(Mixer::Mlp),
        _ => None,
    };
    Some(config.text(pattern)?.unwrap_or(default))
        .filter(|letters| (1..=limits::LAYERS).contains(&letters.len()))
        .and_then(|letters| letters.chars().map(mixer).collect())
        .ok_or_else(|| {
            config.must_be(pattern, format!("1 to {} of the letters M, *, E and -", limits::LAYERS))
        })
}

/// The mixers of the first multi-token prediction layer. transformers keeps its fields but drops its tensors.
fn draft_mixers(source: &Inputs) -> Result<Option<Vec<Mixer>>> {
    let config = &source.config;
    let drafts = config.integer("num_nextn_predict_layers", 0..=limits::LAYERS)?.unwrap_or(0);
    if drafts == 0 || !source.holds("mtp.layers.0.eh_proj.weight", true) {
        return Ok(None);
    }
    let mixers = mixers(config, DRAFT_LIST, (DRAFT_PATTERN, "*E"))?;
    if mixers.contains(&Mixer::Mamba) {
        let problem =
            "gives the draft a Mamba-2 layer, which is not implemented; set `num_nextn_predict_layers` to 0";
        return Err(config.error(config.either(DRAFT_LIST, DRAFT_PATTERN), problem));
    }
    Ok(Some(mixers))
}

fn read_mamba(config: &Fields, epsilon: f32) -> Result<Mamba> {
    let groups = config.either("mamba_n_groups", "n_groups");
    let sizes =
        MambaSizes::USUAL.read(config, ["mamba_num_heads", "mamba_head_dim", groups, "ssm_state_size"])?;
    // `use_bias` is the field that takes effect, so this one must not ask for more.
    let biased = config.flag("use_bias", false)?;
    if !biased {
        config.only("mamba_proj_bias", false)?;
    }
    Ok(Mamba {
        taps: config.size(config.either("mamba_d_conv", "conv_kernel"), 4, limits::TAPS)?,
        input_biased: biased,
        output_biased: biased,
        conv_biased: config.flag(config.either("mamba_conv_bias", "use_conv_bias"), true)?,
        activation: config.activation("mamba_hidden_act", Unary::Silu)?,
        step_limit: config.interval(config.either("mamba_dt_limit", "time_step_limit"))?,
        ..Mamba::new(sizes, epsilon)
    })
}

fn read_experts(config: &Fields, layers: usize, mlp: Mlp) -> Result<Moe> {
    config.only("n_shared_experts", 1)?;
    let experts = (config.either("num_local_experts", "n_routed_experts"), 8);
    let router = Router {
        normalise: config.flag("norm_topk_prob", true)?,
        scale: config.factor("routed_scaling_factor")?,
        ..Router::read(config, layers, experts, ("num_experts_per_tok", 2), Scoring::BiasedSigmoid)?
    };
    let of_width = |key| config.size(key, 7688, limits::WIDTH).map(|width| Mlp { width, ..mlp });
    let latent = |width| Latent {
        width,
        into: "fc1_latent_proj",
        back: "fc2_latent_proj",
        biased: mlp.biased,
        norm: None,
    };
    Ok(Moe {
        router: router.grouped(config, "n_group", Router::ONE_GROUP)?,
        experts: RoutedExperts::like(of_width("moe_intermediate_size")?, ExpertLayout::UNGATED),
        shared: Some(SharedExpert::ungated(of_width("moe_shared_expert_intermediate_size")?)),
        latent: config.integer("moe_latent_size", 1..=limits::WIDTH)?.map(latent),
    })
}
