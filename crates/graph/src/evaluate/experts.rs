//! Choosing experts, and running them.

use super::{Pass, Products, Rows, accumulate, dot, map, unary};
use crate::error::Result;
use crate::graph::{Choose, Experts, Node};

/// The indices of the `count` highest scores. The sort is stable, so ties go to the lower index.
fn best(scores: &[f64], count: usize) -> Vec<usize> {
    let mut order: Vec<_> = (0..scores.len()).collect();
    // Adding zero turns -0 into +0, which the total order would otherwise rank apart.
    order.sort_by(|&a, &b| (scores[b] + 0.0).total_cmp(&(scores[a] + 0.0)));
    order.truncate(count);
    order
}

pub(super) fn choose(op: &Choose, scores: &[f64]) -> Vec<f64> {
    let mut scores = scores.to_vec();
    if let Some(groups) = op.groups {
        let size = scores.len() / groups.total;
        let merit = |group: &[f64]| best(group, 2).into_iter().map(|index| group[index]).sum();
        let kept = best(&scores.chunks(size).map(merit).collect::<Vec<f64>>(), groups.kept);
        for (_, group) in scores.chunks_mut(size).enumerate().filter(|(index, _)| !kept.contains(index)) {
            group.fill(f64::NEG_INFINITY);
        }
    }
    let chosen = best(&scores, op.count);
    (0..scores.len()).map(|expert| f64::from(chosen.contains(&expert))).collect()
}

impl Pass<'_> {
    pub(super) fn experts(&self, node: &Node, op: &Experts, products: &dyn Products) -> Result<Rows> {
        let [x, chosen, scores] = [op.x, op.chosen, op.scores].map(|id| self.rows(id));
        let mut result = vec![vec![0.0; node.shape.width]; x.len()];
        for expert in 0..self.graph[op.chosen].shape.width {
            let tokens: Vec<_> = (0..x.len()).filter(|&token| chosen[token][expert] == 1.0).collect();
            if tokens.is_empty() {
                continue;
            }
            let inputs: Vec<_> = tokens.iter().map(|&token| &x[token][..]).collect();
            let outputs = run_expert(op, expert, &inputs, products)?;
            for (token, output) in tokens.into_iter().zip(outputs) {
                let total = if op.normalise { dot(&chosen[token], &scores[token]) } else { 1.0 };
                let weight = f64::from(op.scale) * scores[token][expert] / total.max(f64::MIN_POSITIVE);
                accumulate(&mut result[token], weight, &output);
            }
        }
        Ok(result)
    }
}

fn run_expert(op: &Experts, expert: usize, x: &[&[f64]], products: &dyn Products) -> Result<Rows> {
    let mut inner = map(&products.project(op.gate.unwrap_or(op.up), expert, x)?, |x| unary(op.activation, x));
    if op.gate.is_some() {
        let up = products.project(op.up, expert, x)?;
        inner.iter_mut().flatten().zip(up.iter().flatten()).for_each(|(inner, up)| *inner *= up);
    }
    products.project(op.down, expert, &inner.iter().map(Vec::as_slice).collect::<Vec<_>>())
}
