//! From a row of logits to the next token: first the processors that look at the text so far, and then the sampler.

mod cutoffs;
mod processors;
mod sampler;
#[cfg(test)]
mod tests;

pub(crate) use processors::History;
pub use processors::Processors;
pub use sampler::{Sampler, Sampling};
