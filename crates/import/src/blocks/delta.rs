//! The two layers that are built on the gated delta rule.

use std::ops::Range;

use millstream_graph::{Builder, DeltaRule, Norm, Param, Projection, Role, Transform, Unary, ValueId};

use super::conv::Convolution;
use super::inverse_root;

/// Added to the sum of squares in the L2 norm of queries and keys.
const L2_EPSILON: f32 = 1e-6;

/// Gated DeltaNet: one decay for each head, and key heads that value heads may share.
pub(crate) struct GatedDeltaNet {
    pub key_heads: usize,
    pub key_width: usize,
    pub value_heads: usize,
    pub value_width: usize,
    pub taps: usize,
    pub activation: Unary,
    pub norm: Norm,
}

impl GatedDeltaNet {
    pub fn build(&self, b: &mut Builder, x: ValueId, name: &str) -> ValueId {
        let Self { key_heads, value_heads, .. } = *self;
        let hidden = b.shape(x).width;
        let (key_size, value_size) = (key_heads * self.key_width, value_heads * self.value_width);
        let channels = 2 * key_size + value_size;

        let beta = beta(b, x, &format!("{name}.in_proj_b"), value_heads);
        let step = b.dense(x, &format!("{name}.in_proj_a"), value_heads, false, Role::Gate);
        let log_decay = log_decay(b, step, name, Param::vector(format!("{name}.A_log"), value_heads));

        let projection = Projection::new(&format!("{name}.in_proj_qkv"), channels, hidden, false);
        let convolution =
            Convolution::new(&format!("{name}.conv1d"), channels, self.taps, false, self.activation);
        let input = |b: &mut Builder, part: Range<usize>, heads| {
            let projected = b.label("delta.in").project(x, projection.slice(part.clone()), Role::Recurrent);
            convolution.slice(part).build(b.label("delta.conv"), projected, heads)
        };
        let queries = input(b, 0..key_size, key_heads);
        let queries = l2_norm(b, queries, inverse_root(self.key_width as f64));
        let keys = input(b, key_size..2 * key_size, key_heads);
        let keys = l2_norm(b, keys, 1.0);
        let values = input(b, 2 * key_size..channels, value_heads);

        let gate =
            b.label("delta.in").dense(x, &format!("{name}.in_proj_z"), value_size, false, Role::Recurrent);
        let rule = DeltaRule { queries, keys, values, log_decay, beta };
        let output = gated_output(b, rule, &format!("{name}.norm"), self.norm, Unary::Silu, gate);
        b.label("delta.out").dense(output, &format!("{name}.out_proj"), hidden, false, Role::Recurrent)
    }
}

/// Kimi Delta Attention: one decay for each key channel, and gates of low rank.
pub(crate) struct KimiDelta {
    pub heads: usize,
    pub width: usize,
    pub taps: usize,
    pub activation: Unary,
    pub norm: Norm,
}

/// How transformers holds the layer in memory, where that differs from the published checkpoint.
#[derive(Clone, Copy)]
pub(crate) struct KimiDeltaLayout {
    /// The decay's tensors are under `forget_gate`.
    pub nests_decay: bool,
    /// One `conv1d` has the channels of queries, keys and values, in that order.
    pub joins_convolutions: bool,
}

impl KimiDelta {
    pub fn build(&self, b: &mut Builder, x: ValueId, name: &str, layout: KimiDeltaLayout) -> ValueId {
        let Self { heads, width, .. } = *self;
        let hidden = b.shape(x).width;
        let size = heads * width;
        let decay = if layout.nests_decay { format!("{name}.forget_gate") } else { name.to_owned() };

        let low_step =
            b.label("delta.gates").dense(x, &format!("{decay}.f_a_proj"), width, false, Role::Gate);
        let low_gate = b.dense(x, &format!("{name}.g_a_proj"), width, false, Role::Gate);
        let beta = beta(b, x, &format!("{name}.b_proj"), heads);
        let step = b.dense(low_step, &format!("{decay}.f_b_proj"), size, false, Role::Gate);
        let rate = Param::leading(format!("{decay}.A_log"), &[1, 1, heads, 1], 1, heads).repeated(width);
        let log_decay = log_decay(b, step, &decay, rate);
        let log_decay = b.split(log_decay, heads);

        let stored = |leaf: &str, channels| {
            Convolution::new(&format!("{name}.{leaf}"), channels, self.taps, false, self.activation)
        };
        let input = |b: &mut Builder, letter: char, part: usize| {
            let projected =
                b.label("delta.in").dense(x, &format!("{name}.{letter}_proj"), size, false, Role::Recurrent);
            let convolution = match layout.joins_convolutions {
                true => stored("conv1d", 3 * size).slice(part * size..(part + 1) * size),
                false => stored(&format!("{letter}_conv1d"), size),
            };
            convolution.build(b.label("delta.conv"), projected, heads)
        };
        let queries = input(b, 'q', 0);
        let queries = l2_norm(b, queries, inverse_root(width as f64));
        let keys = input(b, 'k', 1);
        let keys = l2_norm(b, keys, 1.0);
        let values = input(b, 'v', 2);

        let gate =
            b.label("delta.in").dense(low_gate, &format!("{name}.g_b_proj"), size, false, Role::Recurrent);
        let rule = DeltaRule { queries, keys, values, log_decay, beta };
        let output = gated_output(b, rule, &format!("{name}.o_norm"), self.norm, Unary::Sigmoid, gate);
        b.label("delta.out").dense(output, &format!("{name}.o_proj"), hidden, false, Role::Recurrent)
    }
}

fn beta(b: &mut Builder, x: ValueId, name: &str, heads: usize) -> ValueId {
    let logits = b.label("delta.gates").dense(x, name, heads, false, Role::Gate);
    b.unary(Unary::Sigmoid, logits)
}

/// `-exp(log_rate) × softplus(step + dt_bias)`
fn log_decay(b: &mut Builder, step: ValueId, name: &str, log_rate: Param) -> ValueId {
    let step = b.add(step, Param::vector(format!("{name}.dt_bias"), b.shape(step).width));
    let step = b.unary(Unary::Softplus, step);
    b.mul(step, log_rate.transformed(Transform::NegExp))
}

/// Scales each head to the given length. An L2 norm is an RMS norm divided by the root of the width.
fn l2_norm(b: &mut Builder, x: ValueId, length: f32) -> ValueId {
    let width = b.shape(x).width;
    let x = b.label("delta.norm").normalise(x, L2_EPSILON / width as f32);
    b.mul(x, length * inverse_root(width as f64))
}

/// The recurrence, normed by head, times the activation of a flat `gate`.
fn gated_output(
    b: &mut Builder,
    rule: DeltaRule,
    norm_name: &str,
    norm: Norm,
    activation: Unary,
    gate: ValueId,
) -> ValueId {
    let values = rule.values;
    let output = b.label("delta.state").push_like(rule, values);
    let output = b.label("delta.norm").norm(output, norm_name, norm);
    let output = b.flatten(output);
    let gate = b.label("delta.act").unary(activation, gate);
    b.mul(output, gate)
}
