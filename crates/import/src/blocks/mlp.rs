//! The feed-forward block, dense or as a shared expert.

use millstream_graph::{Builder, Role, Unary, ValueId};

/// `down(activation(gate(x)) × up(x))`, or `down(activation(up(x)))` without a gate.
#[derive(Clone, Copy)]
pub(crate) struct Mlp {
    pub width: usize,
    pub activation: Unary,
    pub gated: bool,
    pub biased: bool,
}

impl Mlp {
    /// The usual kind: with a gate, without biases.
    pub fn gated(width: usize, activation: Unary) -> Self {
        Self { width, activation, gated: true, biased: false }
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
        let widen = |b: &mut Builder, leaf: &str| {
            b.label(up_label).dense(x, &format!("{name}.{leaf}"), self.width, self.biased, role)
        };
        let first = widen(b, if self.gated { "gate_proj" } else { "up_proj" });
        let mut inner = b.label(act_label).unary(self.activation, first);
        if self.gated {
            let up = widen(b, "up_proj");
            inner = b.label(act_label).mul(inner, up);
        }
        let hidden = b.shape(x).width;
        b.label(down_label).dense(inner, &format!("{name}.down_proj"), hidden, self.biased, role)
    }
}
