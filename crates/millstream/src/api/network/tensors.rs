//! A network's weights, in memory.

use std::collections::HashMap;
use std::ops::Range;

use millstream_graph::{Param, Weights};

use crate::{Error, Result};

#[derive(Default)]
pub(super) struct Tensors(HashMap<String, Vec<f32>>);

impl Tensors {
    /// Keeps elements, which must be whole rows of `cols`, under a name of their own.
    pub(super) fn add(&mut self, what: &str, elements: &[f32], cols: usize) -> Result<Param> {
        if let Some(index) = elements.iter().position(|element| !element.is_finite()) {
            return Err(Error::refusal(format!(
                "element {index} of {what} is {}; it must be finite",
                elements[index]
            )));
        }
        let name = format!("{}.{what}", self.0.len());
        self.0.insert(name.clone(), elements.to_vec());
        Ok(Param::matrix(name, elements.len() / cols, cols))
    }
}

impl Weights for Tensors {
    fn read_rows(
        &self,
        param: &Param,
        rows: Range<usize>,
        out: &mut [f32],
    ) -> std::result::Result<(), millstream_graph::Error> {
        out.copy_from_slice(&self.0[&param.tensor][rows.start * param.cols..rows.end * param.cols]);
        Ok(())
    }
}
