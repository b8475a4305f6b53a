//! GPT-2: learned positions, layer norms, biases throughout, and weights that are stored transposed.

use millstream_graph::{AddPositions, Builder, Model, Norm, Param, Unary};

use super::common::{Description, Keys, Names, Norms, Stack};
use super::{Architecture, Inputs};
use crate::blocks::{AttentionLayout, Biases, HeadLayout, Mlp, MlpLayout, Positioning, SelfAttention};
use crate::config::Fields;
use crate::error::Result;
use crate::limits;

pub(super) const ARCHITECTURE: Architecture = Architecture {
    unsupported: &["add_cross_attention"],
    // The causal mask, which older versions of transformers saved.
    spare: &["attn.bias", "attn.masked_bias"],
    ..Architecture::new("gpt2", build)
};

const NAMES: Names = Names {
    root: "transformer",
    embedding: "wte",
    layers: "h",
    final_norm: "ln_f",
    mixer_norms: Norms::before("ln_1"),
    feed_forward_norms: Norms::before("ln_2"),
    ..Names::LLAMA
};

fn build(source: &Inputs) -> Result<Model> {
    let config = &source.config;
    // Its own names for the sizes yield to the usual ones.
    let description = Description {
        names: NAMES,
        keys: Keys { epsilon: "layer_norm_epsilon", ..Keys::LLAMA },
        norm: Norm::centred,
        epsilon: 1e-5,
        vocabulary: 50_257,
        hidden: config.size("n_embd", 768, limits::WIDTH)?,
        layers: config.size("n_layer", 12, limits::LAYERS)?,
        context: Some(config.size("n_positions", 1024, limits::CONTEXT)?),
        tied: true,
        ..Description::LLAMA
    };
    let stack = Stack::read(source, &description)?;
    let attention = read_attention(config, stack.hidden)?;
    let scales_by_layer = config.flag("scale_attn_by_inverse_layer_idx", false)?;
    let mlp = Mlp {
        width: config.size("n_inner", 4 * stack.hidden, limits::WIDTH)?,
        activation: config.activation("activation_function", Unary::GeluTanh)?.into(),
        layout: MlpLayout::Transposed { up: "c_fc", down: "c_proj" },
        biased: true,
    };

    let (mut b, x) = stack.start();
    let table = Param::matrix(stack.name("wpe.weight"), stack.positions(), stack.hidden);
    let x = b.push_like(AddPositions { x, table }, x);
    let x = stack.pass_layers(&mut b, x, |b, x, index, layer| {
        let divisor = if scales_by_layer { index + 1 } else { 1 };
        let attention = SelfAttention { scale: attention.scale / divisor as f32, ..attention };
        let mixer =
            |b: &mut Builder, x| attention.build(b, x, &format!("{layer}.attn"), &Positioning::default());
        stack.transformer_layer(b, x, layer, mixer, |b, x| mlp.build(b, x, &format!("{layer}.mlp")))
    });
    Ok(stack.conclude(source, b, x))
}

fn read_attention(config: &Fields, hidden: usize) -> Result<SelfAttention> {
    let key = config.either("num_attention_heads", "n_head");
    let heads = config.size(key, 12, limits::HEADS)?;
    config.require_multiple((config.either("hidden_size", "n_embd"), hidden), (key, heads))?;
    let usual = SelfAttention::new(HeadLayout { queries: heads, keys: heads, width: hidden / heads });
    Ok(SelfAttention {
        layout: AttentionLayout {
            fused: Some("c_attn"),
            output: "c_proj",
            is_transposed: true,
            ..usual.layout
        },
        biases: Biases::all(true),
        scale: if config.flag("scale_attn_weights", true)? { usual.scale } else { 1.0 },
        ..usual
    })
}
