//! Finds checkpoints in the standard Hugging Face cache, and with the `hub` feature downloads them into it.
//!
//! The cache is shared with Python's `huggingface_hub`: either side uses what the other downloaded. `owner/name` takes a
//! complete snapshot without any request. `owner/name@branch` asks the hub where the branch is now. `owner/name:QUANT`
//! means one of a repository's GGUF files.
//!
//! ```no_run
//! use millstream_import::hub::{Want, fetch};
//!
//! let folder = fetch("HuggingFaceTB/SmolLM2-135M-Instruct", Want::Checkpoint)?;
//! assert!(folder.join("config.json").is_file());
//! # Ok::<(), millstream_import::hub::Error>(())
//! ```

mod cache;
mod error;
mod fetch;
mod files;
mod name;
mod quant;
#[cfg(feature = "hub")]
mod remote;
mod variables;

pub use cache::snapshot_name;
pub use error::Error;
pub use fetch::{Hub, cached, fetch};
pub use files::Want;
pub use name::is_hub_name;
