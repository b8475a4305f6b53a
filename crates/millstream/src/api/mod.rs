//! The public library: one call for each job.

mod bench;
mod caching;
mod compile;
mod generation;
mod machine;
mod model;
pub mod network;
mod options;
mod precision;
mod profiling;

pub use bench::{Speed, bench};
pub use caching::{CacheEntry, CacheListing, clear_cache, list_cache};
pub use compile::{Compile, Compiled, compile};
pub use generation::Generation;
pub use machine::Machine;
pub use model::{Ending, Message, Model, Prompt, Reply};
pub use options::Options;
pub use precision::Precision;
pub use profiling::{Operator, Profile, Work, profile};

/// A path need not be UTF-8, but JSON must.
fn lossy_path<S: serde::Serializer>(path: &std::path::Path, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&path.to_string_lossy())
}
