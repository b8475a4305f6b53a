//! Reads a Hugging Face checkpoint into a family-neutral graph.

pub mod graph;
pub mod param;
