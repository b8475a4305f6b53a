//! The short convolution in front of a recurrence.

use std::ops::Range;

use millstream_graph::{Builder, Conv, Param, Unary, ValueId};

/// A stored depthwise convolution and its activation, or some of its channels.
pub(super) struct Convolution {
    taps: Param,
    bias: Option<Param>,
    activation: Unary,
}

impl Convolution {
    pub fn new(name: &str, channels: usize, taps: usize, biased: bool, activation: Unary) -> Self {
        Self {
            taps: Param::leading(format!("{name}.weight"), &[channels, 1, taps], channels, taps).transposed(),
            bias: biased.then(|| Param::vector(format!("{name}.bias"), channels)),
            activation,
        }
    }

    pub fn slice(&self, channels: Range<usize>) -> Self {
        Self {
            taps: self.taps.slice_cols(channels.clone()),
            bias: self.bias.as_ref().map(|bias| bias.slice_cols(channels)),
            activation: self.activation,
        }
    }

    /// Convolves a flat value and splits the result into `heads`.
    pub fn build(self, b: &mut Builder, x: ValueId, heads: usize) -> ValueId {
        let x = b.push_like(Conv { x, taps: self.taps }, x);
        let x = b.add_bias(x, self.bias);
        let x = b.unary(self.activation, x);
        b.split(x, heads)
    }
}
