//! A model as a graph of general operators, which knows nothing of architectures or of files.
//!
//! A [`Builder`] makes a [`Model`] from shapes alone. [`Weights`] supply its numbers, and [`evaluate()`] runs the two in
//! plain floating point.

mod builder;
mod error;
mod evaluate;
mod graph;
mod model;
mod param;
mod validate;
mod weights;

pub use builder::{Builder, Norm, Projection};
pub use error::Error;
pub use evaluate::{Evaluation, Pass, Products, Rows, Trace, evaluate, evaluate_rows};
pub use graph::*;
pub use param::{Bank, Param, Role, Strides, Transform};
pub use weights::Weights;
