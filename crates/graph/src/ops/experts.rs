//! A mixture of experts, all of which are one subgraph.

use super::Op;
use super::prelude::*;
use crate::demand::MatrixUse;
use crate::evaluate::rows::{accumulate, dot};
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

    fn run(&self, outer: Frame, expert: usize, x: Rows) -> Result<Rows> {
        let inputs = [(EXPERT_INPUT, x)];
        let inner = Frame { site: self.inner(outer.site), inputs: &inputs, expert: Some(expert), ..outer };
        let mut values = Vec::new();
        for node in &self.expert.nodes {
            let rows = node.op.evaluate(Frame { values: &values, ..inner }, node.shape)?;
            values.push(rows);
        }
        Ok(values.swap_remove(self.expert.result().0))
    }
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
        let [x, chosen, scores] = [self.x, self.chosen, self.scores].map(|id| frame.rows(id));
        let gains = self.gains.as_ref().map(|gains| frame.param(gains)).transpose()?;
        let mut result = vec![vec![0.0; shape.width]; x.len()];
        for expert in 0..frame.site.shape(self.chosen).width {
            let tokens: Vec<_> = (0..x.len()).filter(|&token| chosen[token][expert] == 1.0).collect();
            if tokens.is_empty() {
                continue;
            }
            let outputs = self.run(frame, expert, tokens.iter().map(|&token| x[token].clone()).collect())?;
            let scale = f64::from(self.scale) * gains.as_ref().map_or(1.0, |gains| gains[expert]);
            for (token, output) in tokens.into_iter().zip(outputs) {
                let sum = if self.normalise { dot(&chosen[token], &scores[token]) } else { 1.0 };
                let weight = scale * scores[token][expert] / sum.max(f64::MIN_POSITIVE);
                accumulate(&mut result[token], weight, &output);
            }
        }
        Ok(result)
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
