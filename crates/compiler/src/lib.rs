//! Compiles a model graph to programs and a DRAM layout, from shapes alone.
//!
//! [`compile`] gives a [`Plan`]; [`Plan::write_image`] then packs the weights, a few rows at a time. A [`Bundle`] does both,
//! and makes an image. `docs/compiler.md` follows a model through the passes.

mod build;
mod contents;
mod demand;
mod driver;
mod error;
mod fitted;
mod ir;
mod kernels;
mod layout;
mod link;
mod options;
mod passes;
mod plan;
mod programs;
mod races;
mod read_back;
#[cfg(test)]
mod testing;
mod tiles;
mod token_row;

pub use driver::{compile, compile_programs, listing};
pub use error::{CompileError, LinkError, PackError};
pub use fitted::{TunedError, checksum_digits, has_tuned_weights, open_tuned};
pub use link::{Bundle, Linker};
pub use options::{DEFAULT_CONTEXT, Options};
pub use passes::Pass;
pub use plan::Plan;
pub use races::{MissingWait, OperandUse, Race, RaceError, check_races, place_waits};
pub use read_back::{ImageWeights, ReadBackError};
