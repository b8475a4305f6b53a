//! What each matrix is expected to cost the model in each format, without fitting it.

use std::ops::Range;

use borsh::{BorshDeserialize, BorshSerialize};
use millstream_graph::{BankId, Model};
use millstream_isa::Format;
use millstream_isa::format::TILE_ROWS;
use rayon::prelude::*;

use super::fitting::Fitting;
use super::moments::{Inputs, energies};
use super::rows::{batches, is_exact};
use super::siblings::Siblings;
use crate::{Error, Precision, feedback};

/// Rows that are really rounded, to see what share of a row's energy each format loses.
const SAMPLE_ROWS: usize = 2 * TILE_ROWS;
const FORMATS: usize = Precision::WEIGHT_FORMATS.len();

/// The mean KL that a bank is expected to add, by the second-order term.
#[derive(Clone, BorshSerialize, BorshDeserialize)]
pub struct Sensitivity {
    /// For each tile's rows in all its matrices, and for each of [`Precision::WEIGHT_FORMATS`].
    tiles: Vec<[f32; FORMATS]>,
}

impl Sensitivity {
    /// Of some `rows`, which start on a tile, in one format.
    pub fn kl(&self, rows: Range<usize>, format: Format) -> f64 {
        let tiles = &self.tiles[rows.start / TILE_ROWS..rows.end.div_ceil(TILE_ROWS)];
        let place = Precision::WEIGHT_FORMATS.iter().position(|&known| known == format);
        place.map_or(0.0, |place| tiles.iter().map(|costs| f64::from(costs[place])).sum())
    }
}

/// Of each of some siblings. Matrices that are simply rounded add nothing, since the text hardly reaches them.
pub(super) fn sensitivities(
    model: &Model,
    fitting: &Fitting,
    siblings: &Siblings,
) -> Result<Vec<Sensitivity>, Error> {
    let nothing =
        |bank: BankId| Sensitivity { tiles: vec![[0.0; FORMATS]; model[bank].outputs().div_ceil(TILE_ROWS)] };
    let mut all = Vec::from_iter(siblings.banks().map(nothing));
    for matrix in 0..model[siblings.eldest()].matrices.len() {
        let Some(inputs) = fitting.inputs(siblings, matrix)? else { continue };
        for (bank, sensitivity) in siblings.banks().zip(&mut all) {
            let (rows, cols) = (model[bank].outputs(), model[bank].inputs());
            let shares = lost_shares(fitting, bank, matrix, rows, &inputs)?;
            let costs = fitting.row_costs(bank, matrix)?;
            for batch in batches(0..rows) {
                for (row, energy) in batch.clone().zip(energies(&fitting.rows(bank, matrix, batch)?, cols)) {
                    let sums = sensitivity.tiles[row / TILE_ROWS].iter_mut();
                    sums.zip(&shares).for_each(|(sum, share)| *sum += costs[row] * energy * share);
                }
            }
        }
    }
    Ok(all)
}

/// For each format, what rounding a row costs by the inputs' factor, for each unit of the row's energy.
fn lost_shares(
    fitting: &Fitting,
    bank: BankId,
    matrix: usize,
    rows: usize,
    inputs: &Inputs,
) -> Result<Vec<f32>, Error> {
    let (cols, mut sample) = (inputs.factor.order.len(), Vec::new());
    for row in (0..rows).step_by(rows.div_ceil(SAMPLE_ROWS)) {
        let weights = fitting.rows(bank, matrix, row..row + 1)?;
        // By a power of two, so that every row counts about alike and exact weights stay exact.
        let norm = energies(&weights, cols)[0].sqrt().max(f32::MIN_POSITIVE).log2().round().exp2();
        sample.extend(weights.iter().map(|weight| weight / norm));
    }
    let energy = energies(&sample, sample.len())[0].max(f32::MIN_POSITIVE);
    let lost = |format: Format| match format.has_group_scales() && !is_exact(format, &sample, cols) {
        true => feedback::loss(format, &inputs.factor, &sample) as f32 / energy,
        false => 0.0,
    };
    Ok(Precision::WEIGHT_FORMATS.into_par_iter().map(lost).collect())
}
