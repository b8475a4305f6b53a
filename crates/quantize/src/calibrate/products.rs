//! Fast products for the float evaluator, in f32.

use faer::linalg::matmul::matmul;
use faer::{Accum, MatMut, MatRef, Par};
use millstream_graph::{BankId, Error, Model, Products, Rows, Weights};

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

fn view(elements: &[f32], rows: usize) -> MatRef<'_, f32> {
    MatRef::from_row_major_slice(elements, rows, elements.len() / rows.max(1))
}

fn product(a: MatRef<f32>, b: MatRef<f32>) -> Rows {
    let mut result = vec![0.0; a.nrows() * b.ncols()];
    let out = MatMut::from_row_major_slice_mut(&mut result, a.nrows(), b.ncols());
    matmul(out, Accum::Replace, a, b, 1.0, Par::Seq);
    result.chunks(b.ncols()).map(|row| row.iter().map(|&x| f64::from(x)).collect()).collect()
}

impl Products for FastProducts<'_> {
    fn project(&self, bank: BankId, matrix: usize, x: &[&[f64]]) -> Result<Rows, Error> {
        let (param, mut inputs) = (&self.model[bank].matrices[matrix], narrow(x));
        (self.watch)(bank, matrix, &mut inputs);
        Ok(product(view(&inputs, x.len()), view(&self.weights.read(param)?, param.rows).transpose()))
    }

    fn dots(&self, a: &[&[f64]], b: &[&[f64]]) -> Rows {
        product(view(&narrow(a), a.len()), view(&narrow(b), b.len()).transpose())
    }

    fn mix(&self, weights: &Rows, rows: &[&[f64]]) -> Rows {
        product(view(&narrow(weights), weights.len()), view(&narrow(rows), rows.len()))
    }
}
