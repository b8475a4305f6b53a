//! Mamba-2: nothing but state-space layers, so no limit on the context.

use millstream_graph::{Model, Norm, Unary};

use super::stack::{Defaults, Names, Stack};
use super::{Architecture, Inputs};
use crate::blocks::{Mamba, MambaSizes};
use crate::error::Result;
use crate::limits;

pub(super) const ARCHITECTURE: Architecture =
    Architecture { name: "mamba2", wrapper: None, unsupported: &[], build };

const DEFAULTS: Defaults =
    Defaults { vocabulary: 32_768, hidden: 4096, layers: 64, context: None, tied: false };

fn build(source: &Inputs) -> Result<Model> {
    let config = &source.config;
    // `norm_before_gate` is not read: published configs set it, yet their models gate first.
    config.only("rms_norm", true)?;
    let norm = Norm::plain(config.epsilon("layer_norm_epsilon", 1e-5)?);
    let stack = Stack::read(source, Names::MAMBA, norm, DEFAULTS)?;

    let sizes = MambaSizes::read(config, ["num_heads", "head_dim", "n_groups", "state_size"])?;
    let inner = sizes.heads * sizes.head_width;
    if (config.positive("expand")?.unwrap_or(2.0) * stack.hidden as f64) as usize != inner {
        let expected =
            format!("`num_heads` × `head_dim` ÷ `hidden_size`, which is {inner} ÷ {}", stack.hidden);
        return Err(config.must_be("expand", expected));
    }

    let mamba = Mamba {
        sizes,
        taps: config.size("conv_kernel", 4, limits::TAPS)?,
        biased: config.flag("use_bias", false)?,
        conv_biased: config.flag("use_conv_bias", true)?,
        activation: config.activation("hidden_act", Unary::Silu)?,
        step_limit: config.interval("time_step_limit")?,
        epsilon: norm.epsilon,
    };
    Ok(stack.build(source, |b, x, _, name| {
        b.residual(x, &format!("{name}.norm"), norm, |b, x| mamba.build(b, x, &format!("{name}.mixer")))
    }))
}
