//! What lies between the two products of a feed-forward block or of an expert.

use millstream_graph::{Binary, Builder, Unary, ValueId};

#[derive(Clone, Copy)]
pub(crate) enum Activation {
    /// `function(scale × gate) × up`
    Plain { function: Unary, scale: f32 },
    /// gpt-oss's `gate × sigmoid(alpha × gate) × (up + 1)`, with the gate at most `limit` and up within `±limit`.
    Clamped { alpha: f32, limit: f32 },
    /// Kimi K3's SiTU: `sigmoid(gate) × gate × up`, where the last two have these soft caps.
    Situ { gate_cap: f32, up_cap: Option<f32> },
}

impl From<Unary> for Activation {
    fn from(function: Unary) -> Self {
        Self::Plain { function, scale: 1.0 }
    }
}

impl Activation {
    /// Without a gate, `up` takes its place and is no factor.
    pub fn apply(self, b: &mut Builder, gate: Option<ValueId>, up: ValueId) -> ValueId {
        let Some(gate) = gate else { return self.of_gate(b, up) };
        let (gate, up) = (self.of_gate(b, gate), self.of_up(b, up));
        b.mul(gate, up)
    }

    fn of_gate(self, b: &mut Builder, x: ValueId) -> ValueId {
        match self {
            Self::Plain { function, scale } => {
                let x = b.scale(x, scale);
                b.unary(function, x)
            }
            Self::Clamped { alpha, limit } => {
                let x = b.binary(Binary::Min, x, limit);
                let share = sigmoid_of(b, x, alpha);
                b.mul(x, share)
            }
            Self::Situ { gate_cap, .. } => {
                let (capped, share) = (soft_cap(b, x, gate_cap), sigmoid_of(b, x, 1.0));
                b.mul(capped, share)
            }
        }
    }

    fn of_up(self, b: &mut Builder, x: ValueId) -> ValueId {
        match self {
            Self::Plain { .. } => x,
            Self::Clamped { limit, .. } => {
                let x = b.binary(Binary::Min, x, limit);
                let x = b.binary(Binary::Max, x, -limit);
                b.add(x, 1.0)
            }
            Self::Situ { up_cap, .. } => up_cap.map_or(x, |cap| soft_cap(b, x, cap)),
        }
    }
}

/// `sigmoid(factor × x)`
fn sigmoid_of(b: &mut Builder, x: ValueId, factor: f32) -> ValueId {
    let x = b.scale(x, factor);
    b.unary(Unary::Sigmoid, x)
}

/// `cap × tanh(x ÷ cap)`, which is `2 × cap × sigmoid(2x ÷ cap) − cap`.
fn soft_cap(b: &mut Builder, x: ValueId, cap: f32) -> ValueId {
    let share = sigmoid_of(b, x, 2.0 / cap);
    let scaled = b.mul(share, 2.0 * cap);
    b.add(scaled, -cap)
}
