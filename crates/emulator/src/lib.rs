//! The fast device. It gives the result of running encoded programs in program order, and knows nothing of models.
//!
//! Every kernel gives the bytes of [`millstream_isa::reference`], whatever the processor and thread count.
//! `docs/emulator.md` explains the design.

mod backend;
mod budget;
mod cursor;
mod device;
mod engine;
mod error;
mod kernels;
mod matrix;
mod memory;
mod part;
mod pool;
mod prefetch;
mod schedule;
mod simd;
mod transfer;
mod vector;

pub use cursor::RunDetails;
pub use device::{Emulator, EmulatorOptions};
pub use engine::{Engine, MAX_THREADS};
pub use kernels::Kernels;
