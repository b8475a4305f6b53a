//! Second moments, factored so that errors can be fed back.
//!
//! With moments `U·D·Uᵀ`, where `U` is lower triangular with ones on its diagonal, an error `e` costs `Σₖ Dₖ·(Σⱼ Uⱼₖ·eⱼ)²`.
//! Going from the last variable to the first leaves one free choice in each term.

use std::io::{Read, Write};

use borsh::{BorshDeserialize, BorshSerialize};
use millstream_isa::{Format, GROUP};

use crate::group::fixed_place;
use crate::linalg::Matrix;

/// `U` and `D`, for moments whose trace is 1.
pub(crate) struct Factor {
    /// The variable at each place, from the least to the most active.
    pub(crate) order: Vec<usize>,
    /// `U` below its diagonal: the share of the error at each place that goes to each earlier one.
    pub(crate) spread: Matrix,
    /// `D`: what the error that is left at each place costs.
    pub(crate) importance: Vec<f32>,
}

/// Which variables must stay side by side.
#[derive(Clone, Copy)]
pub(crate) enum Ordering {
    /// A matrix's columns, which share a scale in groups.
    ByGroup,
    /// Its rows.
    Singly,
}

/// Of the positive values; zero if there is none.
pub(crate) fn median(values: impl Iterator<Item = f32>) -> f32 {
    let mut values: Vec<f32> = values.filter(|&value| value > 0.0).collect();
    values.sort_by(f32::total_cmp);
    values.get(values.len() / 2).copied().unwrap_or(0.0)
}

impl Factor {
    /// From the lower triangle of some `moments`, divided by `total`. `damping` is added to the diagonal, as a share of its
    /// median. `None` if they say nothing: all zero, or beyond f32.
    pub(crate) fn of(moments: &Matrix, total: f32, ordering: Ordering, damping: f32) -> Option<Self> {
        let size = moments.rows();
        let activity = Vec::from_iter((0..size).map(|at| moments[(at, at)] / total));
        let together = if matches!(ordering, Ordering::ByGroup) { GROUP } else { 1 };
        let mean = |run: &[f32]| run.iter().sum::<f32>() / run.len() as f32;
        let of_run = Vec::from_iter(activity.chunks(together).map(mean));
        let mut order = Vec::from_iter(0..size);
        // Only a trellis minds the order within a group, so its order serves every format.
        order.chunks_mut(together).for_each(|run| run.sort_by_key(|&col| fixed_place(Format::W3, col)));
        order.sort_by(|a, b| of_run[a / together].total_cmp(&of_run[b / together]));
        let damping = damping * median(activity.into_iter());
        let factor = |damping: f32| {
            let element = |j: usize, k: usize| {
                let (a, b) = (order[j], order[k]);
                moments[(a.max(b), a.min(b))] / total + if j == k { damping } else { 0.0 }
            };
            Matrix::from_fn(size, size, |j, k| if j < k { 0.0 } else { element(j, k) }).cholesky()
        };
        // Rounding can leave the moments of very uneven inputs short of positive.
        let mut spread = [1.0, 30.0, 1000.0].into_iter().find_map(|more| factor(damping * more))?;
        let mut importance = Vec::new();
        for (k, column) in spread.columns_mut().enumerate() {
            let pivot = column[k];
            importance.push(pivot * pivot);
            column[..=k].fill(0.0);
            column[k..].iter_mut().for_each(|share| *share /= pivot);
        }
        let is_finite = spread.elements().iter().all(|share| share.is_finite());
        is_finite.then_some(Self { order, spread, importance })
    }

    /// Becomes the factor of the same variables, each multiplied by its `gain`.
    pub(crate) fn rescale(&mut self, gain: impl Fn(usize) -> f32) {
        let gains = Vec::from_iter(self.order.iter().map(|&variable| gain(variable)));
        for (k, column) in self.spread.columns_mut().enumerate() {
            column[k..].iter_mut().zip(&gains[k..]).for_each(|(share, gain)| *share *= gain / gains[k]);
            self.importance[k] *= gains[k] * gains[k];
        }
    }

    /// `products × moments⁻¹`: from the products of some targets with the variables, a row for each target, the
    /// coefficients of least squares.
    pub(crate) fn regress(&self, products: &Matrix) -> Matrix {
        let (targets, size) = (products.rows(), self.order.len());
        let mut ordered = Matrix::from_fn(targets, size, |target, k| products[(target, self.order[k])]);
        ordered.divide_by_triangle(self.spread.view(), true);
        for (column, importance) in ordered.columns_mut().zip(&self.importance) {
            column.iter_mut().for_each(|element| *element /= importance);
        }
        ordered.divide_by_triangle(self.spread.view(), false);
        let places = self.places();
        Matrix::from_fn(targets, size, |target, variable| ordered[(target, places[variable])])
    }

    /// The place of each variable.
    pub(crate) fn places(&self) -> Vec<usize> {
        let mut places = vec![0; self.order.len()];
        self.order.iter().enumerate().for_each(|(place, &variable)| places[variable] = place);
        places
    }
}

/// Only what lies below the diagonal is kept.
impl BorshSerialize for Factor {
    fn serialize<W: Write>(&self, out: &mut W) -> std::io::Result<()> {
        (&self.order, &self.importance).serialize(out)?;
        self.spread.columns().enumerate().try_for_each(|(k, column)| column[k + 1..].serialize(out))
    }
}

impl BorshDeserialize for Factor {
    fn deserialize_reader<R: Read>(reader: &mut R) -> std::io::Result<Self> {
        let (order, importance) = <(Vec<usize>, Vec<f32>)>::deserialize_reader(reader)?;
        let mut spread = Matrix::zeros(order.len(), order.len());
        for (k, column) in spread.columns_mut().enumerate() {
            let below = Vec::<f32>::deserialize_reader(reader)?;
            column[k + 1..].iter_mut().zip(below).for_each(|(share, stored)| *share = stored);
        }
        Ok(Self { order, spread, importance })
    }
}

#[test]
fn regression_recovers_the_coefficients_in_any_scale() {
    let (size, samples) = (150, 600);
    let noise = |a: usize, b: usize| ((a * a * 31 + b * b * 17 + a * b * 7) % 1009) as f32 / 504.0 - 1.0;
    let gain = |variable: usize| 1.0 + (variable % 3) as f32;
    let x =
        Matrix::from_fn(size, samples, |j, at| (1 + j % 5) as f32 * (noise(j, at) + 0.5 * noise(j / 2, at)));
    let mut moments = Matrix::zeros(size, size);
    moments.add_gram(x.view());
    let mut factor = Factor::of(&moments, 1.0, Ordering::ByGroup, 0.0).unwrap();
    factor.rescale(gain);
    let factor: Factor = borsh::from_slice(&borsh::to_vec(&factor).unwrap()).unwrap();

    let x = Matrix::from_fn(size, samples, |j, at| gain(j) * x[(j, at)]);
    let truth = Matrix::from_fn(3, size, |target, j| noise(target + 500, j));
    let products = Matrix::product(Matrix::product(truth.view(), x.view()).view(), x.view().transposed());
    let found = factor.regress(&products);
    assert!(found.elements().iter().zip(truth.elements()).all(|(found, truth)| (found - truth).abs() < 0.01));
}
