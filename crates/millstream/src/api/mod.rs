//! The public library. No type of another crate appears in it, so those stay free to change.

mod error;
mod generation;
mod machine;
mod model;
pub mod network;
mod options;
mod precision;
mod profiling;

pub use error::{Error, Result};
pub use generation::Generation;
pub use machine::Machine;
pub use model::{Ending, Message, Model, Prompt, Reply};
pub use options::{Device, Options};
pub use precision::Precision;
pub use profiling::{Operator, Profile, Work, profile};
