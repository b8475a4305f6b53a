//! A mixture of experts, all of which are one subgraph.

use super::Op;
use super::prelude::*;
use crate::demand::MatrixUse;
use crate::evaluate::rows::{Values, accumulate, dot};
use crate::graph::{EXPERT_INPUT, EXPERT_OUTPUT, Graph};
use crate::param::Param;
use crate::site::{check_ends, has_outputs};

/// The weighted sum of the chosen experts' outputs, in ascending order of experts.
#[derive(Clone, Debug, PartialEq)]
pub struct Experts {
    /// A flat value.
    pub x: ValueId,
    /// A [`Choose`](super::Choose).
    pub chosen: ValueId,
    /// Flat, one element for each expert: the weight of its output if it is chosen.
    pub scores: ValueId,
    /// Whether the chosen scores are first divided by their sum.
    pub normalise: bool,
    /// Multiplies the weights.
    pub scale: f32,
    /// One more factor for each expert's weight.
    pub gains: Option<Param>,
    /// What each expert computes, from [`EXPERT_INPUT`] to [`EXPERT_OUTPUT`], in flat products and elementwise
    /// functions. Each bank in it has a matrix for each expert, and each parameter a row.
    pub expert: Graph,
}

impl Experts {
    /// The site of the subgraph's nodes.
    fn inner<'a>(&'a self, outer: Site<'a>) -> Site<'a> {
        Site { nodes: &self.expert.nodes, experts: Some(outer.shape(self.chosen).width), ..outer }
    }

    fn chosen_count(&self, site: Site) -> Option<usize> {
        if let Op::Choose(choose) = site.op(self.chosen) { Some(choose.count) } else { None }
    }

    /// Runs each expert that any token chose, in ascending order.
    fn each_expert(&self, outer: Frame, mut visit: impl FnMut(Run) -> Result<()>) -> Result<()> {
        let [x, chosen, scores] = [self.x, self.chosen, self.scores].map(|id| outer.rows(id));
        let gains = self.gains.as_ref().map(|gains| outer.param(gains)).transpose()?;
        for expert in 0..outer.site.shape(self.chosen).width {
            let tokens: Vec<_> = (0..x.len()).filter(|&token| chosen[token][expert] == 1.0).collect();
            if tokens.is_empty() {
                continue;
            }
            let inputs = [(EXPERT_INPUT, tokens.iter().map(|&token| x[token].clone()).collect())];
            let site = self.inner(outer.site);
            let inner = Frame { site, inputs: &inputs, expert: Some(expert), ..outer };
            let mut values = Vec::new();
            for node in &self.expert.nodes {
                let rows = node.op.evaluate(Frame { values: &values, ..inner }, node.shape)?;
                values.push(rows);
            }
            let route = |token: usize| {
                let sum = if self.normalise { dot(&chosen[token], &scores[token]) } else { 1.0 };
                Route { token, score: scores[token][expert], sum: sum.max(f64::MIN_POSITIVE) }
            };
            visit(Run {
                expert,
                scale: f64::from(self.scale) * gains.as_ref().map_or(1.0, |gains| gains[expert]),
                routes: tokens.into_iter().map(route).collect(),
                frame: Frame { values: &values, ..inner },
            })?;
        }
        Ok(())
    }
}

/// One expert, evaluated on the tokens that chose it.
struct Run<'a> {
    expert: usize,
    scale: f64,
    routes: Vec<Route>,
    frame: Frame<'a>,
}

/// A token's weight for an expert is the run's scale times `score ÷ sum`.
struct Route {
    token: usize,
    score: f64,
    sum: f64,
}

impl Operator for Experts {
    const NAMES: &[&str] = &["experts"];
    const AXIS: Axis = Axis::Tokens;
    const IS_RECURRENT: bool = false;

    operands!(x: Tokens, chosen: Tokens, scores: Tokens);

    fn subgraph_mut(&mut self) -> Option<&mut Graph> {
        Some(&mut self.expert)
    }

    fn stored(&self) -> Vec<Stored<'_>> {
        let within = self.expert.nodes.iter().flat_map(|node| node.op.stored());
        self.gains.iter().map(Stored::Param).chain(within).collect()
    }

    fn print<'a>(&'a self, line: &mut Line<'a>) {
        line.unless("normalise", &self.normalise, &true).unless("scale", &self.scale, &1.0);
        line.optional("gains", &self.gains).subgraph(&self.expert);
    }

    fn parse(reader: &mut Reader) -> Result<Self> {
        let x = reader.value()?;
        let chosen = reader.value()?;
        Ok(Self {
            x,
            chosen,
            scores: reader.value()?,
            normalise: reader.optional("normalise")?.unwrap_or(true),
            scale: reader.optional("scale")?.unwrap_or(1.0),
            gains: reader.optional("gains")?,
            expert: reader.expert(reader.shape(x), reader.shape(chosen).width)?,
        })
    }

    fn shape(&self, site: Site, _: Option<Shape>) -> Check<Shape> {
        let [x, chosen, scores] = [self.x, self.chosen, self.scores].map(|id| site.shape(id));
        require(self.chosen_count(site).is_some(), "`chosen` must be a choice")?;
        require(scores == chosen, "the scores must have one element for each expert")?;
        require(x.heads == 1, "the input must be flat")?;
        require(self.scale.is_finite(), "the scale must be finite")?;
        let has_one_each = |gains: &Param| gains.elements() == chosen.width;
        require(self.gains.as_ref().is_none_or(has_one_each), "there must be one gain for each expert")?;
        self.inner(site).check_nodes().map_err(|(_, rule)| rule)?;
        check_ends(&self.expert, &[(EXPERT_INPUT, x)])?;
        require(has_outputs(&self.expert, &[EXPERT_OUTPUT]), "an expert's only output must be `y`")?;
        Ok(self.expert[self.expert.result()].shape)
    }

    fn evaluate(&self, frame: Frame, shape: Shape) -> Result<Rows> {
        let mut result = vec![vec![0.0; shape.width]; frame.rows(self.x).len()];
        self.each_expert(frame, |run| {
            for (route, output) in run.routes.iter().zip(run.frame.rows(self.expert.result())) {
                accumulate(&mut result[route.token], run.scale * route.score / route.sum, output);
            }
            Ok(())
        })?;
        Ok(result)
    }

    fn backward(&self, frame: Frame, gradient: &Rows) -> Result<Vec<Rows>> {
        let [mut of_x, of_chosen, mut of_scores] =
            [self.x, self.chosen, self.scores].map(|id| frame.zeros(id));
        let nodes = Vec::from_iter((0..self.expert.nodes.len()).map(ValueId));
        self.each_expert(frame, |run| {
            let mut of_outputs = Rows::new();
            for (&Route { token, score, sum }, output) in
                run.routes.iter().zip(run.frame.rows(self.expert.result()))
            {
                of_outputs
                    .push(gradient[token].iter().map(|of_sum| of_sum * run.scale * score / sum).collect());
                let of_score = dot(&gradient[token], output) * run.scale / sum;
                of_scores[token][run.expert] += of_score;
                if self.normalise {
                    accumulate(
                        &mut of_scores[token],
                        -of_score * score / sum,
                        &frame.rows(self.chosen)[token],
                    );
                }
            }
            let mut gradients = Values::from([(self.expert.result(), of_outputs)]);
            run.frame.backward(&nodes, &mut gradients)?;
            let of_inputs = self.expert.input(EXPERT_INPUT).and_then(|input| gradients.remove(&input));
            for (route, of_input) in run.routes.iter().zip(of_inputs.unwrap_or_default()) {
                accumulate(&mut of_x[route.token], 1.0, &of_input);
            }
            Ok(())
        })?;
        Ok(vec![of_x, of_chosen, of_scores])
    }

    fn demand(&self, site: Site, shape: Shape) -> Demand {
        let chosen = self.chosen_count(site).expect("a valid mixture reads a choice");
        let used = |bank| MatrixUse::new(site.banks, bank, chosen, chosen);
        let mut banks = Vec::from_iter(self.expert.nodes.iter().flat_map(|node| node.op.banks()));
        banks.sort_unstable();
        let products = Demand::products(banks.into_iter().map(used).collect());
        let within = self.expert.nodes.iter().map(|node| node.op.demand(self.inner(site), node.shape));
        Demand {
            // The products and the weighted sum. An expert's elementwise work is slight beside them, and is not counted.
            flops: products.flops + 2 * (chosen * shape.width) as u64,
            param_elements: self.gains.as_ref().map_or(0, |gains| gains.elements() as u64),
            expert_param_elements: within.map(|demand| demand.param_elements).sum(),
            chosen_experts: Some(chosen as u64),
            ..products
        }
    }
}
