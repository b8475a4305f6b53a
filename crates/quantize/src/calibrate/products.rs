//! Fast products for the float evaluator, in f32.

use millstream_graph::{BankId, Error, Model, Products, Rows, Weights};
use millstream_io::check_cancelled;

use crate::linalg::{Matrix, View};

/// Multiplies on one thread, and shows `watch` the rows that meet each matrix, which it may change.
pub struct FastProducts<'a> {
    /// The model.
    pub model: &'a Model,
    /// The source of its matrices.
    pub weights: &'a dyn Weights,
    /// Gets a bank, the number of its matrix, and the rows end to end.
    pub watch: &'a dyn Fn(BankId, usize, &mut [f32]),
}

pub(super) fn narrow(rows: &[impl AsRef<[f64]>]) -> Vec<f32> {
    let mut elements = Vec::with_capacity(rows.iter().map(|row| row.as_ref().len()).sum());
    rows.iter().for_each(|row| elements.extend(row.as_ref().iter().map(|&x| x as f32)));
    elements
}

/// The columns of `a × b`.
fn product(a: View, b: View) -> Rows {
    Matrix::product(a, b).columns().map(|column| column.iter().map(|&x| f64::from(x)).collect()).collect()
}

/// A matrix whose columns are the `count` rows that lie end to end in `elements`.
fn as_columns(elements: &[f32], count: usize) -> View<'_> {
    View::of_columns(elements, elements.len() / count.max(1))
}

impl Products for FastProducts<'_> {
    fn project(&self, bank: BankId, matrix: usize, x: &[&[f64]]) -> Result<Rows, Error> {
        check_cancelled()?;
        let mut inputs = narrow(x);
        (self.watch)(bank, matrix, &mut inputs);
        let param = &self.model[bank].matrices[matrix];
        let weights = self.weights.read(param)?;
        Ok(product(as_columns(&weights, param.rows).transposed(), View::of_columns(&inputs, param.cols)))
    }

    fn project_back(
        &self,
        bank: BankId,
        matrix: usize,
        _: &[&[f64]],
        gradient: &[&[f64]],
    ) -> Result<Rows, Error> {
        check_cancelled()?;
        let param = &self.model[bank].matrices[matrix];
        let weights = self.weights.read(param)?;
        Ok(product(View::of_columns(&weights, param.cols), View::of_columns(&narrow(gradient), param.rows)))
    }

    fn dots(&self, a: &[&[f64]], b: &[&[f64]]) -> Rows {
        product(as_columns(&narrow(b), b.len()).transposed(), as_columns(&narrow(a), a.len()))
    }

    fn mix(&self, weights: &Rows, rows: &[&[f64]]) -> Rows {
        product(as_columns(&narrow(rows), rows.len()), View::of_columns(&narrow(weights), rows.len()))
    }
}
