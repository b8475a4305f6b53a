//! Falcon-H1: Mamba-2 and attention side by side in every layer, with a multiplier on nearly everything.

use millstream_graph::{Builder, Model, Unary};

use super::common::{Decoder, Description, Names, Norms, Stack};
use super::{Architecture, Inputs};
use crate::blocks::{Activation, Mamba, MambaNorm};
use crate::config::Fields;
use crate::error::{Error, Result};
use crate::limits;

pub(super) const ARCHITECTURE: Architecture = Architecture::new("falcon_h1", build);

const FALCON_H1: Description = Description {
    names: Names {
        final_norm: "final_layernorm",
        feed_forward_norms: Norms::before("pre_ff_layernorm"),
        dense: "feed_forward",
        ..Names::LLAMA
    },
    epsilon: 1e-5,
    vocabulary: 128_000,
    context: Some(8192),
    key_heads: Some(8),
    intermediate: 14_336,
    ..Description::LLAMA
};

fn build(source: &Inputs) -> Result<Model> {
    if let Some(checkpoint) = source.checkpoint.filter(|checkpoint| checkpoint.is_mlx()) {
        let evidence = "MLX wrote these weights, and may have folded the multipliers into them".to_owned();
        return Err(Error::Mlx { path: checkpoint.folder().to_owned(), evidence });
    }
    let config = &source.config;
    let mut decoder = Decoder::read(source, &FALCON_H1)?;
    decoder.read_attention_bias(false)?;
    // A factor of the keys is one of the scores.
    decoder.attention.scale *= config.factor("key_multiplier")?;
    decoder.stack.embedding_scale = config.factor("embedding_multiplier")?;
    decoder.stack.logit_scale = config.factor("lm_head_multiplier")?;
    let [gate_scale, mlp_out] = multipliers(config, "mlp_multipliers")?;
    let function = config.activation("hidden_act", Unary::Silu)?;
    decoder.feed_forward.mlp.activation = Activation::Plain { function, scale: gate_scale };
    decoder.feed_forward.mlp.biased = config.flag("mlp_bias", false)?;
    let mamba = read_mamba(config, &decoder.stack)?;
    let (mamba_in, mamba_out) = (config.factor("ssm_in_multiplier")?, config.factor("ssm_out_multiplier")?);
    let attention_in = config.factor("attention_in_multiplier")?;
    let attention_out = config.factor("attention_out_multiplier")?;

    Ok(decoder.stack.build(source, |b, x, index, layer| {
        let mixer = |b: &mut Builder, x| {
            let input = b.label("mamba.in").scale(x, mamba_in);
            let recurred = mamba.build(b, input, &format!("{layer}.mamba"));
            let recurred = b.scale(recurred, mamba_out);
            let input = b.label("attention.qkv").scale(x, attention_in);
            let attended = decoder.attend(b, input, index, layer);
            let attended = b.scale(attended, attention_out);
            b.label("residual").add(recurred, attended)
        };
        decoder.stack.transformer_layer(b, x, layer, mixer, |b, x| {
            let output = decoder.feed_forward.build(source, b, x, index, layer);
            b.scale(output, mlp_out)
        })
    }))
}

fn multipliers<const COUNT: usize>(config: &Fields, key: &str) -> Result<[f32; COUNT]> {
    let listed = config.factors(key, COUNT)?;
    Ok(std::array::from_fn(|place| listed.as_ref().map_or(1.0, |listed| listed[place])))
}

fn read_mamba(config: &Fields, stack: &Stack) -> Result<Mamba> {
    let inner = match config.nullable_size("mamba_d_ssm", Some(1024), limits::WIDTH)? {
        Some(stated) => ("mamba_d_ssm", stated),
        None => ("mamba_expand × hidden_size", config.size("mamba_expand", 2, limits::HEADS)? * stack.hidden),
    };
    let epsilon = stack.norm.epsilon;
    let norm = match (config.flag("mamba_rms_norm", false)?, config.switch("mamba_norm_before_gate", true)?) {
        (false, _) => MambaNorm::Nowhere,
        (true, true) => MambaNorm::BeforeGate(epsilon),
        (true, false) => MambaNorm::AfterGate(epsilon),
    };
    Ok(Mamba {
        output_biased: config.flag("projectors_bias", false)?,
        norm,
        multipliers: multipliers(config, "ssm_multipliers")?,
        ..Mamba::read_hybrid(config, inner, epsilon)?
    })
}
