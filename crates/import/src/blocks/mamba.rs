//! The Mamba-2 mixer.

use std::ops::Range;

use millstream_graph::{Binary, Builder, Param, Projection, Role, StateSpace, Transform, Unary, ValueId};
use millstream_io::same_word;
use serde_json::Value;

use super::conv::Convolution;
use crate::config::Fields;
use crate::error::Result;
use crate::limits;

#[derive(Clone, Copy)]
pub(crate) struct MambaSizes {
    pub heads: usize,
    pub head_width: usize,
    pub groups: usize,
    pub state: usize,
}

impl MambaSizes {
    pub const USUAL: Self = Self { heads: 128, head_width: 64, groups: 8, state: 128 };

    /// Reads the sizes from an architecture's fields for them, given in the order above, with `self` as the defaults.
    pub fn read(self, config: &Fields, [heads, head_width, groups, state]: [&str; 4]) -> Result<Self> {
        let is_implied =
            config.get(head_width).and_then(Value::as_str).is_some_and(|word| same_word(word, "auto"));
        let sizes = Self {
            heads: config.size(heads, self.heads, limits::HEADS)?,
            head_width: match is_implied {
                true => self.head_width,
                false => config.size(head_width, self.head_width, limits::HEAD_WIDTH)?,
            },
            groups: config.size(groups, self.groups, limits::HEADS)?,
            state: config.size(state, self.state, limits::HEAD_WIDTH)?,
        };
        config.require_multiple((heads, sizes.heads), (groups, sizes.groups))?;
        config.limit_product(&[(heads, sizes.heads), (head_width, sizes.head_width)], limits::WIDTH)?;
        config.limit_product(&[(groups, sizes.groups), (state, sizes.state)], limits::WIDTH)?;
        Ok(sizes)
    }
}

/// Where the result is normed, with this epsilon.
#[derive(Clone, Copy)]
pub(crate) enum MambaNorm {
    AfterGate(f32),
    BeforeGate(f32),
    Nowhere,
}

pub(crate) struct Mamba {
    pub sizes: MambaSizes,
    pub taps: usize,
    pub input_biased: bool,
    pub conv_biased: bool,
    pub output_biased: bool,
    /// Follows the convolution. The output gate is SiLU whatever this is.
    pub activation: Unary,
    /// The least and the greatest time step.
    pub step_limit: Option<(f32, f32)>,
    pub norm: MambaNorm,
    /// Factors of the projected gate, x, b, c and time step.
    pub multipliers: [f32; 5],
}

impl Mamba {
    /// A mixer of these sizes with the defaults that architectures share.
    pub fn new(sizes: MambaSizes, epsilon: f32) -> Self {
        Self {
            sizes,
            taps: 4,
            input_biased: false,
            conv_biased: true,
            output_biased: false,
            activation: Unary::Silu,
            step_limit: None,
            norm: MambaNorm::AfterGate(epsilon),
            multipliers: [1.0; 5],
        }
    }

    /// Reads the `mamba_` fields that Granite and Falcon-H1 share. `inner` is the width of all heads, and its name.
    pub fn read_hybrid(config: &Fields, inner: (&str, usize), epsilon: f32) -> Result<Self> {
        let heads = ("mamba_n_heads", config.size("mamba_n_heads", 128, limits::HEADS)?);
        config.require_multiple(inner, heads)?;
        let implied = MambaSizes { heads: heads.1, head_width: inner.1 / heads.1, groups: 1, state: 256 };
        let sizes = implied.read(config, [heads.0, "mamba_d_head", "mamba_n_groups", "mamba_d_state"])?;
        if sizes.head_width != implied.head_width {
            let expected = format!("`{}` ÷ `{}`, which is {}", inner.0, heads.0, implied.head_width);
            return Err(config.must_be("mamba_d_head", expected));
        }
        let biased = config.flag("mamba_proj_bias", false)?;
        Ok(Self {
            taps: config.size("mamba_d_conv", 4, limits::TAPS)?,
            input_biased: biased,
            conv_biased: config.switch("mamba_conv_bias", true)?,
            output_biased: biased,
            activation: config.activation("hidden_act", Unary::Silu)?,
            step_limit: config.interval("time_step_limit")?,
            ..Self::new(sizes, epsilon)
        })
    }

    pub fn build(&self, b: &mut Builder, input: ValueId, name: &str) -> ValueId {
        let MambaSizes { heads, head_width, groups, state } = self.sizes;
        let hidden = b.shape(input).width;
        let (inner, states) = (heads * head_width, groups * state);
        let channels = inner + 2 * states;
        // The stored outputs are the gate, the convolved channels (x, b and c), and the time step.
        let outputs = inner + channels + heads;
        let fused = Projection::new(&format!("{name}.in_proj"), outputs, hidden, self.input_biased);
        let [gate_factor, x_factor, b_factor, c_factor, step_factor] = self.multipliers;
        let project = |b: &mut Builder, part: Range<usize>, factor, role| {
            let projected = b.project(input, fused.slice(part), role);
            b.scale(projected, factor)
        };
        let convolution = Convolution::new(&format!("{name}.conv1d"), channels, self.taps, self.conv_biased);
        let per_head = |leaf: &str| Param::vector(format!("{name}.{leaf}"), heads);

        let step = project(b.label("mamba.gates"), outputs - heads..outputs, step_factor, Role::Gate);
        let step = b.add(step, per_head("dt_bias"));
        let step = self.positive_step(b, step);
        let log_decay = b.mul(step, per_head("A_log").transformed(Transform::NegExp));

        let convolved = |b: &mut Builder, part: Range<usize>, factor, heads| {
            let projected =
                project(b.label("mamba.in"), inner + part.start..inner + part.end, factor, Role::Recurrent);
            convolution.slice(part).activated(b.label("mamba.conv"), projected, self.activation, heads)
        };
        let flat_x = convolved(b, 0..inner, x_factor, 1);
        let x = b.split(flat_x, heads);
        let into_state = convolved(b, inner..inner + states, b_factor, groups);
        let from_state = convolved(b, inner + states..channels, c_factor, groups);

        let op = StateSpace { x, b: into_state, c: from_state, log_decay, step };
        let y = b.label("mamba.state").push_like(op, x);
        let y = b.flatten(y);
        let skip = b.label("mamba.act").mul(flat_x, per_head("D").repeated(head_width));
        let mut y = b.add(y, skip);
        if let MambaNorm::BeforeGate(epsilon) = self.norm {
            y = self.norm_groups(b, y, name, epsilon);
        }
        let gate = project(b.label("mamba.in"), 0..inner, gate_factor, Role::Recurrent);
        let gate = b.label("mamba.act").unary(Unary::Silu, gate);
        y = b.mul(y, gate);
        if let MambaNorm::AfterGate(epsilon) = self.norm {
            y = self.norm_groups(b, y, name, epsilon);
        }
        b.label("mamba.out").dense(
            y,
            &format!("{name}.out_proj"),
            hidden,
            self.output_biased,
            Role::Recurrent,
        )
    }

    /// Each group is normed alone, but every channel has its own weight.
    fn norm_groups(&self, b: &mut Builder, y: ValueId, name: &str, epsilon: f32) -> ValueId {
        let y = b.label("mamba.norm").split(y, self.sizes.groups);
        let y = b.normalise(y, epsilon);
        let y = b.flatten(y);
        b.mul(y, Param::vector(format!("{name}.norm.weight"), b.shape(y).width))
    }

    fn positive_step(&self, b: &mut Builder, raw: ValueId) -> ValueId {
        let mut step = b.unary(Unary::Softplus, raw);
        if let Some((least, greatest)) = self.step_limit {
            if least > 0.0 {
                step = b.binary(Binary::Max, step, least);
            }
            if greatest.is_finite() {
                step = b.binary(Binary::Min, step, greatest);
            }
        }
        step
    }
}
