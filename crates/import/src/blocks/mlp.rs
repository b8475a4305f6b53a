//! The feed-forward block, dense or as a shared expert.

use millstream_graph::{Builder, Projection, Role, ValueId};

use super::Activation;

/// The names of the block's projections, which also say whether it has a gate.
#[derive(Clone, Copy)]
pub(crate) enum MlpLayout {
    Separate {
        gate: Option<&'static str>,
        up: &'static str,
        down: &'static str,
    },
    /// The gate's outputs come first.
    Fused {
        gate_up: &'static str,
        down: &'static str,
    },
    /// No gate, and weights that are stored as `inputs × outputs`.
    Transposed {
        up: &'static str,
        down: &'static str,
    },
}

impl MlpLayout {
    pub const GATED: Self = Self::Separate { gate: Some("gate_proj"), up: "up_proj", down: "down_proj" };
    pub const UNGATED: Self = Self::Separate { gate: None, up: "up_proj", down: "down_proj" };
}

/// `down(activation(gate(x), up(x)))`
#[derive(Clone, Copy)]
pub(crate) struct Mlp {
    pub width: usize,
    pub activation: Activation,
    pub layout: MlpLayout,
    pub biased: bool,
}

impl Mlp {
    /// The usual kind: with a gate, without biases.
    pub fn gated(width: usize, activation: impl Into<Activation>) -> Self {
        Self { width, activation: activation.into(), layout: MlpLayout::GATED, biased: false }
    }

    pub fn build(&self, b: &mut Builder, x: ValueId, name: &str) -> ValueId {
        self.emit(b, x, name, Role::Mlp, ["mlp.up", "mlp.act", "mlp.down"])
    }

    pub fn build_shared(&self, b: &mut Builder, x: ValueId, name: &str) -> ValueId {
        self.emit(b, x, name, Role::SharedExpert, ["moe.shared"; 3])
    }

    fn emit(
        &self,
        b: &mut Builder,
        x: ValueId,
        name: &str,
        role: Role,
        labels: [&'static str; 3],
    ) -> ValueId {
        let [up_label, act_label, down_label] = labels;
        let (gate, up, down) = self.projections(name, b.shape(x).width);
        let gate = gate.map(|gate| b.label(up_label).project(x, gate, role));
        let up = b.label(up_label).project(x, up, role);
        let inner = self.activation.apply(b.label(act_label), gate, up);
        b.label(down_label).project(inner, down, role)
    }

    /// The gate, up and down.
    fn projections(&self, name: &str, hidden: usize) -> (Option<Projection>, Projection, Projection) {
        let Self { width, biased, .. } = *self;
        let path = |leaf: &str| format!("{name}.{leaf}");
        let widen = |leaf, outputs| Projection::new(&path(leaf), outputs, hidden, biased);
        let narrow = |leaf| Projection::new(&path(leaf), hidden, width, biased);
        match self.layout {
            MlpLayout::Separate { gate, up, down } => {
                (gate.map(|gate| widen(gate, width)), widen(up, width), narrow(down))
            }
            MlpLayout::Fused { gate_up, down } => {
                let both = widen(gate_up, 2 * width);
                (Some(both.slice(0..width)), both.slice(width..2 * width), narrow(down))
            }
            MlpLayout::Transposed { up, down } => (
                None,
                Projection::transposed(&path(up), width, hidden, biased),
                Projection::transposed(&path(down), hidden, width, biased),
            ),
        }
    }
}
