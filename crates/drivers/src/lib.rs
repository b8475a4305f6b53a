//! The hardware as devices: the core under Verilator, and the core on a Kria KV260.

pub mod kv260;
pub mod verilated;
