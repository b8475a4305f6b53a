//! What an operator sees while it is evaluated.

use super::products::Products;
use super::rows::{Rows, read_row, widen};
use crate::error::Result;
use crate::site::Site;
use crate::value::{BankId, Shape, ValueId};
use crate::{Param, Weights};

/// The values so far of one graph, and the sources of its numbers.
#[derive(Clone, Copy)]
pub(crate) struct Frame<'a> {
    pub site: Site<'a>,
    pub weights: &'a dyn Weights,
    pub products: &'a dyn Products,
    /// The rows of each input, by name.
    pub inputs: &'a [(&'static str, Rows)],
    /// The tokens, in the main graph of a language model.
    pub ids: &'a [u32],
    /// The rows of each node.
    pub values: &'a [Rows],
    /// Within an expert's subgraph, which expert is running.
    pub expert: Option<usize>,
}

impl<'a> Frame<'a> {
    pub fn rows(self, id: ValueId) -> &'a Rows {
        &self.values[id.0]
    }

    /// The head of value `id` that head `head` of `heads` reads at `token`. Consecutive heads share.
    pub fn head(self, id: ValueId, token: usize, head: usize, heads: usize) -> &'a [f64] {
        let shape = self.site.shape(id);
        &self.rows(id)[token][head / (heads / shape.heads) * shape.width..][..shape.width]
    }

    /// Builds rows with the tokens and heads of `x` from `compute(token, head, that head of x)`, in order of tokens.
    pub fn by_head(self, x: ValueId, mut compute: impl FnMut(usize, usize, &[f64]) -> Vec<f64>) -> Rows {
        let Shape { width, .. } = self.site.shape(x);
        let row = |(token, row): (usize, &Vec<f64>)| {
            row.chunks(width).enumerate().flat_map(|(head, x)| compute(token, head, x)).collect()
        };
        self.rows(x).iter().enumerate().map(row).collect()
    }

    /// A parameter in row order. An expert has only its own row.
    pub fn param(self, param: &Param) -> Result<Vec<f64>> {
        match self.expert {
            Some(expert) => read_row(self.weights, param, expert),
            None => self.weights.read(param).map(widen),
        }
    }

    /// Head `h` of each row of `x` times matrix `h` of the bank. An expert has only its own matrix.
    pub fn linear(self, bank: BankId, x: ValueId) -> Result<Rows> {
        let Shape { heads, width } = self.site.shape(x);
        let mut result = vec![Vec::new(); self.rows(x).len()];
        for head in 0..heads {
            let inputs: Vec<_> = self.rows(x).iter().map(|row| &row[head * width..][..width]).collect();
            let parts = self.products.project(bank, self.expert.unwrap_or(head), &inputs)?;
            result.iter_mut().zip(parts).for_each(|(row, part)| row.extend(part));
        }
        Ok(result)
    }
}
