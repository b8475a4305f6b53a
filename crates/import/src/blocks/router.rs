//! The choice of experts for each token.

use millstream_graph::{Builder, Choose, Groups, Param, Role, Softmax, Unary, ValueId};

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
    /// Its projection's name within the block.
    pub leaf: &'static str,
    pub biased: bool,
    pub experts: usize,
    pub count: usize,
    pub scoring: Scoring,
    pub groups: Option<Groups>,
    pub normalise: bool,
    pub scale: f32,
}

/// A router's decision.
pub(crate) struct Route {
    pub(super) router: Router,
    pub(super) chosen: ValueId,
    pub(super) scores: ValueId,
    /// One more factor for each expert's weight.
    pub gains: Option<Param>,
}

impl Router {
    pub const ONE_GROUP: Groups = Groups { total: 1, kept: 1 };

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
        Ok(Self {
            leaf: "gate",
            biased: false,
            experts,
            count,
            scoring,
            groups: None,
            normalise: true,
            scale: 1.0,
        })
    }

    /// Adds grouped routing, if the field `total_key` and `topk_group` ask for it, or their defaults do.
    pub fn grouped(self, config: &Fields, total_key: &str, defaults: Groups) -> Result<Self> {
        let total = config.size(total_key, defaults.total, self.experts)?;
        let kept = config.size("topk_group", defaults.kept, total)?;
        if kept > total {
            return Err(config.must_be("topk_group", format!("at most `{total_key}`, which is {total}")));
        }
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

    pub fn build(self, b: &mut Builder, x: ValueId, block: &str) -> Route {
        let name = format!("{block}.{}", self.leaf);
        let logits = b.label("moe.route").dense(x, &name, self.experts, self.biased, Role::Gate);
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
        Route { router: self, chosen: b.push_like(choose, ranked), scores, gains: None }
    }
}
