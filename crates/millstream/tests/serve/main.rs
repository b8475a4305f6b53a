//! `millstream serve`, from the outside.

mod api;
#[path = "../common/mod.rs"]
mod common;
mod crowd;
mod queueing;
mod server;
