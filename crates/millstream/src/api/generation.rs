//! How to write a reply.

use millstream_runtime::Generation as Settings;
use millstream_tokenizer::{PartialSampling, Sampler, Sampling};

use crate::Error;

/// Each is sought at every token.
const MAX_STOP_STRINGS: usize = 16;
const MAX_STOP_STRING_BYTES: usize = 1024;

/// How to write a reply. Sampling that is not set follows the checkpoint, and is greedy if that asks for none.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Generation {
    pub(crate) max_tokens: Option<usize>,
    pub(crate) sampling: PartialSampling,
    pub(crate) seed: u64,
    pub(crate) stop: Vec<String>,
    pub(crate) speculate: bool,
}

impl Generation {
    /// At most 1,024 tokens, with the seed 0.
    pub fn new() -> Self {
        Self::default()
    }

    /// The most tokens in the reply.
    pub fn max_tokens(self, tokens: usize) -> Self {
        Self { max_tokens: Some(tokens), ..self }
    }

    /// Divides the logits; 0 is greedy.
    pub fn temperature(self, temperature: f32) -> Self {
        Self { sampling: PartialSampling { temperature: Some(temperature), ..self.sampling }, ..self }
    }

    /// Samples among this many of the likeliest tokens; 0 is all.
    pub fn top_k(self, tokens: usize) -> Self {
        Self { sampling: PartialSampling { top_k: Some(tokens), ..self.sampling }, ..self }
    }

    /// Samples among the fewest likeliest tokens that have this much probability.
    pub fn top_p(self, probability: f32) -> Self {
        Self { sampling: PartialSampling { top_p: Some(probability), ..self.sampling }, ..self }
    }

    /// The same seed gives the same reply, on every device and host.
    pub fn seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// Adds a string that ends the reply, and is left out of it.
    pub fn stop(mut self, string: impl Into<String>) -> Self {
        self.stop.push(string.into());
        self
    }

    /// Verifies guessed tokens along with each real one. The reply stays the same.
    pub fn speculate(self, speculate: bool) -> Self {
        Self { speculate, ..self }
    }

    /// Refuses what no model could do.
    pub(crate) fn check(&self) -> Result<(), Error> {
        Sampler::new(self.sampling.or(Sampling::default()))?;
        if self.stop.len() > MAX_STOP_STRINGS {
            return Err(Error::refusal(format!(
                "there are {} stop strings; give at most {MAX_STOP_STRINGS}",
                self.stop.len()
            )));
        }
        match self.stop.iter().find(|string| !(1..=MAX_STOP_STRING_BYTES).contains(&string.len())) {
            Some(string) => Err(Error::refusal(format!(
                "a stop string has {} bytes; it must have from 1 to {MAX_STOP_STRING_BYTES}",
                string.len()
            ))),
            None => Ok(()),
        }
    }

    /// These settings, with a checkpoint's where they are silent.
    pub(crate) fn over(&self, defaults: &Settings) -> Result<Settings, Error> {
        self.check().map(|()| Settings {
            sampling: Sampling { seed: self.seed, ..self.sampling.or(defaults.sampling) },
            max_tokens: self.max_tokens.unwrap_or(defaults.max_tokens),
            stop_tokens: defaults.stop_tokens.clone(),
            stop_strings: self.stop.clone(),
            speculate: self.speculate,
        })
    }
}
