//! Chat messages, and files of them.

use std::path::Path;

use serde_json::{Map, Value};

use crate::encoding::{decode_text, read_limited};
use crate::error::{Error, in_file};
use crate::limits;

/// Many templates skip a role that they do not know, so a misspelt one must not reach them.
const ROLES: [&str; 5] = ["system", "developer", "user", "assistant", "tool"];
const EXAMPLE: &str = r#"{"role": "user", "content": "Hello"}"#;

/// One turn of a conversation.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Message {
    /// Who speaks: `system`, `developer`, `user`, `assistant` or `tool`.
    pub role: String,
    /// What is said.
    pub content: String,
    /// Other fields, such as `tool_calls`, which the template receives as they are.
    pub extra: Map<String, Value>,
}

impl Message {
    /// A message with no other fields.
    pub fn new(role: impl Into<String>, content: impl Into<String>) -> Self {
        Self { role: role.into(), content: content.into(), extra: Map::new() }
    }

    /// Reads a message in OpenAI's form. A list of text parts is joined, with nothing between them.
    pub fn from_json(json: Value) -> Result<Self, Error> {
        Self::parse(json).map_err(|problem| Error::Message { problem })
    }

    fn parse(json: Value) -> Result<Self, String> {
        let Value::Object(mut extra) = json else { return Err(format!("must be an object like {EXAMPLE}")) };
        let Some(Value::String(written_role)) = extra.shift_remove("role") else {
            return Err(format!("needs a \"role\" string, as in {EXAMPLE}"));
        };
        let role = written_role.trim().to_lowercase();
        if !ROLES.contains(&role.as_str()) {
            return Err(format!("has the role {written_role:?}; use one of {}", ROLES.join(", ")));
        }
        let content = match extra.shift_remove("content") {
            Some(Value::String(text)) => text,
            Some(Value::Array(parts)) => parts.iter().map(text_of_part).collect::<Option<String>>().ok_or(
                r#"has a "content" part that is not just {"type": "text", "text": "..."}; only text is supported"#,
            )?,
            None | Some(Value::Null) if extra.get("tool_calls").is_some_and(Value::is_array) => String::new(),
            _ => return Err(format!("needs a \"content\" string, as in {EXAMPLE}")),
        };
        Ok(Self { role, content, extra })
    }

    pub(crate) fn to_json(&self) -> Value {
        let mut fields = Map::new();
        fields.insert("role".into(), self.role.clone().into());
        fields.insert("content".into(), self.content.clone().into());
        for (key, value) in &self.extra {
            fields.entry(key).or_insert_with(|| value.clone());
        }
        Value::Object(fields)
    }
}

fn text_of_part(part: &Value) -> Option<&str> {
    let part = part.as_object().filter(|part| part.len() == 2)?;
    (part.get("type")? == "text").then_some(part.get("text")?.as_str()?)
}

/// Reads a JSON file that holds an array of messages, or an object with only `messages`.
pub fn read_messages(path: &Path) -> Result<Vec<Message>, Error> {
    let file = path.display().to_string();
    let refuse = |problem: String| in_file(&file, format!("{problem}; write an array like [{EXAMPLE}]"));
    let bytes = read_limited(path, limits::MESSAGES_FILE_BYTES)?;
    let mut json: Value = serde_json::from_str(&decode_text(&file, &bytes)?)
        .map_err(|cause| refuse(format!("is not valid JSON: {cause}")))?;
    if let Some(fields) = json.as_object_mut()
        && let Some(messages) = fields.shift_remove("messages")
    {
        if let Some(key) = fields.keys().next() {
            return Err(in_file(
                &file,
                format!("{key:?} would have no effect; remove it, leaving only \"messages\""),
            ));
        }
        json = messages;
    }
    match json {
        Value::Array(entries) if !entries.is_empty() => (entries.into_iter().zip(1..))
            .map(|(entry, number): (_, usize)| {
                Message::parse(entry).map_err(|problem| in_file(&file, format!("message {number} {problem}")))
            })
            .collect(),
        _ => Err(refuse("holds no list of messages".into())),
    }
}
