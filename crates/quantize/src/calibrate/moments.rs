//! What the text shows of some matrices that share their inputs: the second moments of those, and of the gradients at
//! each one's outputs. Their Kronecker product stands for the Hessian of the model's KL.

use std::ops::Range;

use borsh::{BorshDeserialize, BorshSerialize};
use millstream_isa::format::TILE_ROWS;
use rayon::prelude::*;

use super::text::Worth;
use crate::factor::{Factor, Ordering, median};
use crate::feedback::row_importance;
use crate::linalg::{Matrix, View};

/// A matrix to which the given text brings fewer distinct inputs than this, as to a rare expert, is simply rounded.
const LEAST_INPUTS: f32 = 128.0;
/// A token may count for as many typical ones among the inputs. A window's first, which most attention goes to, does.
const LOUDEST_INPUT: f32 = 512.0;
/// Among the gradients, which are far noisier, it may count for so many of the mean.
const LOUDEST_GRADIENT: f32 = 4.0;
/// The most rows whose gradients are correlated with one another.
const MOST_BLOCK_ROWS: usize = 2048;

/// Added to the moments' diagonal, as a share of its median. Few samples show correlations that are not there, so there is
/// a second share for each variable per distinct sample.
struct Damping(f32, f32);
const INPUT_DAMPING: Damping = Damping(0.01, 2.0);
const OUTPUT_DAMPING: Damping = Damping(0.1, 8.0);

impl Damping {
    fn share(&self, variables: usize, distinct: f32) -> f32 {
        self.0 + self.1 * variables as f32 / distinct
    }
}

/// What is learnt of the inputs.
#[derive(BorshSerialize, BorshDeserialize)]
pub(super) struct Inputs {
    pub(super) factor: Factor,
    /// What each token counted for in it, window after window.
    pub(super) token_weights: Vec<f32>,
}

/// What is learnt of one matrix's outputs.
#[derive(Default, BorshSerialize, BorshDeserialize)]
pub(super) struct Outputs {
    /// For each of its [`blocks`] of rows. A head has none.
    pub(super) factors: Vec<Option<Factor>>,
    /// For each row, the mean KL for a unit of its error by the inputs' factor.
    pub(super) row_costs: Vec<f32>,
}

/// Runs of whole tiles, as even as can be.
pub(super) fn blocks(rows: usize) -> impl Iterator<Item = Range<usize>> {
    let size = rows.div_ceil(rows.div_ceil(MOST_BLOCK_ROWS)).next_multiple_of(TILE_ROWS);
    (0..rows).step_by(size).map(move |first| first..rows.min(first + size))
}

pub(super) fn energies(rows: &[f32], width: usize) -> Vec<f32> {
    rows.chunks(width).map(|row| row.iter().map(|x| x * x).sum()).collect()
}

fn mean(values: &[f32]) -> f32 {
    values.iter().sum::<f32>() / values.len() as f32
}

/// The factor that brings `value` down to `most`, if it is above.
fn cap(value: f32, most: f32) -> f32 {
    if value > most { most / value } else { 1.0 }
}

/// Each row times the root of its weight, so that its square has that weight.
fn weighted(rows: &[f32], weights: &[f32]) -> Vec<f32> {
    let mut rows = rows.to_vec();
    let width = rows.len() / weights.len();
    for (row, weight) in rows.chunks_mut(width).zip(weights) {
        let root = weight.sqrt();
        row.iter_mut().for_each(|x| *x *= root);
    }
    rows
}

fn trace(moments: &Matrix) -> f32 {
    (0..moments.rows()).map(|at| moments[(at, at)]).sum()
}

/// The moments of some inputs so far.
pub(super) struct InputMoments {
    moments: Matrix,
    token_weights: Vec<f32>,
    distinct: f32,
    distinct_given: f32,
}

/// How loud each token of a window is at a matrix's inputs.
pub(super) struct Loudness {
    energies: Vec<f32>,
    /// The most that this energy times the gradient's may count for.
    ceiling: f32,
}

impl InputMoments {
    pub(super) fn new(cols: usize) -> Self {
        Self {
            moments: Matrix::zeros(cols, cols),
            token_weights: Vec::new(),
            distinct: 0.0,
            distinct_given: 0.0,
        }
    }

    /// Adds one window's `rows`, each by the energy of the gradients that its products have, and by the mean of those too,
    /// since one token's is mostly chance.
    pub(super) fn add(&mut self, rows: &[f32], gradient_energies: &[f32], worth: Worth) -> Loudness {
        let energies = energies(rows, self.moments.rows());
        let (typical, mean) = (median(energies.iter().copied()), mean(gradient_energies));
        let weight = |(gradient, &energy): (&f32, &f32)| gradient + mean * cap(energy, typical);
        let mut weights = Vec::from_iter(gradient_energies.iter().zip(&energies).map(weight));
        let ceiling =
            LOUDEST_INPUT * median(weights.iter().zip(&energies).map(|(weight, energy)| weight * energy));
        weights
            .iter_mut()
            .zip(&energies)
            .for_each(|(weight, energy)| *weight *= cap(*weight * energy, ceiling));
        self.moments.add_gram(View::of_columns(&weighted(rows, &weights), self.moments.rows()));
        self.distinct += weights.len() as f32 * worth.novelty;
        self.distinct_given += weights.len() as f32 * if worth.is_given { worth.novelty } else { 0.0 };
        self.token_weights.extend(weights);
        Loudness { energies, ceiling }
    }

    pub(super) fn distinct(&self) -> f32 {
        self.distinct
    }

    /// `None` if they are too few, or say nothing.
    pub(super) fn finish(self) -> Option<Inputs> {
        let total = Some(trace(&self.moments))
            .filter(|total| total.is_normal() && self.distinct_given >= LEAST_INPUTS)?;
        let damping = INPUT_DAMPING.share(self.moments.rows(), self.distinct);
        Some(Inputs {
            factor: Factor::of(&self.moments, total, Ordering::ByGroup, damping)?,
            token_weights: self.token_weights.iter().map(|weight| weight / total).collect(),
        })
    }
}

impl Loudness {
    /// The trace of the Fisher information that these tokens give a matrix, as far as each may count.
    pub(super) fn information(&self, gradient_energies: &[f32]) -> f32 {
        self.energies
            .iter()
            .zip(gradient_energies)
            .map(|(x, gradient)| (x * gradient).min(self.ceiling))
            .sum()
    }
}

/// The moments of the gradients at one matrix's outputs so far.
pub(super) struct OutputMoments {
    rows: usize,
    blocks: Vec<(Range<usize>, Matrix)>,
    information: f32,
}

impl OutputMoments {
    pub(super) fn new(rows: usize) -> Self {
        let block = |rows: Range<usize>| (rows.clone(), Matrix::zeros(rows.len(), rows.len()));
        Self { rows, blocks: blocks(rows).map(block).collect(), information: 0.0 }
    }

    pub(super) fn add(&mut self, gradients: &[f32], gradient_energies: &[f32], inputs: &Loudness) {
        let products =
            Vec::from_iter(inputs.energies.iter().zip(gradient_energies).map(|(x, gradient)| x * gradient));
        let ceiling = LOUDEST_GRADIENT * mean(&products);
        let weights =
            Vec::from_iter(inputs.energies.iter().zip(&products).map(|(x, &both)| x * cap(both, ceiling)));
        let gradients = weighted(gradients, &weights);
        for (rows, moments) in &mut self.blocks {
            moments.add_gram(View::of_columns(&gradients, self.rows).part(rows.clone(), 0..weights.len()));
        }
        self.information += inputs.information(gradient_energies);
    }

    /// For so many `distinct` inputs, of a text with so many scored `positions`.
    pub(super) fn finish(self, distinct: f32, positions: f32) -> Outputs {
        let total: f32 = self.blocks.iter().map(|(_, moments)| trace(moments)).sum();
        let factor = |(rows, moments): &(Range<usize>, Matrix)| {
            Factor::of(moments, total, Ordering::Singly, OUTPUT_DAMPING.share(rows.len(), distinct))
        };
        let factors: Vec<Option<Factor>> = self.blocks.par_iter().map(factor).collect();
        let mut row_costs = Vec::new();
        for ((rows, _), factor) in self.blocks.iter().zip(&factors) {
            let importance = factor.as_ref().map_or_else(|| vec![0.0; rows.len()], row_importance);
            row_costs.extend(importance.iter().map(|share| share * self.information / positions / 2.0));
        }
        Outputs { factors, row_costs }
    }
}
