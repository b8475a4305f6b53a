//! Fields that the server does not act on. Clients often send every field that they know, with its default.

use std::fmt;

use serde_json::{Map, Value, json};

use super::error::{ApiError, Result, quote};

/// This keeps a header within what proxies take.
const NAMED_FIELDS: usize = 16;

/// The values that ask for nothing, if this is a field of OpenAI's API that is not implemented.
fn neutral_values(field: &str) -> Option<Vec<Value>> {
    Some(match field {
        "audio" | "moderation" | "web_search_options" => vec![Value::Null],
        "echo" | "logprobs" | "store" => vec![json!(false)],
        "function_call" | "tool_choice" => vec![json!("none"), json!("auto")],
        "functions" | "tools" => vec![json!([])],
        "logit_bias" => vec![json!({})],
        "modalities" => vec![json!(["text"]), json!([])],
        "parallel_tool_calls" => vec![json!(false), json!(true)],
        "prediction" => {
            vec![json!({"type": "content", "content": ""}), json!({"type": "content", "content": []})]
        }
        "prompt_cache_options" => vec![json!({"mode": "implicit", "ttl": "30m"})],
        "response_format" => vec![json!({"type": "text"})],
        "service_tier" => vec![json!("auto"), json!("default")],
        "suffix" => vec![json!("")],
        "top_logprobs" => vec![json!(0)],
        // Hints, which bind no server.
        "prompt_cache_retention" => vec![json!("in_memory"), json!("24h")],
        "verbosity" => vec![json!("medium"), json!("low"), json!("high")],
        _ => return None,
    })
}

/// Whether `value` says no more than `neutral` does. A field of an object that `neutral` lacks must be 0, as a bias
/// that changes nothing is.
fn is_within(value: &Value, neutral: &Value) -> bool {
    match (value, neutral) {
        (Value::Null, _) => true,
        (Value::Number(value), Value::Number(neutral)) => value.as_f64() == neutral.as_f64(),
        (Value::Object(fields), Value::Object(neutral)) => {
            fields.iter().all(|(name, value)| is_within(value, neutral.get(name).unwrap_or(&json!(0))))
        }
        _ => value == neutral,
    }
}

pub fn refusal(field: &str, neutral: impl fmt::Display) -> ApiError {
    let message = format!("`{field}` is not supported; leave it out, or set it to {neutral}");
    ApiError::bad_request("unsupported_parameter", message).about(field)
}

/// The names of a request's fields that the server has never heard of.
#[derive(Default)]
pub struct UnknownFields(Vec<String>);

impl UnknownFields {
    pub fn add(&mut self, name: String) {
        self.0.push(name);
    }

    /// Adds those of `fields` that are unknown, and refuses a known one that asks for something.
    pub fn sort_out(&mut self, fields: Map<String, Value>) -> Result<()> {
        for (name, value) in fields {
            match neutral_values(&name) {
                Some(values) if values.iter().any(|neutral| is_within(&value, neutral)) => {}
                Some(values) => return Err(refusal(&name, &values[0])),
                None => self.add(name),
            }
        }
        Ok(())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// For a strict server.
    pub fn refuse(&self) -> Result<()> {
        let Some(name) = self.0.first().map(|name| quote(name)) else { return Ok(()) };
        let message = format!("`{name}` is not supported here; leave it out");
        Err(ApiError::bad_request("unknown_parameter", message).about(&name))
    }
}

/// A short list in printable ASCII, fit for a header and for the log, whatever the client wrote.
impl fmt::Display for UnknownFields {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let escaped = |name: &String| quote(&name.escape_default().to_string());
        let names: Vec<_> = self.0.iter().take(NAMED_FIELDS).map(escaped).collect();
        out.write_str(&names.join(", "))?;
        match self.0.len() - names.len() {
            0 => Ok(()),
            more => write!(out, ", and {more} more"),
        }
    }
}
