//! Compiles a model graph to programs and a DRAM layout, from shapes alone.
//!
//! [`compile`] gives a [`Plan`]; [`Plan::write_image`] then packs the weights, a few rows at a time.

mod build;
mod contents;
mod demand;
mod dram;
mod driver;
mod error;
mod lower;
mod manifest;
mod options;
mod pipeline;
mod plan;
#[cfg(test)]
mod testing;
mod verify;

pub use demand::{Demand, HEAD_LABEL};
pub use driver::{compile, compile_programs, machine_limits};
pub use error::{CompileError, PackError};
pub use manifest::{Buffer, Call, Manifest, Origin, ProgramInfo, ProgramKind, Routes, Section, Slot, Span};
pub use options::{MAX_CHUNK, MAX_CONTEXT, Options, Recurrence};
pub use plan::Plan;
pub use verify::{VerifyError, place_waits, verify};
