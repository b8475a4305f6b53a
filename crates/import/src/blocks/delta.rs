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
    /// Whether `in_proj_qkvz` and `in_proj_ba` hold the projections, grouped by key head, as in Qwen3-Next.
    pub is_grouped: bool,
}

/// The projections of a Gated DeltaNet's input.
struct DeltaInputs {
    queries: Projection,
    keys: Projection,
    values: Projection,
    gate: Projection,
    beta: Projection,
    step: Projection,
}

impl GatedDeltaNet {
    pub fn build(&self, b: &mut Builder, x: ValueId, name: &str) -> ValueId {
        let Self { key_heads, value_heads, .. } = *self;
        let hidden = b.shape(x).width;
        let key_size = key_heads * self.key_width;
        let channels = 2 * key_size + value_heads * self.value_width;
        let inputs = self.inputs(name, hidden);

        let beta = beta(b, x, inputs.beta);
        let step = b.project(x, inputs.step, Role::Gate);
        let log_decay = log_decay(b, step, name, Param::vector(format!("{name}.A_log"), value_heads), None);

        let convolution = Convolution::new(&format!("{name}.conv1d"), channels, self.taps, false);
        let input = |b: &mut Builder, projection, part: Range<usize>, heads| {
            let projected = b.label("delta.in").project(x, projection, Role::Recurrent);
            convolution.slice(part).activated(b.label("delta.conv"), projected, self.activation, heads)
        };
        let queries = input(b, inputs.queries, 0..key_size, key_heads);
        let queries = l2_norm(b, queries, inverse_root(self.key_width as f64));
        let keys = input(b, inputs.keys, key_size..2 * key_size, key_heads);
        let keys = l2_norm(b, keys, 1.0);
        let values = input(b, inputs.values, 2 * key_size..channels, value_heads);

        let gate = b.label("delta.in").project(x, inputs.gate, Role::Recurrent);
        let rule = DeltaRule { queries, keys, values, log_decay, beta };
        let output = gated_output(b, rule, &format!("{name}.norm"), self.norm, Unary::Silu, gate);
        b.label("delta.out").dense(output, &format!("{name}.out_proj"), hidden, false, Role::Recurrent)
    }

    fn inputs(&self, name: &str, hidden: usize) -> DeltaInputs {
        let Self { key_heads, value_heads, .. } = *self;
        let (key_size, value_size) = (key_heads * self.key_width, value_heads * self.value_width);
        let stored =
            |leaf: &str, outputs| Projection::new(&format!("{name}.in_proj_{leaf}"), outputs, hidden, false);
        if !self.is_grouped {
            let all = stored("qkv", 2 * key_size + value_size);
            return DeltaInputs {
                queries: all.slice(0..key_size),
                keys: all.slice(key_size..2 * key_size),
                values: all.slice(2 * key_size..2 * key_size + value_size),
                gate: stored("z", value_size),
                beta: stored("b", value_heads),
                step: stored("a", value_heads),
            };
        }
        // The sizes within one key head's group.
        let (key, value, heads) = (self.key_width, value_size / key_heads, value_heads / key_heads);
        let (wide, narrow) = (stored("qkvz", 2 * (key_size + value_size)), stored("ba", 2 * value_heads));
        DeltaInputs {
            queries: wide.slice_heads(key_heads, 0..key),
            keys: wide.slice_heads(key_heads, key..2 * key),
            values: wide.slice_heads(key_heads, 2 * key..2 * key + value),
            gate: wide.slice_heads(key_heads, 2 * key + value..2 * (key + value)),
            beta: narrow.slice_heads(key_heads, 0..heads),
            step: narrow.slice_heads(key_heads, heads..2 * heads),
        }
    }
}

/// Kimi Delta Attention: one decay for each key channel, from a projection of low rank.
pub(crate) struct KimiDelta {
    pub heads: usize,
    pub width: usize,
    pub taps: usize,
    pub activation: Unary,
    pub norm: Norm,
    /// The log decay's lower bound, if it is a scaled sigmoid and not a softplus.
    pub least_log_decay: Option<f32>,
    /// Whether the output's gate is one matrix, and not a pair of low rank.
    pub has_full_gate: bool,
}

/// How a checkpoint holds the layer, where that differs from the published Kimi Linear.
#[derive(Clone, Copy)]
pub(crate) struct KimiDeltaLayout {
    /// The decay's tensors are under `forget_gate`, as transformers holds them.
    pub nests_decay: bool,
    /// One `conv1d` has the channels of queries, keys and values, in that order.
    pub joins_convolutions: bool,
    /// The length of `A_log`, where it goes on past the heads.
    pub padded_rates: Option<usize>,
}

impl KimiDelta {
    pub fn build(&self, b: &mut Builder, x: ValueId, name: &str, layout: KimiDeltaLayout) -> ValueId {
        let Self { heads, width, .. } = *self;
        let hidden = b.shape(x).width;
        let size = heads * width;
        let decay = if layout.nests_decay { format!("{name}.forget_gate") } else { name.to_owned() };

        let low_step =
            b.label("delta.gates").dense(x, &format!("{decay}.f_a_proj"), width, false, Role::Gate);
        let (gate_input, gate_leaf) = match self.has_full_gate {
            true => (x, "g_proj"),
            false => (b.dense(x, &format!("{name}.g_a_proj"), width, false, Role::Gate), "g_b_proj"),
        };
        let beta = beta(b, x, Projection::new(&format!("{name}.b_proj"), heads, hidden, false));
        let step = b.dense(low_step, &format!("{decay}.f_b_proj"), size, false, Role::Gate);
        let stored_rates = [1, 1, layout.padded_rates.unwrap_or(heads), 1];
        let rate = Param::leading(format!("{decay}.A_log"), &stored_rates, 1, heads).repeated(width);
        let log_decay = log_decay(b, step, &decay, rate, self.least_log_decay);
        let log_decay = b.split(log_decay, heads);

        let stored =
            |leaf: &str, channels| Convolution::new(&format!("{name}.{leaf}"), channels, self.taps, false);
        let input = |b: &mut Builder, letter: char, part: usize| {
            let projected =
                b.label("delta.in").dense(x, &format!("{name}.{letter}_proj"), size, false, Role::Recurrent);
            let convolution = match layout.joins_convolutions {
                true => stored("conv1d", 3 * size).slice(part * size..(part + 1) * size),
                false => stored(&format!("{letter}_conv1d"), size),
            };
            convolution.activated(b.label("delta.conv"), projected, self.activation, heads)
        };
        let queries = input(b, 'q', 0);
        let queries = l2_norm(b, queries, inverse_root(width as f64));
        let keys = input(b, 'k', 1);
        let keys = l2_norm(b, keys, 1.0);
        let values = input(b, 'v', 2);

        let gate = b.label("delta.in").dense(
            gate_input,
            &format!("{name}.{gate_leaf}"),
            size,
            false,
            Role::Recurrent,
        );
        let rule = DeltaRule { queries, keys, values, log_decay, beta };
        let output = gated_output(b, rule, &format!("{name}.o_norm"), self.norm, Unary::Sigmoid, gate);
        b.label("delta.out").dense(output, &format!("{name}.o_proj"), hidden, false, Role::Recurrent)
    }
}

fn beta(b: &mut Builder, x: ValueId, projection: Projection) -> ValueId {
    let logits = b.label("delta.gates").project(x, projection, Role::Gate);
    b.unary(Unary::Sigmoid, logits)
}

/// With `t = step + dt_bias`: `-exp(log_rate) × softplus(t)`, or `least × sigmoid(exp(log_rate) × t)` if it is bounded.
fn log_decay(b: &mut Builder, step: ValueId, name: &str, log_rate: Param, least: Option<f32>) -> ValueId {
    let step = b.add(step, Param::vector(format!("{name}.dt_bias"), b.shape(step).width));
    let negated_rate = log_rate.transformed(Transform::NegExp);
    let Some(least) = least else {
        let step = b.unary(Unary::Softplus, step);
        return b.mul(step, negated_rate);
    };
    let negated = b.mul(step, negated_rate);
    let logits = b.mul(negated, -1.0);
    let share = b.unary(Unary::Sigmoid, logits);
    b.mul(share, least)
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
