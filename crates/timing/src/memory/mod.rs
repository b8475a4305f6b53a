//! Models of DRAM's timing.

mod fast;

pub use fast::{FastMemory, Rates};
