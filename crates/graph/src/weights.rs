//! The source of a model's numbers.

use std::ops::Range;

use crate::{Error, Param};

/// Supplies the elements of parameters.
pub trait Weights: Sync {
    /// Fills `out`, which holds exactly `rows.len() × param.cols` elements, with those rows of the view,
    /// its strides and transform applied. Every element is finite.
    fn read_rows(&self, param: &Param, rows: Range<usize>, out: &mut [f32]) -> Result<(), Error>;

    /// Says that a parameter will not be read again soon, so its memory may be given back.
    fn release(&self, _param: &Param) {}

    /// The whole view in row order. Meant for small parameters.
    fn read(&self, param: &Param) -> Result<Vec<f32>, Error> {
        let mut elements = vec![0.0; param.elements()];
        self.read_rows(param, 0..param.rows, &mut elements)?;
        Ok(elements)
    }
}
