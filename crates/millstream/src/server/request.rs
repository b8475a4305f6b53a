//! The fields of a request's body, and what can be checked without the model. A null field counts as absent.

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use super::error::{ApiError, Result};
use super::unsupported::{self, UnknownFields};
use super::values::{Count, Positive, RawPrompt, RawPrompts, Real, Seed, Stops};

/// OpenAI's limit on `n`.
const MAX_SAMPLES: usize = 128;
/// Prompts times `n`.
const MAX_CHOICES: usize = 2048;
/// These say whose a request is. A prefix is reused only between requests that agree in all of them.
const LABELS: [&str; 5] = ["user", "safety_identifier", "prompt_cache_key", "cache_salt", "metadata"];

type Object = Map<String, Value>;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Endpoint {
    Chat,
    Completions,
}

impl Endpoint {
    /// The field that holds what the model is to continue.
    pub fn input_field(self) -> &'static str {
        match self {
            Self::Chat => "messages",
            Self::Completions => "prompt",
        }
    }
}

pub struct Request {
    pub model: Option<String>,
    pub input: Input,
    pub parameters: Parameters,
    pub delivery: Delivery,
    pub labels: Object,
    pub unknown: UnknownFields,
}

pub enum Input {
    Chat(Conversation),
    Raw(Vec<RawPrompt>),
}

pub struct Conversation {
    pub messages: Vec<Value>,
    pub variables: Object,
    pub reasoning_effort: Option<String>,
}

/// How the answer is to be sent.
#[derive(Clone, Copy)]
pub struct Delivery {
    pub stream: bool,
    pub include_usage: bool,
    pub include_obfuscation: bool,
}

// Each of these takes its own fields, and leaves the others to the next.

#[derive(Deserialize)]
struct ChatFields {
    messages: Option<Vec<Value>>,
    #[serde(default)]
    chat_template_kwargs: Object,
    reasoning_effort: Option<String>,
    #[serde(flatten)]
    others: Object,
}

#[derive(Deserialize)]
struct CompletionFields {
    prompt: Option<RawPrompts>,
    #[serde(flatten)]
    others: Object,
}

#[derive(Deserialize)]
struct CommonFields {
    model: Option<String>,
    #[serde(default)]
    stream: bool,
    #[serde(default)]
    stream_options: StreamOptions,
    #[serde(flatten)]
    others: Object,
}

#[derive(Default, Deserialize)]
#[serde(expecting = "an object")]
struct StreamOptions {
    include_usage: Option<bool>,
    include_obfuscation: Option<bool>,
    #[serde(flatten)]
    others: Object,
}

/// How to write the replies.
#[derive(Deserialize)]
pub struct Parameters {
    n: Option<Count<1>>,
    best_of: Option<Count<1>>,
    max_tokens: Option<Count<1>>,
    max_completion_tokens: Option<Count<1>>,
    pub temperature: Option<Real<0, 2>>,
    pub top_p: Option<Real<0, 1>>,
    pub top_k: Option<Count<-1>>,
    pub min_p: Option<Real<0, 1>>,
    pub presence_penalty: Option<Real<-2, 2>>,
    pub frequency_penalty: Option<Real<-2, 2>>,
    pub repetition_penalty: Option<Positive>,
    #[serde(default)]
    pub seed: Seed,
    #[serde(default)]
    pub stop: Stops,
    #[serde(flatten)]
    others: Object,
}

impl Request {
    pub fn parse(endpoint: Endpoint, body: &[u8]) -> Result<Self> {
        let (input, fields) = Input::take(endpoint, object(body)?)?;
        let CommonFields { model, stream, stream_options, others } = deserialize(fields)?;
        let mut parameters: Parameters = deserialize(others)?;
        parameters.check(&input)?;

        let mut others = std::mem::take(&mut parameters.others);
        let labels = LABELS.iter().filter_map(|label| others.shift_remove_entry(*label)).collect();
        let mut unknown = UnknownFields::default();
        unknown.sort_out(others)?;
        let delivery = Delivery::new(stream, stream_options, &mut unknown)?;
        Ok(Self { model, input, parameters, delivery, labels, unknown })
    }
}

impl Input {
    /// Also gives the other fields.
    fn take(endpoint: Endpoint, fields: Object) -> Result<(Self, Object)> {
        let missing = |must_be: &str| {
            let field = endpoint.input_field();
            let message = format!("`{field}` is missing; it must be {must_be}");
            ApiError::bad_request("missing_required_parameter", message).about(field)
        };
        match endpoint {
            Endpoint::Chat => {
                let ChatFields { messages, chat_template_kwargs, reasoning_effort, others } =
                    deserialize(fields)?;
                let messages = messages.ok_or_else(|| missing("a list of one message or more"))?;
                if messages.is_empty() {
                    return Err(ApiError::invalid_value(
                        "messages",
                        "`messages` must have one message or more",
                    ));
                }
                let conversation =
                    Conversation { messages, variables: chat_template_kwargs, reasoning_effort };
                Ok((Self::Chat(conversation), others))
            }
            Endpoint::Completions => {
                let CompletionFields { prompt, others } = deserialize(fields)?;
                let prompts =
                    prompt.ok_or_else(|| missing("a string, a list of token ids, or a list of those"))?;
                Ok((Self::Raw(prompts.0), others))
            }
        }
    }
}

impl Parameters {
    /// Of each prompt.
    pub fn samples(&self) -> usize {
        self.n.map_or(1, |n| n.0)
    }

    pub fn max_tokens(&self) -> Option<usize> {
        self.max_tokens.or(self.max_completion_tokens).map(|tokens| tokens.0)
    }

    /// Whether something is asked for that greedy decoding cannot give.
    pub fn imply_sampling(&self) -> bool {
        self.samples() > 1
            || self.top_p.is_some_and(|top_p| top_p.0 < 1.0)
            || self.top_k.is_some_and(|top_k| top_k.0 > 0)
            || self.min_p.is_some_and(|min_p| min_p.0 > 0.0)
    }

    fn check(&self, input: &Input) -> Result<()> {
        let samples = self.samples();
        if samples > MAX_SAMPLES {
            return Err(ApiError::invalid_value(
                "n",
                format!("`n` is over the limit of {MAX_SAMPLES}; ask for fewer"),
            ));
        }
        if matches!(input, Input::Raw(prompts) if prompts.len() * samples > MAX_CHOICES) {
            let message = format!("the prompts times `n` are over the limit of {MAX_CHOICES}; ask for fewer");
            return Err(ApiError::invalid_value(if samples > 1 { "n" } else { "prompt" }, message));
        }
        // Clients send their default of 1 whatever `n` is.
        if self.best_of.is_some_and(|best_of| ![1, samples].contains(&best_of.0)) {
            return Err(unsupported::refusal("best_of", samples));
        }
        if self.max_tokens.zip(self.max_completion_tokens).is_some_and(|(old, new)| old != new) {
            let message = "`max_tokens` and `max_completion_tokens` differ; give one of them";
            return Err(ApiError::invalid_value("max_tokens", message));
        }
        Ok(())
    }
}

impl Delivery {
    fn new(stream: bool, options: StreamOptions, unknown: &mut UnknownFields) -> Result<Self> {
        let include_usage = options.include_usage.unwrap_or(false);
        if include_usage && !stream {
            let message = "`stream_options.include_usage` goes only with `stream` true";
            return Err(ApiError::invalid_value("stream_options", message));
        }
        for (name, _) in options.others.iter().filter(|(_, value)| !value.is_null()) {
            unknown.add(format!("stream_options.{name}"));
        }
        Ok(Self { stream, include_usage, include_obfuscation: options.include_obfuscation.unwrap_or(false) })
    }
}

fn object(body: &[u8]) -> Result<Object> {
    let refuse =
        |problem: &str| ApiError::bad_request("invalid_json", format!("{problem}; send one JSON object"));
    let text =
        std::str::from_utf8(body).map_err(|cause| refuse(&format!("the body is not UTF-8: {cause}")))?;
    match serde_json::from_str(text.trim_start_matches('\u{feff}')) {
        Ok(Value::Object(mut fields)) => {
            fields.retain(|_, value| !value.is_null());
            Ok(fields)
        }
        Ok(_) => Err(refuse("the body is no object")),
        Err(cause) => Err(refuse(&format!("the body is not valid JSON: {cause}"))),
    }
}

fn deserialize<T: DeserializeOwned>(fields: Object) -> Result<T> {
    serde_path_to_error::deserialize(Value::Object(fields)).map_err(|error| {
        let path = error.path().to_string();
        ApiError::invalid_value(&path, format!("`{path}`: {}", error.inner()))
    })
}
