//! The core against the contract.

mod arithmetic;
mod bench;
mod board;
mod corners;
mod device;
mod faults;
mod latency;
mod leftovers;
mod lockstep;
mod models;
mod programs;
mod rates;
mod sequencer;
mod shapes;
mod sources;
mod stubs;
