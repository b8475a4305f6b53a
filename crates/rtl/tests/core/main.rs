//! The core against the contract.

mod arithmetic;
mod bench;
mod device;
mod faults;
mod models;
mod programs;
mod sequencer;
mod shapes;
mod sources;
