//! How to write a reply.

use millstream_runtime::{self as runtime, Settings};
use millstream_tokenizer::PartialSampling;
use serde_json::Value;

use crate::Result;

/// How to write a reply. Whatever is not set follows the checkpoint, which is greedy unless it asks for sampling.
///
/// The settings have the names and the meanings of transformers' `generation_config.json`.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Generation {
    pub(crate) max_tokens: Option<usize>,
    pub(crate) sampling: PartialSampling,
    pub(crate) seed: u64,
    pub(crate) stop: Asked,
    pub(crate) speculate: bool,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Asked {
    settings: Settings,
    strings: Vec<String>,
}

impl FromIterator<String> for Asked {
    fn from_iter<I: IntoIterator<Item = String>>(strings: I) -> Self {
        Self { settings: Settings::default(), strings: strings.into_iter().collect() }
    }
}

macro_rules! setters {
    ($(#[doc = $help:literal] $name:ident: $type:ty => $($place:ident).+,)*) => {
        impl Generation {
            $(
                #[doc = $help]
                pub fn $name(mut self, value: $type) -> Self {
                    self.stop.settings.$name = Some(value);
                    self
                }
            )*
        }
    };
}

runtime::for_each_setting!(setters);

impl Generation {
    /// The names that [`set`](Self::set) takes, each with a sentence on what it does.
    pub const SETTINGS: &[(&str, &str)] = Settings::ALL;

    /// The checkpoint's settings, with the seed 0.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets one of [`SETTINGS`](Self::SETTINGS) by its name, as `generation_config.json` would.
    /// Numbers may be in strings.
    pub fn set(mut self, name: &str, value: &Value) -> Result<Self> {
        self.stop.settings.set(name, value)?;
        Ok(self)
    }

    /// The same seed gives the same reply, on every device and host.
    pub fn seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// Adds a string that ends the reply, and is left out of it.
    pub fn stop(mut self, string: impl Into<String>) -> Self {
        self.stop.strings.push(string.into());
        self
    }

    /// Verifies guessed tokens along with each real one. The reply stays the same.
    pub fn speculate(self, speculate: bool) -> Self {
        Self { speculate, ..self }
    }

    /// Refuses what no model could do. [`Prompter::check`](super::Prompter::check) also knows the model.
    pub fn check(&self) -> Result {
        self.over(&runtime::Generation::default()).map(drop)
    }

    /// These settings, with a checkpoint's where they are silent.
    pub(crate) fn over(&self, defaults: &runtime::Generation) -> Result<runtime::Generation> {
        let PartialSampling { temperature, top_k, top_p } = self.sampling;
        let requested =
            Settings { max_tokens: self.max_tokens, temperature, top_k, top_p, ..Settings::default() };
        let mut generation = self.stop.settings.over(&requested.over(defaults));
        generation.sampling.seed = self.seed;
        generation.stop_strings.extend(self.stop.strings.iter().cloned());
        generation.speculate = self.speculate;
        generation.check()?;
        Ok(generation)
    }

    /// A cutoff that was asked for without a temperature, and so has no effect if the checkpoint is greedy.
    pub(super) fn cutoff_without_temperature(&self) -> Option<&'static str> {
        self.stop.settings.first_cutoff().filter(|_| self.stop.settings.temperature.is_none())
    }
}
