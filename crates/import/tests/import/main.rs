//! The crate's tests, as one program so that it is linked once.

mod checkpoints;
mod configs;
mod fixtures;
mod graphs;
mod references;
mod refusals;
