//! Reads a hub name or a checkpoint's files into a graph, and writes a graph's parameters back as a checkpoint.
//!
//! [`Config::model`] needs only a config, and an [`Outline`] no more than headers. A [`Checkpoint`] adds the weights.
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
mod gguf;
pub mod hub;
mod limits;
mod quantized;
mod tensor;

pub use checkpoint::{Checkpoint, Outline, PlainFile};
pub use config::Config;
pub use error::Error;
pub use gguf::parts::is_gguf;
pub use tensor::ElementType;
