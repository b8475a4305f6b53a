//! Mamba-2: nothing but state-space layers, so no limit on the context.

use super::stack::{Defaults, Names, Stack};
use super::{Family, Source};
use crate::blocks::Mamba;
use crate::builder::Norm;
use crate::error::Result;
use crate::graph::{Model, Unary};
use crate::limits;

pub(super) const FAMILY: Family = Family { name: "mamba2", wrapper: None, unsupported: &[], build };

const DEFAULTS: Defaults =
    Defaults { vocabulary: 32_768, hidden: 4096, layers: 64, context: None, tied: false };

fn build(source: &Source) -> Result<Model> {
    let config = &source.config;
    // `norm_before_gate` is not read: published configs set it, yet their models gate first.
    config.only("rms_norm", true)?;
    let norm = Norm::plain(config.epsilon("layer_norm_epsilon", 1e-5)?);
    let stack = Stack::read(source, Names::MAMBA, norm, DEFAULTS)?;

    let size = |key, default, limit| config.size(key, default, limit).map(|size| (key, size));
    let heads = size("num_heads", 128, limits::HEADS)?;
    let head_width = size("head_dim", 64, limits::HEAD_WIDTH)?;
    let groups = size("n_groups", 8, limits::HEADS)?;
    let state = size("state_size", 128, limits::HEAD_WIDTH)?;
    config.require_multiple(heads, groups)?;
    config.limit_product(&[heads, head_width], limits::WIDTH)?;
    config.limit_product(&[groups, state], limits::WIDTH)?;
    let inner = heads.1 * head_width.1;
    if (config.positive("expand")?.unwrap_or(2.0) * stack.hidden as f64) as usize != inner {
        let expected =
            format!("`num_heads` × `head_dim` ÷ `hidden_size`, which is {inner} ÷ {}", stack.hidden);
        return Err(config.must_be("expand", expected));
    }

    let mamba = Mamba {
        heads: heads.1,
        head_width: head_width.1,
        groups: groups.1,
        state: state.1,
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
