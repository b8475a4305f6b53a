//! The crate's tests, as one program so that it is linked once.

mod checkpoints;
mod configs;
mod digests;
mod fixtures;
mod graphs;
mod layouts;
mod references;
mod refusals;
mod unread;
