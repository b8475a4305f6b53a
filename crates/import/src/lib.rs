//! Reads a hub name or a checkpoint's files into a graph.
//!
//! [`Config::model`] needs only a config. A [`Checkpoint`] adds the weights.
//!
//! ```
//! use millstream_graph::evaluate;
//! use millstream_import::Checkpoint;
//!
//! let checkpoint = Checkpoint::open("../../tests/models/llama")?;
//! let model = checkpoint.model()?;
//! let logits = evaluate(&model, &checkpoint, &[1, 40, 41])?.main.logits;
//! assert_eq!((logits.len(), logits[0].len()), (3, model.vocabulary()));
//! # Ok::<(), millstream_import::Error>(())
//! ```

mod architectures;
mod blocks;
mod checkpoint;
mod config;
mod error;
pub mod hub;
mod limits;

pub use checkpoint::{Checkpoint, ElementType};
pub use config::Config;
pub use error::Error;
