//! Mamba-2: nothing but state-space layers, so no limit on the context.

use millstream_graph::{Model, Unary};

use super::common::{Description, Keys, Names, Stack};
use super::{Architecture, Inputs};
use crate::blocks::{Mamba, MambaSizes};
use crate::error::Result;
use crate::limits;

pub(super) const ARCHITECTURE: Architecture = Architecture::new("mamba2", build);

pub(super) const MAMBA2: Description = Description {
    names: Names::MAMBA,
    keys: Keys { epsilon: "layer_norm_epsilon", ..Keys::LLAMA },
    epsilon: 1e-5,
    vocabulary: 32_768,
    layers: 64,
    context: None,
    ..Description::LLAMA
};

fn build(source: &Inputs) -> Result<Model> {
    let config = &source.config;
    // `norm_before_gate` is not read: published configs set it, yet their models gate first.
    config.only("rms_norm", true)?;
    let stack = Stack::read(source, &MAMBA2)?;

    let sizes = MambaSizes::USUAL.read(config, ["num_heads", "head_dim", "n_groups", "state_size"])?;
    let inner = sizes.heads * sizes.head_width;
    if (config.positive("expand")?.unwrap_or(2.0) * stack.hidden as f64) as usize != inner {
        let expected =
            format!("`num_heads` × `head_dim` ÷ `hidden_size`, which is {inner} ÷ {}", stack.hidden);
        return Err(config.must_be("expand", expected));
    }

    let biased = config.flag("use_bias", false)?;
    let mamba = Mamba {
        taps: config.size("conv_kernel", 4, limits::TAPS)?,
        input_biased: biased,
        conv_biased: config.flag("use_conv_bias", true)?,
        output_biased: biased,
        activation: config.activation("hidden_act", Unary::Silu)?,
        step_limit: config.interval("time_step_limit")?,
        ..Mamba::new(sizes, stack.norm.epsilon)
    };
    Ok(stack.build(source, |b, x, _, layer| {
        stack.residual(b, x, layer, stack.names.mixer_norms, |b, x| {
            mamba.build(b, x, &format!("{layer}.mixer"))
        })
    }))
}
