//! Reads a checkpoint's numbers.

use std::ops::Range;

use millstream_graph::{Param, Transform, Weights};
use millstream_io::check_cancelled;

use super::{Checkpoint, PIECE_ELEMENTS};
use crate::error::{Error, Result};
use crate::tensor::{Extent, Tensor};

/// Rows are read in tiles of this shape, so that a tensor that is stored by columns stays in the processor's cache.
const TILE_ROWS: usize = 16;
const TILE_COLS: usize = 512;

impl Weights for Checkpoint {
    fn read_rows(
        &self,
        param: &Param,
        rows: Range<usize>,
        out: &mut [f32],
    ) -> std::result::Result<(), millstream_graph::Error> {
        self.decode_rows(param, rows, out).map_err(|error| millstream_graph::Error::Weights(Box::new(error)))
    }

    /// Lets the system drop a parameter's pages from this process. It can still be read afterwards.
    fn release(&self, param: &Param) {
        if let (Ok(tensor), Some(span)) = (self.locate(param), param.span()) {
            tensor.elements.extents(span).iter().for_each(Extent::release);
        }
    }
}

impl Checkpoint {
    fn decode_rows(&self, param: &Param, rows: Range<usize>, out: &mut [f32]) -> Result<()> {
        let tensor = self.locate(param)?;
        let fits = rows.end <= param.rows && rows.len().checked_mul(param.cols) == Some(out.len());
        let Some(span) = param.span().filter(|_| fits) else {
            let shape = [param.rows, param.cols];
            return Err(Error::View { tensor: param.tensor.clone(), shape, rows, elements: out.len() });
        };
        let transform = self.transform_left_to_do(param);
        let mut fault = Ok(());
        for (first, out) in rows.step_by(TILE_ROWS).zip(out.chunks_mut(TILE_ROWS * param.cols)) {
            read_in_tiles(tensor, param, first, out);
            if let Some(at) = transform_finite(transform, out) {
                let value = if out[at].is_nan() { "NaN" } else { "an infinite value" };
                fault = Err(tensor.error(format!(
                    "gives {value} at element {}; delete the file and download it again, or export the model again",
                    param.index(first + at / param.cols, at % param.cols)
                )));
                break;
            }
        }
        tensor.elements.extents(span).iter().try_for_each(|extent| extent.file.check_unchanged()).and(fault)
    }

    fn transform_left_to_do(&self, param: &Param) -> Transform {
        match param.transform {
            // llama.cpp's converter has done these.
            Transform::OnePlus | Transform::NegExp if self.gguf().is_some() => Transform::Plain,
            transform => transform,
        }
    }

    /// Whether two tensors are stored with one shape and the same values, in whatever types.
    pub(crate) fn are_equal(&self, one: &str, other: &str) -> Result<bool> {
        let readable = |name| self.tensor(name).filter(|tensor| tensor.elements.problem().is_none());
        let (Some(one), Some(other)) = (readable(one), readable(other)) else { return Ok(false) };
        if one.shape != other.shape {
            return Ok(false);
        }
        let are_alike =
            one.elements.plain_type().is_some_and(|element| Some(element) == other.elements.plain_type());
        for start in (0..one.len()).step_by(PIECE_ELEMENTS) {
            check_cancelled()?;
            let piece = start..one.len().min(start + PIECE_ELEMENTS);
            let [ours, theirs] = [one, other].map(|tensor| tensor.elements.extents(piece.clone()));
            let values = |tensor: &Tensor| {
                let mut values = vec![0.0; piece.len()];
                tensor.elements.read(start, 1, &mut values);
                values
            };
            if !(are_alike && ours[0].bytes() == theirs[0].bytes()) && values(one) != values(other) {
                return Ok(false);
            }
            ours.iter().chain(&theirs).for_each(Extent::release);
        }
        Ok(true)
    }
}

/// Fills `out` with a view's rows, from `first` on.
fn read_in_tiles(tensor: &Tensor, param: &Param, first: usize, out: &mut [f32]) {
    for col in (0..param.cols).step_by(TILE_COLS) {
        for (row, out) in (first..).zip(out.chunks_exact_mut(param.cols)) {
            let out = &mut out[col..param.cols.min(col + TILE_COLS)];
            tensor.elements.read(param.index(row, col), param.strides.col_stride, out);
        }
    }
}

/// Applies a transform, unless a value is not finite before or after it. Returns the place of the first such.
fn transform_finite(transform: Transform, values: &mut [f32]) -> Option<usize> {
    let bad = first_not_finite(values);
    if bad.is_some() || transform == Transform::Plain {
        return bad;
    }
    values.iter_mut().for_each(|value| *value = transform.apply(*value));
    first_not_finite(values)
}

fn first_not_finite(values: &[f32]) -> Option<usize> {
    // A pass with no early exit is vectorised, and it almost always settles the matter.
    let all_finite = values.iter().fold(true, |all, value| all & value.is_finite());
    if all_finite { None } else { values.iter().position(|value| !value.is_finite()) }
}
