//! Chat messages, and files of them.

use std::path::Path;

use millstream_io::files::read_text;
use millstream_io::json::field;
use millstream_io::{limits, same_word};
use serde_json::{Map, Value};

use crate::error::{Error, in_file};

/// Many templates skip a role that they do not know, so a misspelt one must not reach them.
const ROLES: [&str; 5] = ["system", "developer", "user", "assistant", "tool"];
/// OpenAI's other fields, which clients send whatever the template.
const USUAL_FIELDS: [&str; 7] =
    ["name", "tool_calls", "tool_call_id", "function_call", "refusal", "annotations", "audio"];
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
        let Some(Value::String(written_role)) = take(&mut extra, "role")? else {
            return Err(format!("needs a \"role\" string, as in {EXAMPLE}"));
        };
        let Some(role) = ROLES.into_iter().find(|role| same_word(role, &written_role)) else {
            return Err(format!("has the role {written_role:?}; use one of {}", ROLES.join(", ")));
        };
        let content = match take(&mut extra, "content")? {
            Some(Value::String(text)) => text,
            Some(Value::Array(parts)) => parts.iter().map(text_of_part).collect::<Option<String>>().ok_or(
                r#"has a "content" part that is not just {"type": "text", "text": "..."}; only text is supported"#,
            )?,
            None | Some(Value::Null) if extra.get("tool_calls").is_some_and(Value::is_array) => String::new(),
            _ => return Err(format!("needs a \"content\" string, as in {EXAMPLE}")),
        };
        Ok(Self { role: role.into(), content, extra })
    }

    /// The fields that mean something only if a template reads them.
    pub(crate) fn unusual_fields(&self) -> impl Iterator<Item = &str> {
        let given = self.extra.iter().filter(|(_, value)| !value.is_null());
        given.map(|(key, _)| key.as_str()).filter(|key| !USUAL_FIELDS.contains(key))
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

/// Removes a field, however its name is spelt.
fn take(fields: &mut Map<String, Value>, name: &str) -> Result<Option<Value>, String> {
    let keys: Vec<String> = fields.keys().filter(|key| same_word(key, name)).cloned().collect();
    if keys.len() > 1 {
        return Err(format!("gives {name:?} twice; keep one"));
    }
    Ok(keys.first().and_then(|key| fields.shift_remove(key)))
}

fn text_of_part(part: &Value) -> Option<&str> {
    let part = part.as_object().filter(|part| part.values().filter(|value| !value.is_null()).count() == 2)?;
    same_word(field(part, "type")?.as_str()?, "text").then_some(field(part, "text")?.as_str()?)
}

/// Reads a JSON file that holds an array of messages, or an object with only `messages`.
pub fn read_messages(path: &Path) -> Result<Vec<Message>, Error> {
    let file = path.display().to_string();
    let refuse = |problem: String| in_file(&file, format!("{problem}; write an array like [{EXAMPLE}]"));
    let mut json: Value = serde_json::from_str(&read_text(path, limits::MESSAGES_BYTES)?)
        .map_err(|cause| refuse(format!("is not valid JSON: {cause}")))?;
    if let Some(fields) = json.as_object_mut()
        && let Some(messages) = take(fields, "messages").map_err(refuse)?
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
