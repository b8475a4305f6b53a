//! An open NPU stack for language models.

#[doc(hidden)]
pub mod cli;
