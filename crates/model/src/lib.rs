//! Reads a Hugging Face checkpoint into a family-neutral graph.
//!
//! [`Model::from_config`] needs only a [`Config`]. A [`Checkpoint`] adds the [`Weights`], and
//! [`evaluate()`] runs the two in plain floating point.
//!
//! ```
//! use millstream_model::{Checkpoint, evaluate};
//!
//! let checkpoint = Checkpoint::open("../../tests/models/llama")?;
//! let model = checkpoint.model()?;
//! let logits = evaluate(&model, &checkpoint, &[1, 40, 41])?.main.logits;
//! assert_eq!((logits.len(), logits[0].len()), (3, model.vocabulary()));
//! # Ok::<(), millstream_model::Error>(())
//! ```

pub mod graph;
pub mod param;

mod blocks;
mod builder;
mod checkpoint;
mod config;
mod error;
mod evaluate;
mod families;
mod limits;
mod model;
mod validate;
mod weights;

pub use builder::Builder;
pub use checkpoint::{Checkpoint, ElementType};
pub use config::Config;
pub use error::Error;
pub use evaluate::{Evaluation, Pass, Products, Rows, Trace, evaluate, evaluate_rows};
pub use graph::Model;
pub use param::Param;
pub use weights::Weights;
