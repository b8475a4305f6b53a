//! The SystemVerilog core in `rtl/` as a [`Device`](millstream_isa::Device).
//!
//! [`Rtl`] builds the core for a machine with Verilator, keeps the build, and clocks it against a DRAM whose
//! timing comes from a [`MemoryPort`](millstream_cost_model::MemoryPort). [`Lockstep`] holds it to a reference.
//!
//! [`SimulatedBoard`] is the board top in the same way, as a platform for the board's driver. [`Shadow`] holds
//! that, or a real board, to a reference.

mod board;
mod builds;
mod device;
mod dram;
mod error;
pub mod export;
mod library;
mod lockstep;
mod mismatch;
mod parameters;
mod pins;
mod shadow;
mod simulation;
mod sources;
mod stalls;
mod trace;
mod verilator;
mod waveform;

pub use board::{BoardOptions, SimulatedBoard, Traffic, Trouble, vivado_wrapper};
pub use builds::Build;
pub use device::{CoreOptions, Rtl};
pub use lockstep::Lockstep;
pub use mismatch::{Difference, Mismatch};
pub use parameters::check_machine;
pub use shadow::Shadow;
pub use sources::{SourceFile, Sources};
pub use stalls::RandomStalls;
pub use verilator::{INSTALL, lint};
pub use waveform::Waveform;

pub use crate::reference::Execute;
