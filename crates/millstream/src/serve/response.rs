//! Writes the model's events as OpenAI's objects, all at once or as a stream.

use std::convert::Infallible;
use std::hash::{BuildHasher, RandomState};
use std::time::{SystemTime, UNIX_EPOCH};

use axum::response::sse::{self, KeepAlive, Sse};
use axum::response::{IntoResponse, Response};
use futures_util::StreamExt;
use millstream_runtime::Ending;
use serde_json::{Value, json};
use tokio::sync::mpsc::UnboundedReceiver;

use super::error::Result;
use super::queue::{Event, Usage};
use super::request::{Delivery, Endpoint};

/// Seconds since 1970.
pub fn now() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |time| time.as_secs())
}

pub struct Answer {
    endpoint: Endpoint,
    delivery: Delivery,
    id: String,
    created: u64,
    model: String,
    usage: Usage,
}

impl Answer {
    pub fn new(endpoint: Endpoint, delivery: Delivery, model: &str) -> Self {
        let prefix = if endpoint == Endpoint::Chat { "chatcmpl" } else { "cmpl" };
        let id = format!("{prefix}-{:016x}", RandomState::new().hash_one(()));
        Self { endpoint, delivery, id, created: now(), model: model.to_owned(), usage: Usage::default() }
    }

    pub async fn send(self, events: UnboundedReceiver<Event>) -> Result<Response> {
        if self.delivery.stream { Ok(self.stream(events)) } else { self.whole(events).await }
    }

    async fn whole(mut self, mut events: UnboundedReceiver<Event>) -> Result<Response> {
        let (mut choices, mut written) = (Vec::new(), String::new());
        while let Some(event) = events.recv().await {
            match event {
                Event::Began { .. } => written.clear(),
                Event::Text { text, .. } => written += &text,
                Event::Ended { choice, ending, usage } => {
                    self.usage += usage;
                    let message = json!({"role": "assistant", "content": written, "refusal": null});
                    choices.push(self.choice(choice, message, Some(ending)));
                }
                Event::Failed(refusal) => return Err(refusal),
            }
        }
        Ok(axum::Json(self.object(choices, true)).into_response())
    }

    /// Comments keep the connection open while a request waits, or while a slow device works on a token.
    fn stream(self, events: UnboundedReceiver<Event>) -> Response {
        let lines = futures_util::stream::unfold(Some((self, events)), |state| async {
            let (mut answer, mut events) = state?;
            let choice = match events.recv().await {
                Some(Event::Began { choice }) => {
                    answer.choice(choice, json!({"role": "assistant", "content": ""}), None)
                }
                Some(Event::Text { choice, text }) => answer.choice(choice, json!({"content": text}), None),
                Some(Event::Ended { choice, ending, usage }) => {
                    answer.usage += usage;
                    answer.choice(choice, json!({}), Some(ending))
                }
                Some(Event::Failed(refusal)) => return Some((vec![refusal.json().to_string()], None)),
                None => {
                    let usage =
                        answer.delivery.streams_usage.then(|| answer.object(Vec::new(), true).to_string());
                    return Some((usage.into_iter().chain(["[DONE]".to_owned()]).collect(), None));
                }
            };
            Some((vec![answer.object(vec![choice], false).to_string()], Some((answer, events))))
        });
        let events = lines.flat_map(futures_util::stream::iter).map(|line| sse::Event::default().data(line));
        Sse::new(events.map(Ok::<_, Infallible>)).keep_alive(KeepAlive::default()).into_response()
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

    fn object(&self, choices: Vec<Value>, with_usage: bool) -> Value {
        let kind = match self.endpoint {
            Endpoint::Chat if self.delivery.stream => "chat.completion.chunk",
            Endpoint::Chat => "chat.completion",
            Endpoint::Completions => "text_completion",
        };
        let Usage { prompt, cached, completion } = self.usage;
        let usage = with_usage.then(|| {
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
