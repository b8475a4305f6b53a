//! Chat messages in OpenAI's form, and files of them.

use std::path::Path;

use millstream_io::files::read_text;
use millstream_io::json::field;
use millstream_io::{limits, same_word};
use serde_json::{Map, Value};

use crate::error::{Error, in_file};

/// Many templates skip a role that they do not know, so a misspelt one must not reach them.
const ROLES: [&str; 5] = ["system", "developer", "user", "assistant", "tool"];
/// The `type` of a part that is text, in OpenAI's two APIs.
const TEXT_PARTS: [&str; 3] = ["text", "input_text", "output_text"];
/// An assistant's turn that has one of these needs no content.
const SAYINGS: [&str; 5] = ["tool_calls", "function_call", "reasoning_content", "thinking", "reasoning"];
const EXAMPLE: &str = r#"{"role": "user", "content": "Hello"}"#;

/// One turn of a conversation.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Message {
    role: &'static str,
    /// `None` for a turn that only calls tools.
    text: Option<String>,
    /// The content, if it was given as a list. `text` is then their texts, joined.
    pub(crate) parts: Option<Vec<Map<String, Value>>>,
    /// Other fields, such as `tool_calls`. None is null.
    pub(crate) extra: Map<String, Value>,
    /// The tool calls as they were given, if their arguments have been decoded.
    pub(crate) encoded_calls: Option<Value>,
}

/// What is wrong with a message. It reads on from "the message".
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "the messages are the documentation")]
pub enum MessageError {
    #[error("must be an object like {EXAMPLE}")]
    NotAnObject,
    #[error("needs a {0:?} string, as in {EXAMPLE}")]
    Missing(&'static str),
    #[error("gives {0:?} twice; keep one")]
    Twice(&'static str),
    #[error("has the role {0:?}; use one of {roles}", roles = ROLES.join(", "))]
    UnknownRole(String),
    #[error(
        r#"has a "content" part that is not like {{"type": "text", "text": "..."}}; only text is supported"#
    )]
    NotText,
    #[error("has a tool call whose \"arguments\" are not valid JSON: {0}")]
    Arguments(#[source] serde_json::Error),
    #[error("has the field {0:?}, which the chat template never reads; remove it")]
    UnreadField(String),
    #[error("has the role {0:?}, which the chat template leaves out; use \"user\"")]
    UnreadRole(&'static str),
}

impl Message {
    /// A message with no other fields.
    pub fn new(role: &'static str, text: impl Into<String>) -> Self {
        Self { role, text: Some(text.into()), parts: None, extra: Map::new(), encoded_calls: None }
    }

    /// Reads a message. Null fields are dropped, and a tool call's arguments are decoded if they are a string.
    pub fn from_json(json: Value) -> Result<Self, Error> {
        Ok(Self::parse(json)?)
    }

    /// Reads an array of one message or more.
    pub fn list_from_json(json: Value) -> Result<Vec<Self>, Error> {
        let parse =
            |(entry, number)| Self::parse(entry).map_err(|source| Error::ListedMessage { number, source });
        match json {
            Value::Array(entries) if !entries.is_empty() => entries.into_iter().zip(1..).map(parse).collect(),
            _ => Err(Error::NoMessages { example: EXAMPLE }),
        }
    }

    /// Who speaks: `system`, `developer`, `user`, `assistant` or `tool`.
    pub fn role(&self) -> &'static str {
        self.role
    }

    /// What is said. Parts are joined, with nothing between them.
    pub fn text(&self) -> &str {
        self.text.as_deref().unwrap_or_default()
    }

    pub(crate) fn has_content(&self) -> bool {
        self.text.is_some()
    }

    fn parse(json: Value) -> Result<Self, MessageError> {
        let Value::Object(mut extra) = json else { return Err(MessageError::NotAnObject) };
        extra.retain(|_, value| !value.is_null());
        let Some(Value::String(written)) = take(&mut extra, "role")? else {
            return Err(MessageError::Missing("role"));
        };
        let role = ROLES.into_iter().find(|role| same_word(role, &written));
        let role = role.ok_or(MessageError::UnknownRole(written))?;
        let given_calls = extra.get("tool_calls").cloned();
        decode_arguments(&mut extra)?;
        let encoded_calls = given_calls.filter(|given| Some(given) != extra.get("tool_calls"));
        let (text, parts) = match take(&mut extra, "content")? {
            Some(Value::String(text)) => (Some(text), None),
            Some(Value::Array(parts)) => {
                let parts: Vec<_> = parts.into_iter().map(text_part).collect::<Result<_, _>>()?;
                (Some(parts.iter().filter_map(|part| part["text"].as_str()).collect()), Some(parts))
            }
            // What the model said when it refused is what it said.
            None if role == "assistant" => match extra.get("refusal").and_then(Value::as_str) {
                Some(refusal) => (Some(refusal.to_owned()), None),
                None if SAYINGS.iter().any(|name| extra.contains_key(*name)) => (None, None),
                None => return Err(MessageError::Missing("content")),
            },
            _ => return Err(MessageError::Missing("content")),
        };
        Ok(Self { role, text, parts, extra, encoded_calls })
    }
}

/// Removes a field, however its name is spelt.
fn take(fields: &mut Map<String, Value>, name: &'static str) -> Result<Option<Value>, MessageError> {
    let keys: Vec<String> = fields.keys().filter(|key| same_word(key, name)).cloned().collect();
    if keys.len() > 1 {
        return Err(MessageError::Twice(name));
    }
    Ok(keys.first().and_then(|key| fields.shift_remove(key)))
}

/// Gives `type` and `text` the spelling that templates look for, and keeps any other fields.
fn text_part(part: Value) -> Result<Map<String, Value>, MessageError> {
    let Value::Object(mut fields) = part else { return Err(MessageError::NotText) };
    let kind = field(&fields, "type").and_then(Value::as_str).unwrap_or_default();
    let holder = match kind {
        _ if TEXT_PARTS.iter().any(|known| same_word(known, kind)) => "text",
        _ if same_word(kind, "refusal") => "refusal",
        _ => return Err(MessageError::NotText),
    };
    take(&mut fields, "type")?;
    let text = take(&mut fields, holder)?.filter(Value::is_string).ok_or(MessageError::NotText)?;
    fields.shift_remove("text");
    Ok([("type".to_owned(), "text".into()), ("text".to_owned(), text)].into_iter().chain(fields).collect())
}

/// OpenAI's API sends arguments as JSON within a string. Nearly all templates expect the values.
fn decode_arguments(fields: &mut Map<String, Value>) -> Result<(), MessageError> {
    for call in fields.get_mut("tool_calls").and_then(Value::as_array_mut).into_iter().flatten() {
        let path = if call.get("function").is_some() { "/function/arguments" } else { "/arguments" };
        if let Some(arguments) = call.pointer_mut(path)
            && let Some(json) = arguments.as_str()
        {
            // A call without arguments is streamed as an empty string.
            let json = if json.trim().is_empty() { "{}" } else { json };
            *arguments = serde_json::from_str(json).map_err(MessageError::Arguments)?;
        }
    }
    Ok(())
}

/// Reads a JSON file that holds an array of messages.
pub fn read_messages(path: &Path) -> Result<Vec<Message>, Error> {
    let refuse = |problem: String| in_file(&path.display().to_string(), problem);
    let json = serde_json::from_str(&read_text(path, limits::MESSAGES_BYTES)?)
        .map_err(|cause| refuse(format!("is not valid JSON: {cause}; write an array like [{EXAMPLE}]")))?;
    Message::list_from_json(json)
        .map_err(|cause| Error::MessagesFile { path: path.to_owned(), source: Box::new(cause) })
}
