//! Tensors whose elements are worked out from a file's bytes only as they are read.
//!
//! A leaf decodes stored numbers. Other nodes scale or rearrange the nodes below them, so that a quantized or converted
//! tensor reads as transformers' own would, and is never in memory as a whole.

mod arranged;
mod packed;
mod scalars;
mod scaled;
mod shard;
mod stored;

use std::fmt::Debug;
use std::ops::Range;
use std::sync::Arc;

pub(crate) use packed::{Coding, E2M1};
use safetensors::Dtype;
pub use scalars::ElementType;
pub(crate) use scalars::{Scalar, Scalars, power_of_two};
pub(crate) use scaled::{Scaling, WHOLE};
pub(crate) use shard::{Extent, Shard};
pub(crate) use stored::Stored;

use crate::error::{Error, Result};

/// A tensor's elements, numbered in row order.
pub(crate) trait Elements: Debug + Send + Sync {
    /// Fills `out` with every `stride`th element from `start` on. The tensor must have them all.
    fn read(&self, start: usize, stride: usize, out: &mut [f32]);

    /// Stored bytes that these elements are among.
    fn extents(&self, elements: Range<usize>) -> Vec<Extent>;

    /// Their type, if they are floats that lie in order in one extent.
    fn plain_type(&self) -> Option<ElementType> {
        None
    }

    /// Their type and their bytes, if they are no floats and no quantizer accounts for them.
    fn unexplained(&self) -> Option<(Dtype, Extent)> {
        None
    }

    /// Why they cannot serve as weights, with the remedy.
    fn problem(&self) -> Option<String> {
        None
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Tensor {
    /// The name in the file.
    pub name: String,
    pub file: Arc<Shard>,
    pub shape: Vec<usize>,
    pub elements: Arc<dyn Elements>,
}

impl Tensor {
    pub fn len(&self) -> usize {
        self.shape.iter().product()
    }

    /// All of a small tensor.
    pub fn values(&self) -> Vec<f32> {
        let mut values = vec![0.0; self.len()];
        self.elements.read(0, 1, &mut values);
        values
    }

    pub fn error(&self, problem: impl Into<String>) -> Error {
        Error::Tensor { path: self.file.path.clone(), tensor: self.name.clone(), problem: problem.into() }
    }

    /// For a shape that contradicts what else the checkpoint says.
    pub fn misshapen(&self, expected: impl std::fmt::Display) -> Error {
        self.error(wrong_shape(&self.shape, expected))
    }

    /// Refuses any other shape, axes of size 1 aside.
    pub fn require_shape(&self, expected: &[usize]) -> Result<()> {
        if self.has_shape(expected) { Ok(()) } else { Err(self.misshapen(format_args!("{expected:?}"))) }
    }

    /// Whether it has a shape, axes of size 1 aside.
    pub fn has_shape(&self, expected: &[usize]) -> bool {
        let is_long = |size: &&usize| **size != 1;
        self.shape.iter().filter(is_long).eq(expected.iter().filter(is_long))
    }

    pub fn into_ones(self) -> Self {
        Self { elements: Arc::new(Ones), ..self }
    }

    fn with(self, shape: Vec<usize>, elements: impl Elements + 'static) -> Self {
        Self { shape, elements: Arc::new(elements), ..self }
    }
}

/// Elements that no file holds.
#[derive(Debug)]
pub(crate) struct Ones;

impl Elements for Ones {
    fn read(&self, _: usize, _: usize, out: &mut [f32]) {
        out.fill(1.0);
    }

    fn extents(&self, _: Range<usize>) -> Vec<Extent> {
        Vec::new()
    }
}

fn wrong_shape(shape: &[usize], expected: impl std::fmt::Display) -> String {
    format!(
        "has shape {shape:?}, but the rest of the checkpoint implies {expected}; download or convert the model again"
    )
}
