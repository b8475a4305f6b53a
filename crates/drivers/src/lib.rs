//! The hardware as devices: the core under Verilator, and the core on a Kria KV260.
//!
//! [`checked`] holds either to the emulator and to the cycle simulator.

pub mod checked;
pub mod kv260;
pub mod overflow;
mod reference;
pub mod verilated;
mod zeros;
