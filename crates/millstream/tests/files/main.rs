//! What commands do with files: images, the cache, outputs and stored formats.

mod cache;
#[path = "../common/mod.rs"]
mod common;
mod completions;
mod export;
mod images;
mod logits;
mod outputs;
mod published;
