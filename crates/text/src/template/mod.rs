//! Chat templates, rendered as transformers renders them.

mod bounds;
mod engine;
mod python_json;
mod source;

use serde_json::{Map, Value};

use crate::special_tokens::special_tokens;
use crate::{Error, Message, TextFiles};
use source::Sources;

/// Turns a conversation into the prompt that a model was trained on.
#[derive(Clone, Debug)]
pub struct ChatTemplate {
    sources: Sources,
    /// The variables that every rendering starts with.
    defaults: Map<String, Value>,
}

impl ChatTemplate {
    /// Takes the template from `chat_template.jinja`, `tokenizer_config.json` or `chat_template.json`,
    /// whichever has one first, and checks its syntax.
    pub fn new(files: &TextFiles) -> Result<Self, Error> {
        let sources = Sources::find(files)?;
        engine::check(sources.file, &sources.default)?;
        let tokens = special_tokens(files)?.into_iter().map(|(role, text)| (role, Value::String(text)));
        let defaults = tokens.chain(["tools", "documents"].map(|name| (name.into(), Value::Null))).collect();
        Ok(Self { sources, defaults })
    }

    /// The prompt for `messages`. With `add_generation_prompt`, it ends by opening the assistant's turn.
    pub fn render(&self, messages: &[Message], add_generation_prompt: bool) -> Result<String, Error> {
        self.render_with(messages, add_generation_prompt, &Map::new())
    }

    /// As [`render`](Self::render), with more variables, such as `tools` or `enable_thinking`.
    pub fn render_with(
        &self,
        messages: &[Message],
        add_generation_prompt: bool,
        variables: &Map<String, Value>,
    ) -> Result<String, Error> {
        let mut context = self.defaults.clone();
        context.extend(variables.clone());
        context.insert("messages".into(), messages.iter().map(Message::to_json).collect());
        context.insert("add_generation_prompt".into(), add_generation_prompt.into());
        let tool_use = self.sources.tool_use.as_ref().filter(|_| !context["tools"].is_null());
        let source = tool_use.unwrap_or(&self.sources.default);
        if let Some(key) = messages.iter().flat_map(Message::unusual_fields).find(|key| !source.contains(key))
        {
            let problem = format!("has the field {key:?}, which the chat template never reads; remove it");
            return Err(Error::Message { problem });
        }
        engine::render(self.sources.file, source, &context)
    }
}
