//! The SystemVerilog core in `rtl/` as a [`Device`](millstream_isa::Device).
//!
//! [`Rtl`] builds the core for a machine with Verilator, keeps the build, and clocks it against a DRAM whose
//! timing comes from a [`MemoryPort`](millstream_isa::MemoryPort). [`Lockstep`] holds it to a reference.

mod counters;
mod device;
mod dram;
mod lockstep;
mod memories;
mod parameters;
mod simulation;
mod sources;
mod trace;
mod verilator;
mod waveform;

pub use counters::Counters;
pub use device::{Image, Options, Rtl, Watcher};
pub use lockstep::{Difference, Execute, Lockstep, Mismatch};
pub use memories::{FixedLatency, RandomStalls};
pub use parameters::check_machine;
pub use sources::{Source, Sources};
pub use verilator::{Build, INSTALL, lint};
pub use waveform::Waveform;
