//! The short convolution over tokens: in front of a recurrence, or as a mixer of its own.

use std::ops::Range;

use millstream_graph::{Builder, Conv, Param, Projection, Role, Unary, ValueId};

/// A stored depthwise convolution, or some of its channels.
pub(super) struct Convolution {
    taps: Param,
    bias: Option<Param>,
}

impl Convolution {
    pub fn new(name: &str, channels: usize, taps: usize, biased: bool) -> Self {
        Self {
            taps: Param::leading(format!("{name}.weight"), &[channels, 1, taps], channels, taps).transposed(),
            bias: biased.then(|| Param::vector(format!("{name}.bias"), channels)),
        }
    }

    pub fn slice(&self, channels: Range<usize>) -> Self {
        Self {
            taps: self.taps.slice_cols(channels.clone()),
            bias: self.bias.as_ref().map(|bias| bias.slice_cols(channels)),
        }
    }

    fn build(self, b: &mut Builder, x: ValueId) -> ValueId {
        let x = b.push_like(Conv { x, taps: self.taps }, x);
        b.add_bias(x, self.bias)
    }

    /// Convolves a flat value, applies the activation, and splits the result into `heads`.
    pub fn activated(self, b: &mut Builder, x: ValueId, activation: Unary, heads: usize) -> ValueId {
        let x = self.build(b, x);
        let x = b.unary(activation, x);
        b.split(x, heads)
    }
}

/// LFM2's mixer: `out(after × conv(before × x))`, where one projection gives `before`, `after` and `x`.
pub(crate) struct GatedConvolution {
    pub taps: usize,
    pub biased: bool,
}

impl GatedConvolution {
    pub fn build(&self, b: &mut Builder, input: ValueId, name: &str) -> ValueId {
        let hidden = b.shape(input).width;
        let fused = Projection::new(&format!("{name}.in_proj"), 3 * hidden, hidden, self.biased);
        let [before, after, x] = [0, 1, 2].map(|part| {
            b.label("conv.in").project(
                input,
                fused.slice(part * hidden..(part + 1) * hidden),
                Role::Recurrent,
            )
        });
        let x = b.label("conv.core").mul(x, before);
        let x = Convolution::new(&format!("{name}.conv"), hidden, self.taps, self.biased).build(b, x);
        let x = b.mul(x, after);
        b.label("conv.out").dense(x, &format!("{name}.out_proj"), hidden, self.biased, Role::Recurrent)
    }
}
