//! Turns a request's body into work for the model, or says what is wrong with it.

use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;

use axum::http::StatusCode;
use millstream_runtime::{Error, Generation, Prompt, Prompter};
use millstream_tokenizer::{Message, PartialSampling};
use serde_json::{Value, json};

use super::error::{Refusal, Result};
use super::fields::{Fields, quoted, whole};
use super::queue::Task;

/// Prompts times `n`.
const MAX_CHOICES: usize = 16;
/// These only label a request.
const LABELS: [&str; 4] = ["user", "metadata", "safety_identifier", "prompt_cache_key"];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Endpoint {
    Chat,
    Completions,
}

/// How the answer is to be sent.
#[derive(Clone, Copy)]
pub struct Delivery {
    pub stream: bool,
    pub streams_usage: bool,
}

/// The model that requests are checked against.
pub struct Served {
    pub names: Vec<String>,
    pub prompter: Arc<Prompter>,
    pub defaults: Generation,
    pub context: usize,
    pub vocabulary: usize,
}

enum Source {
    Messages(Vec<Message>, serde_json::Map<String, Value>),
    Text(String),
    Ids(Vec<u32>),
}

impl Served {
    pub fn check_name(&self, name: &str) -> Result<()> {
        if self.names.iter().any(|known| known.eq_ignore_ascii_case(name.trim())) {
            return Ok(());
        }
        let message = format!("there is no model `{}` here; ask for `{}`", quoted(name), self.names[0]);
        Err(Refusal::new(StatusCode::NOT_FOUND, "model_not_found", message).about("model"))
    }

    pub fn understand(&self, endpoint: Endpoint, body: &[u8]) -> Result<(Task, Delivery)> {
        let mut fields = Fields::parse(body)?;
        let name = fields.take("model", "a string", text)?;
        let (param, sources) = match endpoint {
            Endpoint::Chat => ("messages", vec![conversation(&mut fields)?]),
            Endpoint::Completions => ("prompt", prompts(&mut fields)?),
        };
        let samples = fields.count("n", 1)?.unwrap_or(1) as usize;
        if samples.saturating_mul(sources.len()) > MAX_CHOICES {
            let message = format!("the prompts times `n` are over the limit of {MAX_CHOICES}; ask for fewer");
            return Err(Refusal::bad("invalid_value", message).about(if samples > 1 { "n" } else { param }));
        }
        let (settings, delivery) = (self.generation(&mut fields)?, delivery(&mut fields)?);
        take_idle_fields(&mut fields, endpoint)?;
        fields.finish()?;
        name.iter().try_for_each(|name| self.check_name(name))?;

        let prompts =
            sources.into_iter().map(|source| self.prompt(source)).collect::<std::result::Result<_, _>>();
        let prompts = prompts.map_err(|error| Refusal::of_prompt(error, param))?;
        Ok((Task { prompts, samples, settings }, delivery))
    }

    fn generation(&self, fields: &mut Fields) -> Result<Generation> {
        let max_tokens = match (fields.count("max_tokens", 1)?, fields.count("max_completion_tokens", 1)?) {
            (Some(old), Some(new)) if old != new => {
                let message = "`max_tokens` and `max_completion_tokens` differ; give one of them";
                return Err(Refusal::bad("invalid_value", message).about("max_tokens"));
            }
            (old, new) => old.or(new).map(|tokens| tokens as usize),
        };
        let seed = |value: &Value| whole::<i128>(value).map(|seed| seed as u64);
        let stop = fields.take("stop", "a string or a list of them", |value| one_or_many(value, text))?;
        let asked = crate::Generation {
            max_tokens,
            sampling: PartialSampling {
                temperature: fields.number("temperature", 2.0)?,
                top_p: fields.number("top_p", 1.0)?,
                // Other servers take -1 for no limit.
                top_k: fields.count("top_k", -1)?.map(|tokens| tokens.max(0) as usize),
            },
            seed: fields
                .take("seed", "a whole number", seed)?
                .unwrap_or_else(|| RandomState::new().hash_one(())),
            stop: stop.unwrap_or_default().into_iter().filter(|string| !string.is_empty()).collect(),
            speculate: self.defaults.speculate,
        };
        asked.over(&self.defaults).map_err(|error| Refusal::bad("invalid_value", error).about("stop"))
    }

    fn prompt(&self, source: Source) -> std::result::Result<Prompt, Error> {
        let prompt = match source {
            Source::Messages(messages, variables) => self.prompter.turn(&messages, &variables)?,
            Source::Text(text) => self.prompter.text(&text)?,
            Source::Ids(ids) => Prompt::raw(ids),
        };
        let (needed, context, vocabulary) = (prompt.ids.len(), self.context, self.vocabulary);
        match prompt.ids.iter().find(|&&id| id as usize >= vocabulary) {
            _ if needed == 0 => Err(Error::EmptyPrompt),
            _ if needed > context => Err(Error::ContextFull { needed, context }),
            Some(&id) => Err(Error::UnknownToken { id, vocabulary }),
            None => Ok(prompt.kept()),
        }
    }
}

fn text(value: &Value) -> Option<String> {
    value.as_str().map(str::to_owned)
}

fn one_or_many<T>(value: &Value, read: impl Fn(&Value) -> Option<T>) -> Option<Vec<T>> {
    read(value).map(|one| vec![one]).or_else(|| value.as_array()?.iter().map(read).collect())
}

fn conversation(fields: &mut Fields) -> Result<Source> {
    let list = |value: &Value| value.as_array().filter(|list| !list.is_empty()).cloned();
    let message = |(index, json)| {
        let param = format!("messages[{index}]");
        Message::from_json(json)
            .map_err(|error| Refusal::bad("invalid_value", format!("{param}: {error}")).about(&param))
    };
    let messages = fields.require("messages", "a list of one message or more", list)?;
    let messages = messages.into_iter().enumerate().map(message).collect::<Result<_>>()?;
    let variables = fields.take("chat_template_kwargs", "an object", |value| value.as_object().cloned())?;
    Ok(Source::Messages(messages, variables.unwrap_or_default()))
}

fn prompts(fields: &mut Fields) -> Result<Vec<Source>> {
    let ids = |value: &Value| value.as_array()?.iter().map(whole).collect::<Option<_>>();
    let source = |value: &Value| text(value).map(Source::Text).or_else(|| ids(value).map(Source::Ids));
    fields.require("prompt", "a string, a list of token ids, or a list of those", |value| {
        one_or_many(value, source)
    })
}

fn delivery(fields: &mut Fields) -> Result<Delivery> {
    let stream = fields.switch("stream")?;
    let read =
        |value: &Value| value.as_object().filter(|_| stream || value["include_usage"] != true).cloned();
    let mut options = Fields::new(
        fields.take("stream_options", "an object, with `stream` true", read)?.unwrap_or_default(),
    );
    let streams_usage = options.switch("include_usage")?;
    options.idle("include_obfuscation", &[json!(false)])?;
    options.finish().map(|()| Delivery { stream, streams_usage })
}

/// Clients often send every field with its default.
fn take_idle_fields(fields: &mut Fields, endpoint: Endpoint) -> Result<()> {
    LABELS.iter().try_for_each(|name| fields.take(name, "anything", |_| Some(())).map(drop))?;
    let common = [
        ("frequency_penalty", vec![json!(0)]),
        ("presence_penalty", vec![json!(0)]),
        ("logit_bias", vec![json!({})]),
        ("logprobs", vec![json!(false)]),
    ];
    let own = match endpoint {
        Endpoint::Chat => vec![
            ("top_logprobs", vec![json!(0)]),
            ("tools", vec![json!([])]),
            ("tool_choice", vec![json!("none"), json!("auto")]),
            ("parallel_tool_calls", vec![json!(false), json!(true)]),
            ("response_format", vec![json!({"type": "text"})]),
            ("modalities", vec![json!(["text"])]),
            ("store", vec![json!(false)]),
            ("service_tier", vec![json!("auto"), json!("default")]),
        ],
        Endpoint::Completions => {
            vec![("echo", vec![json!(false)]), ("best_of", vec![json!(1)]), ("suffix", vec![json!("")])]
        }
    };
    common.into_iter().chain(own).try_for_each(|(name, values)| fields.idle(name, &values))
}
