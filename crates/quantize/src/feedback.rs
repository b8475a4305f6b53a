//! Rounding with error feedback on both sides, as YAQA does.
//!
//! An error `E` in a matrix costs the model about `tr(G·E·H·Eᵀ)` in KL, where `H` holds the second moments of its inputs and
//! `G` those of the gradients at its outputs. Rows are rounded a few at a time, and those that remain make up for their errors
//! by `G`. Within a row, the remaining columns do so by `H`, as in GPTQ.

use millstream_io::{Cancelled, check_cancelled};
use millstream_isa::format::{self, TILE_ROWS};
use millstream_isa::{Format, GROUP};
use rayon::prelude::*;

use crate::factor::Factor;
use crate::fit::Grid;
use crate::group::{Group, Lanes};
use crate::linalg::Matrix;

/// The rows that share a `G` are rounded in about so many steps. Threads share the rows of a step, so those cannot make up
/// for one another.
const STEPS: usize = 24;

/// Up to a tile's worth of rows, each in a lane.
struct RoundedRows {
    row_scales: Lanes,
    /// For each group.
    scales: Vec<Lanes>,
    /// For each column.
    codes: Vec<[i16; TILE_ROWS]>,
    /// The weights less what stands for them, row by row.
    errors: Vec<f32>,
    /// The sum of what those cost by `H`.
    loss: f64,
}

/// Rounds `weights`, which are at most a tile's rows end to end, by the factor of their `inputs`.
fn round_rows(format: Format, inputs: &Factor, weights: &[f32]) -> RoundedRows {
    let (cols, grid) = (inputs.order.len(), Grid::new(format));
    let mut row_scales = [0.0; TILE_ROWS];
    row_scales.iter_mut().zip(weights.chunks(cols)).for_each(|(scale, row)| *scale = grid.row_scale(row));
    // From here on, weights are in units of their row's scale.
    let originals = Matrix::from_fn(TILE_ROWS, cols, |row, place| match row_scales[row] {
        0.0 => 0.0,
        scale => weights[row * cols + inputs.order[place]] / scale,
    });
    let (mut targets, mut errors) = (originals.clone(), Matrix::zeros(TILE_ROWS, cols));
    let mut rows = RoundedRows {
        row_scales,
        scales: vec![[0.0; TILE_ROWS]; cols.div_ceil(GROUP)],
        codes: vec![[0; TILE_ROWS]; cols],
        errors: vec![0.0; weights.len()],
        loss: 0.0,
    };
    let mut end = cols;
    for columns in inputs.order.chunk_by(|a, b| a / GROUP == b / GROUP).rev() {
        let places = end - columns.len()..end;
        let spread = inputs.spread.view();
        let rounded_errors = errors.view().part(0..TILE_ROWS, end..cols);
        targets.add_product(places.start, rounded_errors, spread.part(end..cols, places.clone()));
        let group = Group {
            originals: &originals.elements().as_chunks().0[places.clone()],
            targets: &targets.elements().as_chunks().0[places.clone()],
            spread: Some(spread.part(places.clone(), places.clone())),
            importance: &inputs.importance[places.clone()],
        };
        let rounded = group.round(format);
        rows.scales[columns[0] / GROUP] = rounded.scales;
        for (k, (&col, error)) in columns.iter().zip(errors.columns_mut().skip(places.start)).enumerate() {
            rows.codes[col] = rounded.codes[k];
            error.copy_from_slice(&rounded.errors[k]);
            for (row, errors) in rows.errors.chunks_mut(cols).enumerate() {
                errors[col] = error[row] * row_scales[row];
            }
        }
        let losses = rounded.losses.iter().zip(row_scales);
        rows.loss += losses.map(|(&loss, scale)| f64::from(loss) * f64::from(scale).powi(2)).sum::<f64>();
        end = places.start;
    }
    rows
}

impl RoundedRows {
    /// Stores each lane as one of a matrix's `rows`.
    fn write(&self, format: Format, rows: &[usize], tiles: &mut [u8]) {
        let tile_bytes = format.tile_bytes(self.codes.len());
        for (lane, row) in rows.iter().enumerate() {
            let (tile, row) = (&mut tiles[row / TILE_ROWS * tile_bytes..][..tile_bytes], row % TILE_ROWS);
            format::set_row_scale(tile, row, self.row_scales[lane]);
            for (block, scales) in self.scales.iter().enumerate() {
                format.set_group_scale(tile, row, block, scales[lane] as i32);
            }
            self.codes
                .iter()
                .enumerate()
                .for_each(|(col, codes)| format.set_code(tile, row, col, codes[lane]));
        }
    }
}

/// What rounding these rows costs by the factor of their `inputs`.
pub(crate) fn loss(format: Format, inputs: &Factor, weights: &[f32]) -> f64 {
    weights.chunks(TILE_ROWS * inputs.order.len()).map(|rows| round_rows(format, inputs, rows).loss).sum()
}

/// Rows that are rounded at once, of so many that share a `G`.
fn step_rows(rows: usize) -> usize {
    (rows / STEPS).max(1).next_multiple_of(TILE_ROWS)
}

/// What the error that is left in each row costs by `G`.
pub(crate) fn row_importance(outputs: &Factor) -> Vec<f32> {
    let step = step_rows(outputs.order.len());
    let of_place = |place: usize| {
        let unanswered =
            (place / step * step..place).map(|k| outputs.spread[(place, k)].powi(2) * outputs.importance[k]);
        outputs.importance[place] + unanswered.sum::<f32>()
    };
    outputs.places().into_iter().map(of_place).collect()
}

/// Packs rows as `pack_rows` does. Without the factor of their `outputs`, no row makes up for another.
pub(crate) fn pack(
    format: Format,
    inputs: &Factor,
    outputs: Option<&Factor>,
    weights: &[f32],
) -> Result<Vec<u8>, Cancelled> {
    let cols = inputs.order.len();
    let rows = weights.len() / cols;
    let order = outputs.map_or_else(|| Vec::from_iter(0..rows), |outputs| outputs.order.clone());
    let step = outputs.map_or(rows, |_| step_rows(rows));
    let mut tiles = vec![0; format.matrix_bytes(rows, cols) as usize];
    // A column for each place of the order.
    let mut errors = Matrix::zeros(cols, rows);
    for first in (0..rows).step_by(step).rev() {
        let places = first..rows.min(first + step);
        let mut offsets = Matrix::zeros(cols, places.len());
        if let Some(spread) = outputs.map(|outputs| outputs.spread.view()) {
            let rounded = errors.view().part(0..cols, places.end..rows);
            offsets.add_product(0, rounded, spread.part(places.end..rows, places.clone()));
            offsets.divide_by_triangle(spread.part(places.clone(), places.clone()), false);
        }
        let originals = order[places.clone()].iter().flat_map(|row| &weights[row * cols..][..cols]);
        let targets =
            Vec::from_iter(originals.zip(offsets.elements()).map(|(weight, offset)| weight + offset));
        let round = |targets| check_cancelled().map(|()| round_rows(format, inputs, targets));
        let rounded: Vec<RoundedRows> =
            targets.par_chunks(TILE_ROWS * cols).map(round).collect::<Result<_, _>>()?;
        let from_targets = rounded.iter().flat_map(|rows| &rows.errors).zip(offsets.elements());
        for (error, (from_target, offset)) in errors.columns_mut().skip(first).flatten().zip(from_targets) {
            *error = from_target - offset;
        }
        for (rounded, rows) in rounded.iter().zip(order[places].chunks(TILE_ROWS)) {
            rounded.write(format, rows, &mut tiles);
        }
    }
    Ok(tiles)
}
