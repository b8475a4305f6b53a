//! The SystemVerilog core in `rtl/` as a [`Device`](millstream_isa::Device).
//!
//! [`Rtl`] builds the core for a machine with Verilator, keeps the build, and clocks it against a DRAM whose
//! timing comes from a [`MemoryPort`](millstream_isa::MemoryPort).

mod counters;
mod device;
mod dram;
mod memories;
mod parameters;
mod simulation;
mod sources;
mod verilator;

pub use counters::Counters;
pub use device::{Image, Options, Rtl};
pub use memories::{FixedLatency, RandomStalls};
pub use parameters::check_machine;
pub use sources::{Source, Sources};
pub use verilator::{Build, lint};
