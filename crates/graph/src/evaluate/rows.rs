//! Rows of f64, and the arithmetic on them that several operators share.

use crate::error::Result;
use crate::{Param, Weights};

/// One row for each token, holding all heads in order.
pub type Rows = Vec<Vec<f64>>;

pub(crate) fn read_row(weights: &dyn Weights, param: &Param, row: usize) -> Result<Vec<f64>> {
    let mut elements = vec![0.0; param.cols];
    weights.read_rows(param, row..row + 1, &mut elements)?;
    Ok(widen(elements))
}

pub(crate) fn widen(elements: Vec<f32>) -> Vec<f64> {
    elements.into_iter().map(f64::from).collect()
}

pub(crate) fn map(rows: &Rows, function: impl Fn(f64) -> f64) -> Rows {
    rows.iter().map(|row| row.iter().map(|&x| function(x)).collect()).collect()
}

pub(crate) fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

/// `sum += weight × x`, over the length of `sum`.
pub(crate) fn accumulate(sum: &mut [f64], weight: f64, x: &[f64]) {
    sum.iter_mut().zip(x).for_each(|(sum, x)| *sum += weight * x);
}

pub(crate) fn soft_cap(x: f64, cap: Option<f32>) -> f64 {
    cap.map(f64::from).map_or(x, |cap| cap * (x / cap).tanh())
}

pub(crate) fn softmax(x: &[f64]) -> Vec<f64> {
    let max = x.iter().copied().fold(f64::NEG_INFINITY, f64::max);
    let powers: Vec<_> = x.iter().map(|x| (x - max).exp()).collect();
    let sum: f64 = powers.iter().sum();
    powers.into_iter().map(|power| power / sum).collect()
}
