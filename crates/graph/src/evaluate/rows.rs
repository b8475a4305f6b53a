//! Rows of f64, and the arithmetic on them that several operators share.

use std::collections::BTreeMap;

use crate::error::Result;
use crate::{Param, ValueId, Weights};

/// One row for each token, holding all heads in order.
pub type Rows = Vec<Vec<f64>>;

/// The rows of some of a graph's values, or the gradients at them.
pub type Values = BTreeMap<ValueId, Rows>;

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

pub(crate) fn zip(a: &Rows, b: &Rows, function: impl Fn(f64, f64) -> f64) -> Rows {
    a.iter().zip(b).map(|(a, b)| a.iter().zip(b).map(|(&a, &b)| function(a, b)).collect()).collect()
}

pub(crate) fn transposed(rows: &Rows) -> Rows {
    let width = rows.first().map_or(0, Vec::len);
    (0..width).map(|column| rows.iter().map(|row| row[column]).collect()).collect()
}

pub(crate) fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

/// `sum += weight × x`, over the length of the shorter.
pub(crate) fn accumulate(sum: &mut [f64], weight: f64, x: &[f64]) {
    sum.iter_mut().zip(x).for_each(|(sum, x)| *sum += weight * x);
}

pub(crate) fn soft_cap(x: f64, cap: Option<f32>) -> f64 {
    cap.map(f64::from).map_or(x, |cap| cap * (x / cap).tanh())
}

pub(crate) fn soft_cap_slope(x: f64, cap: Option<f32>) -> f64 {
    cap.map(f64::from).map_or(1.0, |cap| 1.0 - (x / cap).tanh().powi(2))
}

/// The gradient at the scores, given that at the `shares` which they became.
pub(crate) fn softmax_backward(shares: &[f64], gradient: &[f64]) -> Vec<f64> {
    let mean = dot(shares, gradient);
    shares.iter().zip(gradient).map(|(share, gradient)| share * (gradient - mean)).collect()
}

pub(crate) fn softmax(x: &[f64]) -> Vec<f64> {
    let max = x.iter().copied().fold(f64::NEG_INFINITY, f64::max);
    let powers: Vec<_> = x.iter().map(|x| (x - max).exp()).collect();
    let sum: f64 = powers.iter().sum();
    powers.into_iter().map(|power| power / sum).collect()
}
