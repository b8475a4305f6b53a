//! The matrix products of an evaluation, which are most of its work.

use millstream_io::check_cancelled;

use super::rows::{Rows, accumulate, dot, read_row};
use crate::Weights;
use crate::error::Result;
use crate::model::Model;
use crate::value::BankId;

/// Multiplies matrices for a [`Pass`](super::Pass), and sees every input that meets a weight.
pub trait Products {
    /// Each row of `x` times one matrix of a bank.
    fn project(&self, bank: BankId, matrix: usize, x: &[&[f64]]) -> Result<Rows>;

    /// The gradient at each row of `x`, given that at its [product](Self::project).
    fn project_back(&self, bank: BankId, matrix: usize, x: &[&[f64]], gradient: &[&[f64]]) -> Result<Rows>;

    /// For each row of `a`, its dot product with each row of `b`.
    fn dots(&self, a: &[&[f64]], b: &[&[f64]]) -> Rows;

    /// For each row of `weights`, that mixture of the `rows`, of which there is at least one.
    fn mix(&self, weights: &Rows, rows: &[&[f64]]) -> Rows;
}

/// In f64, with only one row of weights in memory at a time.
pub struct PlainProducts<'a> {
    /// The model.
    pub model: &'a Model,
    /// The source of its matrices.
    pub weights: &'a dyn Weights,
}

impl Products for PlainProducts<'_> {
    fn project(&self, bank: BankId, matrix: usize, x: &[&[f64]]) -> Result<Rows> {
        let matrix = &self.model[bank].matrices[matrix];
        let mut result = vec![Vec::new(); x.len()];
        for row in 0..matrix.rows {
            check_cancelled()?;
            let weights = read_row(self.weights, matrix, row)?;
            result.iter_mut().zip(x).for_each(|(result, x)| result.push(dot(&weights, x)));
        }
        Ok(result)
    }

    fn project_back(&self, bank: BankId, matrix: usize, _: &[&[f64]], gradient: &[&[f64]]) -> Result<Rows> {
        let matrix = &self.model[bank].matrices[matrix];
        let mut result = vec![vec![0.0; matrix.cols]; gradient.len()];
        for row in 0..matrix.rows {
            check_cancelled()?;
            let weights = read_row(self.weights, matrix, row)?;
            result
                .iter_mut()
                .zip(gradient)
                .for_each(|(sum, gradient)| accumulate(sum, gradient[row], &weights));
        }
        Ok(result)
    }

    fn dots(&self, a: &[&[f64]], b: &[&[f64]]) -> Rows {
        a.iter().map(|a| b.iter().map(|b| dot(a, b)).collect()).collect()
    }

    fn mix(&self, weights: &Rows, rows: &[&[f64]]) -> Rows {
        let mixture = |weights: &Vec<f64>| {
            let mut sum = vec![0.0; rows[0].len()];
            weights.iter().zip(rows).for_each(|(&weight, row)| accumulate(&mut sum, weight, row));
            sum
        };
        weights.iter().map(mixture).collect()
    }
}
