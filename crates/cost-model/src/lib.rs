//! Counts the cycles that a program takes on a machine, with no weights and no arithmetic.
//!
//! A [`Simulator`] follows every unit cycle by cycle, and an [`Execution`] estimates the same from closed forms.
//! [`Prices`] gives those forms to a scheduler, an instruction at a time. `docs/timing.md` states the rules.
//! The [`AreaModel`] says what the machine would take of an FPGA.

mod analytic;
mod area;
mod closed_form;
mod cost;
mod error;
mod host;
mod memory;
mod report;
mod routes;
mod simulator;
mod units;

pub use analytic::Execution;
pub use area::{Area, AreaModel};
pub use closed_form::{Price, Prices};
pub use cost::pinned_share;
pub use error::TimingError;
pub use host::host_steps_in;
pub use memory::{
    AddressedMemory, Direction, Dram, DramModel, DramModelError, FastMemory, Floor, HeldBack, Interconnect,
    MemoryPort, RATE_KEYS, Rates, Stream,
};
pub use report::{Activity, Component, Event, Timing, Traffic, Wait};
pub use routes::Router;
pub use simulator::{Effort, Run, Simulator, simulate, simulate_every_cycle};
