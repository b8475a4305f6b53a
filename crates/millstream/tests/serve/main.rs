//! `millstream serve`, from the outside.

mod access;
mod api;
#[path = "../common/mod.rs"]
mod common;
mod crowd;
mod fields;
mod lifecycle;
mod messages;
mod queueing;
mod sampling;
mod server;
