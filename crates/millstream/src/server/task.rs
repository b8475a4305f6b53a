//! Turns a request into work for the model, or says why this model cannot do it.

use std::hash::{BuildHasher, RandomState};

use axum::http::StatusCode;
use serde_json::{Map, Value};

use super::error::{ApiError, Result, quote};
use super::request::{Delivery, Endpoint, Input, Parameters, Request};
use super::unsupported::UnknownFields;
use super::values::RawPrompt;
use super::{Settings, conversation};
use crate::{Generation, PreparedPrompt, Prompt, Prompter};

/// So many samples of each prompt. Each is a choice, and they are numbered in that order.
pub struct Task {
    pub prompts: Vec<PreparedPrompt>,
    pub samples: usize,
    /// Whose it is.
    pub labels: Map<String, Value>,
    generation: Generation,
    seed: Option<u64>,
}

impl Task {
    /// The settings for one sample of a prompt. Without a seed, each call draws a fresh one.
    pub fn generation(&self, sample: usize) -> Generation {
        let seed = self.seed.map_or_else(random_number, |seed| seed.wrapping_add(sample as u64));
        self.generation.clone().seed(seed)
    }
}

pub fn random_number() -> u64 {
    RandomState::new().hash_one(())
}

/// All of the model that requests need before their turn.
pub struct Frontend {
    pub prompter: Prompter,
    pub settings: Settings,
}

impl Frontend {
    /// What the model is listed as.
    pub fn name(&self) -> &str {
        &self.settings.names[0]
    }

    pub fn check_name(&self, name: &str) -> Result<()> {
        if self.settings.names.iter().any(|known| known.eq_ignore_ascii_case(name.trim())) {
            return Ok(());
        }
        let message = format!("there is no model `{}` here; ask for `{}`", quote(name), self.name());
        Err(ApiError::new(StatusCode::NOT_FOUND, "model_not_found", message).about("model"))
    }

    pub fn prepare(&self, endpoint: Endpoint, body: &[u8]) -> Result<(Task, Delivery, UnknownFields)> {
        let Request { model, input, parameters, delivery, labels, mut unknown } =
            Request::parse(endpoint, body)?;
        if let Some(name) = model {
            self.check_name(&name)?;
        }
        let refusal = |error| ApiError::of_prompt(&error, endpoint.input_field());
        let prompts = match input {
            Input::Chat(chat) => vec![conversation::prepare(&self.prompter, chat, &mut unknown)?],
            Input::Raw(prompts) => {
                prompts.iter().map(|prompt| self.tokenize(prompt).map_err(refusal)).collect::<Result<_>>()?
            }
        };
        if self.settings.strict {
            unknown.refuse()?;
        }
        let generation = self.generation(&parameters);
        for prompt in &prompts {
            self.prompter.check(prompt, &generation).map_err(refusal)?;
        }
        let task =
            Task { prompts, samples: parameters.samples(), labels, generation, seed: parameters.seed.0 };
        Ok((task, delivery, unknown))
    }

    fn tokenize(&self, prompt: &RawPrompt) -> crate::Result<PreparedPrompt> {
        self.prompter.prepare(match prompt {
            RawPrompt::Text(text) => Prompt::Text(text),
            RawPrompt::Ids(ids) => Prompt::Ids(ids),
        })
    }

    fn generation(&self, asked: &Parameters) -> Generation {
        // A checkpoint that samples has a temperature of its own. Any other gets OpenAI's default, if it must sample.
        let implied = self.prompter.is_greedy().then(|| if asked.imply_sampling() { 1.0 } else { 0.0 });
        let mut generation = Generation::new().speculate(self.settings.speculate);
        for (value, set) in [
            (asked.temperature.map(|value| value.0).or(implied), Generation::temperature as fn(_, _) -> _),
            (asked.top_p.map(|value| value.0), Generation::top_p),
            (asked.min_p.map(|value| value.0), Generation::min_p),
            (asked.presence_penalty.map(|value| value.0), Generation::presence_penalty),
            (asked.frequency_penalty.map(|value| value.0), Generation::frequency_penalty),
            (asked.repetition_penalty.map(|value| value.0), Generation::repetition_penalty),
        ] {
            if let Some(value) = value {
                generation = set(generation, value);
            }
        }
        if let Some(tokens) = asked.top_k {
            generation = generation.top_k(tokens.0);
        }
        if let Some(tokens) = asked.max_tokens().or(self.settings.max_tokens) {
            generation = generation.max_tokens(tokens);
        }
        asked.stop.0.iter().fold(generation, Generation::stop)
    }
}
