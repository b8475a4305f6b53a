//! Chat templates, rendered as transformers renders them.

mod bounds;
mod engine;
mod python_json;
mod source;

use std::collections::BTreeSet;

use serde_json::{Map, Value};
use source::Sources;

use crate::special_tokens::special_tokens;
use crate::{Error, Message, MessageError, TextFiles};

/// OpenAI's other fields, which clients send whatever the template.
const USUAL_FIELDS: [&str; 7] =
    ["name", "tool_calls", "tool_call_id", "function_call", "refusal", "annotations", "audio"];
/// These come from the conversation.
const OWN_VARIABLES: [&str; 2] = ["messages", "add_generation_prompt"];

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
        let tool_use = self.sources.tool_use.as_ref().filter(|_| !context["tools"].is_null());
        let source = tool_use.unwrap_or(&self.sources.default);
        if let Some(name) =
            variables.keys().find(|name| OWN_VARIABLES.contains(&name.as_str()) || !mentions(source, name))
        {
            return Err(Error::Variable { name: name.clone() });
        }
        let fields =
            BTreeSet::from_iter(messages.iter().flat_map(|message| message.extra.keys().map(String::as_str)));
        if let Some(key) =
            fields.into_iter().find(|key| !USUAL_FIELDS.contains(key) && !mentions(source, key))
        {
            return Err(MessageError::UnreadField(key.to_owned()).into());
        }
        let knows_developer = mentions(source, "developer");
        let to_json = |message: &Message| {
            let role =
                if message.role() == "developer" && !knows_developer { "system" } else { message.role() };
            let own = [("role".to_owned(), role.into()), ("content".to_owned(), message.text().into())];
            Value::Object(own.into_iter().chain(message.extra.clone()).collect())
        };
        let values = [messages.iter().map(to_json).collect(), add_generation_prompt.into()];
        context.extend(OWN_VARIABLES.map(str::to_owned).into_iter().zip(values));
        let prompt = engine::render(self.sources.file, source, &context)?;
        // Templates pass over a role that they do not know.
        let is_dropped = |&(role, known_as): &(&str, &str)| {
            let first = messages.iter().find(|message| message.role() == role);
            first.is_some_and(|first| !mentions(source, known_as) && !prompt.contains(first.text().trim()))
        };
        let developer = if knows_developer { "developer" } else { "system" };
        match [("system", "system"), ("developer", developer), ("tool", "tool")].into_iter().find(is_dropped)
        {
            Some((role, _)) => Err(MessageError::UnreadRole(role).into()),
            None => Ok(prompt),
        }
    }
}

fn mentions(source: &str, name: &str) -> bool {
    source.split(|letter: char| !letter.is_alphanumeric() && letter != '_').any(|word| word == name)
}
