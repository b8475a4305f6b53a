//! Counts the cycles that a program takes on a machine, with no weights and no arithmetic.
//!
//! [`simulate`] steps every unit once a cycle, and an [`Outline`] estimates the same from closed forms.
//! `docs/timing.md` states the rules.

mod analytic;
mod cost;
mod host;
mod memory;
mod queue;
mod report;
mod routes;
mod simulator;
mod units;

pub use analytic::Outline;
pub use cost::pinned_share;
pub use host::host_steps_in;
#[cfg(feature = "dramsim3")]
pub use memory::DetailedMemory;
pub use memory::{Dram, FastMemory, MemoryPort, Rates, Stream};
pub use report::{Activity, Event, Lane, Timing, Traffic, Wait};
pub use routes::Router;
pub use simulator::{Run, TimingError, simulate};
