//! Reads a matrix a few rows at a time.

use std::ops::Range;

use millstream_graph::{Param, Weights};
use millstream_io::check_cancelled;
use millstream_isa::Format;
use millstream_isa::format::TILE_ROWS;

use crate::pack::unpack_rows;
use crate::{Error, Precision, pack_rows};

/// Rows that are read at once: a whole number of tiles.
const BATCH_ROWS: usize = 1024;
/// A weight that comes back within this share of itself was held exactly, but for f32's own rounding.
const EXACTLY: f32 = 1e-6;

pub(super) fn batches(rows: Range<usize>) -> impl Iterator<Item = Range<usize>> {
    rows.clone().step_by(BATCH_ROWS).map(move |first| first..rows.end.min(first + BATCH_ROWS))
}

pub(super) fn read_rows(weights: &dyn Weights, param: &Param, rows: Range<usize>) -> Result<Vec<f32>, Error> {
    check_cancelled()?;
    let mut elements = vec![0.0; rows.len() * param.cols];
    weights.read_rows(param, rows, &mut elements)?;
    Ok(elements)
}

pub(super) fn mean_row(weights: &dyn Weights, param: &Param) -> Result<Vec<f32>, Error> {
    let mut sums = vec![0.0; param.cols];
    for rows in batches(0..param.rows) {
        for row in read_rows(weights, param, rows)?.chunks(param.cols) {
            sums.iter_mut().zip(row).for_each(|(sum, &weight)| *sum += f64::from(weight));
        }
    }
    Ok(sums.iter().map(|sum| (sum / param.rows as f64) as f32).collect())
}

/// A trellis has no path for most runs of levels.
fn can_be_exact(format: Format) -> bool {
    format.has_group_scales() && !format.is_trellis()
}

/// Whether plain rounding to `format` loses nothing of these rows.
pub(super) fn is_exact(format: Format, rows: &[f32], cols: usize) -> bool {
    can_be_exact(format)
        && rows.chunks(TILE_ROWS * cols).all(|rows| {
            let back = unpack_rows(format, &pack_rows(format, rows, cols), rows.len() / cols, cols);
            back.iter().zip(rows).all(|(back, weight)| (back - weight).abs() <= EXACTLY * weight.abs())
        })
}

/// Whether a matrix starts as one of a ternary or MXFP4 checkpoint does.
pub(super) fn is_exact_in_any(weights: &dyn Weights, param: &Param) -> Result<bool, Error> {
    let rows = read_rows(weights, param, 0..param.rows.min(TILE_ROWS))?;
    let mut narrow = Precision::WEIGHT_FORMATS.into_iter().filter(|&format| can_be_exact(format));
    Ok(rows.iter().any(|&weight| weight != 0.0) && narrow.any(|format| is_exact(format, &rows, param.cols)))
}
