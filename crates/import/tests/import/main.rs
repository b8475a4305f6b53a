//! The crate's tests, as one program so that it is linked once.

mod checkpoints;
mod configs;
mod digests;
mod fixtures;
mod gguf;
mod gguf_file;
mod gguf_text;
mod gradients;
mod graphs;
mod layouts;
mod plain;
mod quantized;
mod references;
mod refusals;
mod unread;
