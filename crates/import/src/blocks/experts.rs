//! The routed experts, and the ways in which their matrices are stored.

use millstream_graph::{Builder, Experts, Param, Role, ValueId};

use super::router::{Route, Router};
use super::{Activation, Mlp, Stored};

/// How the experts of a block are stored. Names are relative to the block.
#[derive(Clone, Copy)]
pub(crate) enum ExpertLayout {
    /// A tensor for each matrix of each expert, named `experts.{expert}.{leaf}.weight` after these leaves.
    Separate { gate: Option<&'static str>, up: &'static str, down: &'static str },
    /// A tensor of this name for each matrix, with the experts along its first axis.
    Stacked { gate: Option<&'static str>, up: &'static str, down: &'static str },
    /// The same with two tensors. Each expert's gate rows come first.
    Fused { gate_up: &'static str, down: &'static str },
    /// gpt-oss's: as [`Self::FUSED`], but each matrix is `inputs × outputs`, gate and up alternate, and there are biases.
    Interleaved,
}

impl ExpertLayout {
    pub const SEPARATE: Self = Self::Separate { gate: Some("gate_proj"), up: "up_proj", down: "down_proj" };
    pub const NUMBERED: Self = Self::Separate { gate: Some("w1"), up: "w3", down: "w2" };
    pub const UNGATED: Self = Self::Separate { gate: None, up: "up_proj", down: "down_proj" };
    pub const FUSED: Self = Self::Fused { gate_up: GATE_UP, down: DOWN };

    /// The other ways in which the same experts get saved: as transformers holds them in memory, one by one, and by MLX.
    fn alternatives(self) -> &'static [Self] {
        match self {
            Self::Interleaved => &[],
            Self::Separate { gate: None, .. } | Self::Stacked { gate: None, .. } => &[
                Self::Stacked { gate: None, up: "experts.up_proj", down: DOWN },
                Self::Stacked { gate: None, up: "switch_mlp.fc1.weight", down: "switch_mlp.fc2.weight" },
            ],
            Self::Separate { .. } | Self::Stacked { .. } | Self::Fused { .. } => &[
                Self::FUSED,
                Self::SEPARATE,
                Self::Stacked {
                    gate: Some("switch_mlp.gate_proj.weight"),
                    up: "switch_mlp.up_proj.weight",
                    down: "switch_mlp.down_proj.weight",
                },
            ],
        }
    }

    /// A tensor that none of its alternatives has.
    fn first_tensor(self, block: &str) -> String {
        match self {
            Self::Separate { up, .. } => format!("{block}.experts.0.{up}.weight"),
            Self::Stacked { up, .. } | Self::Fused { gate_up: up, .. } => format!("{block}.{up}"),
            Self::Interleaved => format!("{block}.{GATE_UP}"),
        }
    }
}

const GATE_UP: &str = "experts.gate_up_proj";
const DOWN: &str = "experts.down_proj";

/// One projection of every expert.
struct Projections {
    matrices: Vec<Param>,
    /// Has a row for each expert.
    biases: Option<Param>,
}

#[derive(Clone, Copy)]
pub(crate) struct RoutedExperts {
    pub width: usize,
    pub activation: Activation,
    /// As the published checkpoints have it.
    pub layout: ExpertLayout,
}

impl RoutedExperts {
    /// Experts with the width and the activation of an MLP.
    pub fn like(mlp: Mlp, layout: ExpertLayout) -> Self {
        Self { width: mlp.width, activation: mlp.activation, layout }
    }

    pub fn build(
        &self,
        stored: &dyn Stored,
        b: &mut Builder,
        x: ValueId,
        route: Route,
        block: &str,
    ) -> ValueId {
        let Route { router: Router { experts, normalise, scale, .. }, chosen, scores, gains } = route;
        let found = self.layout.alternatives().iter().find(|layout| stored.has(&layout.first_tensor(block)));
        let tensors = Tensors { block, experts };
        let (gate, up, down) =
            tensors.projections(*found.unwrap_or(&self.layout), self.width, b.shape(x).width);
        let project = |b: &mut Builder, x, projections: Projections| {
            let product = b.linear(x, projections.matrices, Role::RoutedExpert);
            b.add_bias(product, projections.biases)
        };
        let expert = b.label("moe.experts").expert(x, |b, x| {
            let gate = gate.map(|gate| project(b, x, gate));
            let up = project(b, x, up);
            let inner = self.activation.apply(b, gate, up);
            project(b, inner, down)
        });
        b.push_like(Experts { x, chosen, scores, normalise, scale, gains, expert }, x)
    }
}

/// Makes views of the tensors of one block's experts.
struct Tensors<'a> {
    block: &'a str,
    experts: usize,
}

impl Tensors<'_> {
    /// The gate, up and down.
    fn projections(
        &self,
        layout: ExpertLayout,
        width: usize,
        outer: usize,
    ) -> (Option<Projections>, Projections, Projections) {
        match layout {
            ExpertLayout::Separate { gate, up, down } => (
                gate.map(|gate| self.separate(gate, width, outer)),
                self.separate(up, width, outer),
                self.separate(down, outer, width),
            ),
            ExpertLayout::Stacked { gate, up, down } => (
                gate.map(|gate| self.stacked(gate, (0, 1), width, outer)),
                self.stacked(up, (0, 1), width, outer),
                self.stacked(down, (0, 1), outer, width),
            ),
            ExpertLayout::Fused { gate_up, down } => (
                Some(self.stacked(gate_up, (0, 2), width, outer)),
                self.stacked(gate_up, (1, 2), width, outer),
                self.stacked(down, (0, 1), outer, width),
            ),
            ExpertLayout::Interleaved => {
                let both = self.transposed(GATE_UP, 2 * width, outer);
                let [gate, up] = [0, 1].map(|first| Projections {
                    matrices: both.matrices.iter().map(|matrix| matrix.every_other_row(first)).collect(),
                    biases: both.biases.as_ref().map(|biases| biases.every_other_col(first)),
                });
                (Some(gate), up, self.transposed(DOWN, outer, width))
            }
        }
    }

    fn separate(&self, leaf: &str, rows: usize, cols: usize) -> Projections {
        let matrix =
            |expert| Param::matrix(format!("{}.experts.{expert}.{leaf}.weight", self.block), rows, cols);
        Projections { matrices: (0..self.experts).map(matrix).collect(), biases: None }
    }

    /// Part `part` of the `parts` matrices that each expert has in the tensor.
    fn stacked(&self, leaf: &str, (part, parts): (usize, usize), rows: usize, cols: usize) -> Projections {
        let shape = [self.experts, parts * rows, cols];
        let all = Param::leading(format!("{}.{leaf}", self.block), &shape, self.experts * parts * rows, cols);
        let starts = (0..self.experts).map(|expert| (expert * parts + part) * rows);
        Projections {
            matrices: starts.map(|start| all.slice_rows(start..start + rows)).collect(),
            biases: None,
        }
    }

    /// Stacked as `cols × rows`, with biases.
    fn transposed(&self, leaf: &str, rows: usize, cols: usize) -> Projections {
        Projections {
            matrices: self
                .stacked(leaf, (0, 1), cols, rows)
                .matrices
                .into_iter()
                .map(Param::transposed)
                .collect(),
            biases: Some(Param::matrix(format!("{}.{leaf}_bias", self.block), self.experts, rows)),
        }
    }
}
