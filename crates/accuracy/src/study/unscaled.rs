//! A calibrated image's matrices without the channel scales that were folded into them, so that they take the checkpoint's
//! own inputs.

use std::collections::HashMap;
use std::ops::Range;

use millstream_graph::{Error, Param, Weights};

use crate::float::FloatModel;

/// Rounds of fitting the columns' scales, and then the rows'.
const ROUNDS: usize = 3;

/// An image does not say what its scales were, so they are found again by least squares.
pub(super) struct Unscaled<'a> {
    exact: FloatModel<'a>,
    rounded: FloatModel<'a>,
    /// The checkpoint's view for each of the image's matrices.
    originals: HashMap<&'a Param, &'a Param>,
}

impl<'a> Unscaled<'a> {
    pub(super) fn new(exact: FloatModel<'a>, rounded: FloatModel<'a>) -> Self {
        let matrices = |of: FloatModel<'a>| of.model.banks.iter().flat_map(|bank| &bank.matrices);
        Self { exact, rounded, originals: matrices(rounded).zip(matrices(exact)).collect() }
    }
}

/// Divides the weights in each `line`, such as a column, by the multiple of the `original` ones that they are.
fn unscale(weights: &mut [f32], original: &[f32], lines: usize, line: impl Fn(usize) -> usize) {
    let mut sums = vec![(0.0, 0.0); lines];
    for (at, (weight, original)) in weights.iter().zip(original).enumerate() {
        let (products, squares) = &mut sums[line(at)];
        (*products, *squares) = (*products + weight * original, *squares + original * original);
    }
    let factor = |(products, squares): (f32, f32)| if products > 0.0 { squares / products } else { 1.0 };
    let factors = Vec::from_iter(sums.into_iter().map(factor));
    weights.iter_mut().enumerate().for_each(|(at, weight)| *weight *= factors[line(at)]);
}

impl Weights for Unscaled<'_> {
    fn read_rows(&self, param: &Param, rows: Range<usize>, out: &mut [f32]) -> Result<(), Error> {
        let Some(original) = self.originals.get(param) else {
            return self.exact.weights.read_rows(param, rows, out);
        };
        let (mut weights, original) = (self.rounded.weights.read(param)?, self.exact.weights.read(original)?);
        for _ in 0..ROUNDS {
            unscale(&mut weights, &original, param.cols, |at| at % param.cols);
            unscale(&mut weights, &original, param.rows, |at| at / param.cols);
        }
        out.copy_from_slice(&weights[rows.start * param.cols..rows.end * param.cols]);
        Ok(())
    }
}
