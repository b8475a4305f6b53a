//! The turns of a conversation.

use std::path::Path;

use millstream_tokenizer as text;
use serde_json::Value;

use crate::Result;

/// One turn of a conversation.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Message(pub(super) text::Message);

impl Message {
    /// Instructions, which come first.
    pub fn system(text: impl Into<String>) -> Self {
        Self(text::Message::new("system", text))
    }

    /// What the user says.
    pub fn user(text: impl Into<String>) -> Self {
        Self(text::Message::new("user", text))
    }

    /// What the model said.
    pub fn assistant(text: impl Into<String>) -> Self {
        Self(text::Message::new("assistant", text))
    }

    /// Reads a message in OpenAI's form, which may have parts, tool calls, reasoning and null fields.
    pub fn from_json(json: &Value) -> Result<Self> {
        Ok(Self(text::Message::from_json(json.clone())?))
    }

    /// Reads an array of one message or more. An error says which is at fault.
    pub fn list_from_json(json: &Value) -> Result<Vec<Self>> {
        Ok(text::Message::list_from_json(json.clone())?.into_iter().map(Self).collect())
    }

    /// Reads a JSON file that holds such an array.
    pub fn read(path: impl AsRef<Path>) -> Result<Vec<Self>> {
        Ok(text::read_messages(path.as_ref())?.into_iter().map(Self).collect())
    }

    /// `system`, `developer`, `user`, `assistant` or `tool`.
    pub fn role(&self) -> &str {
        self.0.role()
    }

    /// What is said. Parts are joined, with nothing between them.
    pub fn text(&self) -> &str {
        self.0.text()
    }
}
