//! What an operator sees while it is evaluated.

use millstream_io::check_cancelled;

use super::products::Products;
use super::rows::{Rows, Values, accumulate, read_row, widen};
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

    /// The same [head](Self::head) of a `row` that is shaped as the value's.
    pub fn head_within(self, row: &mut [f64], id: ValueId, head: usize, heads: usize) -> &mut [f64] {
        let shape = self.site.shape(id);
        &mut row[head / (heads / shape.heads) * shape.width..][..shape.width]
    }

    /// As many rows as a value has, and as wide.
    pub fn zeros(self, id: ValueId) -> Rows {
        vec![vec![0.0; self.site.shape(id).elements()]; self.rows(id).len()]
    }

    /// Builds rows from each head of `x` and the same head of `other`.
    pub fn by_head_with(
        self,
        x: ValueId,
        other: &Rows,
        compute: impl Fn(&[f64], &[f64]) -> Vec<f64>,
    ) -> Rows {
        self.by_head(x, |token, head, x| compute(x, &other[token][head * x.len()..][..x.len()]))
    }

    /// Builds rows with the tokens and heads of `x` from `compute(token, head, that head of x)`, in order of tokens.
    pub fn by_head(self, x: ValueId, mut compute: impl FnMut(usize, usize, &[f64]) -> Vec<f64>) -> Rows {
        let Shape { width, .. } = self.site.shape(x);
        let row = |(token, row): (usize, &Vec<f64>)| {
            let mut heads = row.chunks(width).enumerate().map(|(head, x)| compute(token, head, x));
            let mut row = heads.next().unwrap_or_default();
            heads.for_each(|head| row.extend(head));
            row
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
        self.by_matrix(x, |head, matrix| {
            self.products.project(bank, matrix, &self.heads(x, self.rows(x), head))
        })
    }

    /// The gradient at `x`, given that at its [product](Self::linear).
    pub fn linear_backward(self, bank: BankId, x: ValueId, gradient: &Rows) -> Result<Rows> {
        self.by_matrix(x, |head, matrix| {
            let [inputs, gradient] = [self.rows(x), gradient].map(|rows| self.heads(x, rows, head));
            self.products.project_back(bank, matrix, &inputs, &gradient)
        })
    }

    /// One head of each of some `rows` that have as many heads as `x`.
    fn heads(self, x: ValueId, rows: &Rows, head: usize) -> Vec<&[f64]> {
        let heads = self.site.shape(x).heads;
        rows.iter().map(|row| &row[head * row.len() / heads..][..row.len() / heads]).collect()
    }

    /// Joins what `product(head, matrix)` gives for each head of `x`.
    fn by_matrix(self, x: ValueId, product: impl Fn(usize, usize) -> Result<Rows>) -> Result<Rows> {
        let mut result = product(0, self.expert.unwrap_or(0))?;
        for head in 1..self.site.shape(x).heads {
            let parts = product(head, self.expert.unwrap_or(head))?;
            result.iter_mut().zip(parts).for_each(|(row, part)| row.extend(part));
        }
        Ok(result)
    }

    /// Moves the `gradients` at these nodes, whose operands are all at hand, back to the values that they read. Those
    /// at nodes that read nothing stay.
    pub fn backward(self, nodes: &[ValueId], gradients: &mut Values) -> Result<()> {
        for &id in nodes.iter().rev() {
            check_cancelled()?;
            let op = self.site.op(id);
            let operands = op.inputs();
            let Some(gradient) = operands.first().and_then(|_| gradients.remove(&id)) else { continue };
            for (operand, part) in operands.into_iter().zip(op.backward(self, &gradient)?) {
                match gradients.get_mut(&operand) {
                    Some(sums) => sums.iter_mut().zip(&part).for_each(|(sum, row)| accumulate(sum, 1.0, row)),
                    None => drop(gradients.insert(operand, part)),
                }
            }
        }
        Ok(())
    }
}
