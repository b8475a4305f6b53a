//! How to write a reply.

use millstream_runtime::{self as runtime, Settings};
use serde_json::Value;

use crate::Result;

/// How to write a reply. Whatever is not set follows the checkpoint, which is greedy unless it asks for sampling.
///
/// The settings have the names and the meanings of transformers' `generation_config.json`.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Generation {
    settings: Settings,
    seed: u64,
    stop: Vec<String>,
    speculate: bool,
}

macro_rules! setters {
    ($(#[doc = $help:literal] $name:ident: $type:ty => $($place:ident).+,)*) => {
        impl Generation {
            $(
                #[doc = $help]
                pub fn $name(mut self, value: $type) -> Self {
                    self.settings.$name = Some(value);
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
        self.settings.set(name, value)?;
        Ok(self)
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

    /// Refuses what no model could do. [`Prompter::check`](super::Prompter::check) also knows the model.
    pub fn check(&self) -> Result {
        self.over(&runtime::Generation::default()).map(drop)
    }

    /// These settings, with a checkpoint's where they are silent.
    pub(super) fn over(&self, defaults: &runtime::Generation) -> Result<runtime::Generation> {
        let mut generation = self.settings.over(defaults);
        generation.sampling.seed = self.seed;
        generation.add_stop_strings(&self.stop)?;
        generation.speculate = self.speculate;
        generation.check()?;
        Ok(generation)
    }

    /// A cutoff that was asked for without a temperature, and so has no effect if the checkpoint is greedy.
    pub(super) fn cutoff_without_temperature(&self) -> Option<&'static str> {
        self.settings.first_cutoff().filter(|_| self.settings.temperature.is_none())
    }
}
