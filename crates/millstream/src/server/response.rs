//! Writes the model's events as OpenAI's objects, all at once or as a stream.

use std::convert::Infallible;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use axum::response::sse::{self, Sse};
use axum::response::{IntoResponse, Response};
use futures_util::stream::{self, StreamExt};
use serde_json::{Value, json};
use tokio::time::timeout;

use super::error::Result;
use super::queue::{Event, Ticket, Usage};
use super::request::{Delivery, Endpoint};
use super::task::random_number;
use crate::Ending;

/// A comment keeps a stream open while its request waits, or while a slow device works on a token.
const KEEP_ALIVE: Duration = Duration::from_secs(15);
/// A padded chunk's text is brought to a multiple of this, so that its size says little about its token.
const PADDED_BYTES: usize = 32;

/// Seconds since 1970.
pub fn now() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |time| time.as_secs())
}

pub struct Completion {
    endpoint: Endpoint,
    delivery: Delivery,
    id: String,
    created: u64,
    model: String,
}

impl Completion {
    pub fn new(endpoint: Endpoint, delivery: Delivery, model: &str) -> Self {
        let prefix = if endpoint == Endpoint::Chat { "chatcmpl" } else { "cmpl" };
        let id = format!("{prefix}-{:016x}", random_number());
        Self { endpoint, delivery, id, created: now(), model: model.to_owned() }
    }

    pub async fn send(self, ticket: Ticket) -> Result<Response> {
        if self.delivery.stream { self.stream(ticket).await } else { self.whole(ticket).await }
    }

    async fn whole(self, mut ticket: Ticket) -> Result<Response> {
        let mut choices = Vec::new();
        let mut content = String::new();
        loop {
            match ticket.next().await {
                Event::Began { .. } => content.clear(),
                Event::Text { text, .. } => content += &text,
                Event::Ended { choice, ending } => {
                    let message = json!({"role": "assistant", "content": content, "refusal": null});
                    choices.push(self.choice(choice, message, Some(ending)));
                }
                Event::Finished(usage) => {
                    return Ok(axum::Json(self.object(choices, Some(usage?))).into_response());
                }
            }
        }
    }

    async fn stream(self, mut ticket: Ticket) -> Result<Response> {
        // A status cannot be taken back, so a request that runs at once gets none until the model has written something.
        let first = match ticket.is_queued {
            true => Vec::new(),
            false => match timeout(KEEP_ALIVE, ticket.next()).await.ok() {
                Some(Event::Finished(Err(error))) => return Err(error),
                event => self.frames(event),
            },
        };
        let rest = stream::unfold(Some((self, ticket)), |state| async {
            let (completion, mut ticket) = state?;
            let event = timeout(KEEP_ALIVE, ticket.next()).await.ok();
            let is_last = matches!(event, Some(Event::Finished(_)));
            Some((stream::iter(completion.frames(event)), (!is_last).then_some((completion, ticket))))
        });
        Ok(Sse::new(stream::iter(first).chain(rest.flatten()).map(Ok::<_, Infallible>)).into_response())
    }

    /// What a stream sends for an event, or for a long wait without one.
    fn frames(&self, event: Option<Event>) -> Vec<sse::Event> {
        let Some(event) = event else { return vec![sse::Event::default().comment("")] };
        let lines = match event {
            Event::Began { choice } => {
                vec![self.chunk(choice, json!({"role": "assistant", "content": ""}), None)]
            }
            Event::Text { choice, text } => vec![self.chunk(choice, json!({"content": text}), None)],
            Event::Ended { choice, ending } => vec![self.chunk(choice, json!({}), Some(ending))],
            Event::Finished(Ok(usage)) if self.delivery.include_usage => {
                vec![self.object(Vec::new(), Some(usage)).to_string(), "[DONE]".to_owned()]
            }
            Event::Finished(Ok(_)) => vec!["[DONE]".to_owned()],
            Event::Finished(Err(error)) => vec![error.json().to_string()],
        };
        lines.into_iter().map(|line| sse::Event::default().data(line)).collect()
    }

    fn chunk(&self, index: usize, delta: Value, ending: Option<Ending>) -> String {
        let text_bytes = delta["content"].to_string().len();
        let mut chunk = self.object(vec![self.choice(index, delta, ending)], None);
        if self.delivery.include_obfuscation {
            chunk["obfuscation"] = "x".repeat(text_bytes.next_multiple_of(PADDED_BYTES) - text_bytes).into();
        }
        chunk.to_string()
    }

    /// `message` is in the form of a chat's.
    fn choice(&self, index: usize, message: Value, ending: Option<Ending>) -> Value {
        let reason = ending.map(|ending| match ending {
            Ending::Stop | Ending::StopString | Ending::Cancelled => "stop",
            Ending::MaxTokens | Ending::ContextFull => "length",
        });
        let (key, value) = match self.endpoint {
            Endpoint::Chat => (if self.delivery.stream { "delta" } else { "message" }, message),
            Endpoint::Completions => ("text", json!(message["content"].as_str().unwrap_or_default())),
        };
        json!({"index": index, key: value, "logprobs": null, "finish_reason": reason})
    }

    fn object(&self, choices: Vec<Value>, usage: Option<Usage>) -> Value {
        let kind = match self.endpoint {
            Endpoint::Chat if self.delivery.stream => "chat.completion.chunk",
            Endpoint::Chat => "chat.completion",
            Endpoint::Completions => "text_completion",
        };
        let usage = usage.map(|Usage { prompt, cached, completion }| {
            json!({
                "prompt_tokens": prompt,
                "completion_tokens": completion,
                "total_tokens": prompt + completion,
                "prompt_tokens_details": {"cached_tokens": cached},
            })
        });
        json!({"id": self.id, "object": kind, "created": self.created, "model": self.model, "choices": choices, "usage": usage})
    }
}
