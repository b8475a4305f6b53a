//! Fetches checkpoints from the Hugging Face hub into its standard cache.
//!
//! The cache is shared with Python's `huggingface_hub`: either side uses what the other downloaded.
//! A complete snapshot is used without any request, so a branch stays at the commit that was first
//! fetched until its file under `refs` is updated or deleted.
//!
//! ```no_run
//! use millstream_import::hub::{Want, fetch};
//!
//! let folder = fetch("HuggingFaceTB/SmolLM2-135M-Instruct", Want::Checkpoint)?;
//! assert!(folder.join("config.json").is_file());
//! # Ok::<(), millstream_import::hub::Error>(())
//! ```

mod cache;
mod checkpoint;
mod client;
mod download;
mod error;
mod hub;
mod limits;
mod name;
mod progress;
mod settings;

pub use cache::snapshot_name;
pub use checkpoint::Want;
pub use error::Error;
pub use hub::{Hub, fetch};
pub use name::is_hub_name;
