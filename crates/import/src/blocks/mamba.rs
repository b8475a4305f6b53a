//! The Mamba-2 mixer.

use std::ops::Range;

use millstream_graph::{Binary, Builder, Param, Projection, Role, StateSpace, Transform, Unary, ValueId};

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
    /// Reads the sizes from an architecture's fields for them, given in the order above. The defaults are common.
    pub fn read(config: &Fields, [heads, head_width, groups, state]: [&str; 4]) -> Result<Self> {
        let sizes = Self {
            heads: config.size(heads, 128, limits::HEADS)?,
            head_width: config.size(head_width, 64, limits::HEAD_WIDTH)?,
            groups: config.size(groups, 8, limits::HEADS)?,
            state: config.size(state, 128, limits::HEAD_WIDTH)?,
        };
        config.require_multiple((heads, sizes.heads), (groups, sizes.groups))?;
        config.limit_product(&[(heads, sizes.heads), (head_width, sizes.head_width)], limits::WIDTH)?;
        config.limit_product(&[(groups, sizes.groups), (state, sizes.state)], limits::WIDTH)?;
        Ok(sizes)
    }
}

pub(crate) struct Mamba {
    pub sizes: MambaSizes,
    pub taps: usize,
    pub biased: bool,
    pub conv_biased: bool,
    /// Follows the convolution. The output gate is SiLU whatever this is.
    pub activation: Unary,
    /// The least and the greatest time step.
    pub step_limit: Option<(f32, f32)>,
    pub epsilon: f32,
}

impl Mamba {
    pub fn build(&self, b: &mut Builder, input: ValueId, name: &str) -> ValueId {
        let MambaSizes { heads, head_width, groups, state } = self.sizes;
        let hidden = b.shape(input).width;
        let (inner, states) = (heads * head_width, groups * state);
        let channels = inner + 2 * states;
        // The stored outputs are the gate, the convolved channels (x, b and c), and the time step.
        let outputs = inner + channels + heads;
        let fused = Projection::new(&format!("{name}.in_proj"), outputs, hidden, self.biased);
        let convolution = Convolution::new(
            &format!("{name}.conv1d"),
            channels,
            self.taps,
            self.conv_biased,
            self.activation,
        );
        let per_head = |leaf: &str| Param::vector(format!("{name}.{leaf}"), heads);

        let step = b.label("mamba.gates").project(input, fused.slice(outputs - heads..outputs), Role::Gate);
        let step = b.add(step, per_head("dt_bias"));
        let step = self.positive_step(b, step);
        let log_decay = b.mul(step, per_head("A_log").transformed(Transform::NegExp));

        let convolved = |b: &mut Builder, part: Range<usize>, heads| {
            let projection = fused.slice(inner + part.start..inner + part.end);
            let projected = b.label("mamba.in").project(input, projection, Role::Recurrent);
            convolution.slice(part).build(b.label("mamba.conv"), projected, heads)
        };
        let flat_x = convolved(b, 0..inner, 1);
        let x = b.split(flat_x, heads);
        let into_state = convolved(b, inner..inner + states, groups);
        let from_state = convolved(b, inner + states..channels, groups);

        let op = StateSpace { x, b: into_state, c: from_state, log_decay, step };
        let y = b.label("mamba.state").push_like(op, x);
        let y = b.flatten(y);
        let skip = b.label("mamba.act").mul(flat_x, per_head("D").repeated(head_width));
        let y = b.add(y, skip);
        let gate = b.label("mamba.in").project(input, fused.slice(0..inner), Role::Recurrent);
        let gate = b.label("mamba.act").unary(Unary::Silu, gate);
        let y = b.mul(y, gate);

        // Each group is normed alone, but every channel has its own weight.
        let y = b.label("mamba.norm").split(y, groups);
        let y = b.normalise(y, self.epsilon);
        let y = b.flatten(y);
        let y = b.mul(y, Param::vector(format!("{name}.norm.weight"), inner));
        b.label("mamba.out").dense(y, &format!("{name}.out_proj"), hidden, self.biased, Role::Recurrent)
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
