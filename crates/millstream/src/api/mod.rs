//! The public library: one call for each job.

mod generation;
mod machine;
mod model;
pub mod network;
mod options;
mod precision;
mod profiling;

pub use generation::Generation;
pub use machine::Machine;
pub use model::{Ending, Message, Model, Prompt, Reply};
pub use options::Options;
pub use precision::Precision;
pub use profiling::{Operator, Profile, Work, profile};
