//! Chooses a format for each matrix, and fits its weights to that format.

mod fit;
mod pack;
mod precision;

pub use pack::pack_rows;
pub use precision::{CacheBits, Precision, StateBits};
