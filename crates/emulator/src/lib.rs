//! The fast device. It runs encoded programs in program order, and knows nothing of models.
//!
//! Every kernel gives the bytes of [`millstream_isa::reference`], whatever the processor and thread count.

mod budget;
mod cursor;
mod device;
mod engine;
mod error;
mod kernels;
mod matrix;
mod pool;
mod shared;
mod simd;
mod special;
mod subnormals;
mod tile;
mod transfer;
mod vector;

pub use cursor::RunDetails;
pub use device::{Emulator, EmulatorOptions};
pub use engine::Engine;
pub use kernels::Kernels;
pub use pool::MAX_THREADS;
