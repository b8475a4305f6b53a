//! Routing, and the routed experts.

use millstream_graph::{Builder, Choose, Experts, Groups, Param, Role, Softmax, Unary, ValueId};

use crate::config::Fields;
use crate::error::Result;
use crate::limits;

#[derive(Clone, Copy)]
pub(crate) enum Scoring {
    Softmax,
    /// A stored bias is added to the scores for the choice, but not for the weights.
    BiasedSigmoid,
}

#[derive(Clone, Copy)]
pub(crate) struct Router {
    pub experts: usize,
    pub count: usize,
    pub scoring: Scoring,
    pub groups: Option<Groups>,
    pub normalise: bool,
    pub scale: f32,
}

/// A router's decision.
pub(crate) struct Route {
    router: Router,
    chosen: ValueId,
    scores: ValueId,
}

impl Router {
    /// Reads the number of experts and how many a token uses, each from a field with a default.
    pub fn read(
        config: &Fields,
        layers: usize,
        experts: (&str, usize),
        count: (&str, usize),
        scoring: Scoring,
    ) -> Result<Self> {
        let (experts_key, count_key) = (experts.0, count.0);
        let experts = config.size(experts_key, experts.1, limits::EXPERTS)?;
        config
            .limit_product(&[("num_hidden_layers", layers), (experts_key, experts)], limits::MATRIX_SETS)?;
        let count = config.size(count_key, count.1, limits::EXPERTS)?;
        if count > experts {
            return Err(config.must_be(count_key, format!("at most `{experts_key}`, which is {experts}")));
        }
        Ok(Self { experts, count, scoring, groups: None, normalise: true, scale: 1.0 })
    }

    /// Adds grouped routing, if the field `total_key` and `topk_group` ask for it.
    pub fn grouped(self, config: &Fields, total_key: &str) -> Result<Self> {
        let total = config.size(total_key, 1, self.experts)?;
        let kept = config.size("topk_group", 1, total)?;
        if kept == total {
            return Ok(self);
        }
        let size = self.experts / total;
        if size < 2 || size * total != self.experts {
            let expected =
                format!("a divisor of the {} experts that leaves two or more in a group", self.experts);
            return Err(config.must_be(total_key, expected));
        }
        if kept * size < self.count {
            return Err(config.must_be("topk_group", format!("enough groups to hold {} experts", self.count)));
        }
        Ok(Self { groups: Some(Groups { total, kept }), ..self })
    }

    pub fn build(self, b: &mut Builder, x: ValueId, name: &str) -> Route {
        let logits = b.label("moe.route").dense(x, name, self.experts, false, Role::Gate);
        let (scores, ranked) = match self.scoring {
            Scoring::Softmax => {
                let scores = b.push_like(Softmax { x: logits }, logits);
                (scores, scores)
            }
            Scoring::BiasedSigmoid => {
                let scores = b.unary(Unary::Sigmoid, logits);
                (
                    scores,
                    b.add(scores, Param::vector(format!("{name}.e_score_correction_bias"), self.experts)),
                )
            }
        };
        let choose = Choose { scores: ranked, count: self.count, groups: self.groups };
        Route { router: self, chosen: b.push_like(choose, ranked), scores }
    }
}

/// How the experts of a block are stored. Names are relative to the block.
#[derive(Clone, Copy)]
pub(crate) enum ExpertLayout {
    /// A tensor for each matrix of each expert, named `experts.{expert}.{leaf}.weight` after these leaves.
    Separate { gate: Option<&'static str>, up: &'static str, down: &'static str },
    /// A tensor of this name for each matrix, with the experts along its first axis.
    Stacked { gate: Option<&'static str>, up: &'static str, down: &'static str },
    /// Two tensors for all experts: `experts.gate_up_proj`, with each expert's gate rows first, and `experts.down_proj`.
    Fused,
}

impl ExpertLayout {
    /// A tensor that only this layout has.
    pub fn first_tensor(self, block: &str) -> String {
        match self {
            Self::Separate { up, .. } => format!("{block}.experts.0.{up}.weight"),
            Self::Stacked { up, .. } => format!("{block}.{up}"),
            Self::Fused => format!("{block}.experts.gate_up_proj"),
        }
    }
}

#[derive(Clone, Copy)]
pub(crate) struct RoutedExperts {
    pub width: usize,
    pub activation: Unary,
    pub layout: ExpertLayout,
}

impl RoutedExperts {
    pub fn build(&self, b: &mut Builder, x: ValueId, route: Route, block: &str) -> ValueId {
        let Route { router: Router { experts, normalise, scale, .. }, chosen, scores } = route;
        let (width, outer) = (self.width, b.shape(x).width);
        let separate = |leaf: &str, rows, cols| -> Vec<_> {
            (0..experts)
                .map(|e| Param::matrix(format!("{block}.experts.{e}.{leaf}.weight"), rows, cols))
                .collect()
        };
        // Part `part` of the `parts` matrices that each expert has in the tensor.
        let fused = |leaf: &str, part: usize, parts: usize, rows: usize, cols| -> Vec<_> {
            let stored = [experts, parts * rows, cols];
            let all = Param::leading(format!("{block}.{leaf}"), &stored, experts * parts * rows, cols);
            let starts = (0..experts).map(|e| (e * parts + part) * rows);
            starts.map(|start| all.slice_rows(start..start + rows)).collect()
        };
        let (gate, up, down) = match self.layout {
            ExpertLayout::Separate { gate, up, down } => (
                gate.map(|gate| separate(gate, width, outer)),
                separate(up, width, outer),
                separate(down, outer, width),
            ),
            ExpertLayout::Stacked { gate, up, down } => (
                gate.map(|gate| fused(gate, 0, 1, width, outer)),
                fused(up, 0, 1, width, outer),
                fused(down, 0, 1, outer, width),
            ),
            ExpertLayout::Fused => (
                Some(fused("experts.gate_up_proj", 0, 2, width, outer)),
                fused("experts.gate_up_proj", 1, 2, width, outer),
                fused("experts.down_proj", 0, 1, outer, width),
            ),
        };
        let expert = b.label("moe.experts").expert(x, |b, x| {
            let gate = gate.map(|gate| b.linear(x, gate, Role::RoutedExpert));
            let up = b.linear(x, up, Role::RoutedExpert);
            let activated = b.unary(self.activation, gate.unwrap_or(up));
            let inner = if gate.is_some() { b.mul(activated, up) } else { activated };
            b.linear(inner, down, Role::RoutedExpert)
        });
        b.push_like(Experts { x, chosen, scores, normalise, scale, expert }, x)
    }
}
