//! Prompts, as Python gives them.

use millstream::{Message, Model, Prompt};
use pyo3::prelude::*;
use serde_json::{Map, Value};

use crate::convert::{Argument, Convert};
use crate::errors::{InputError, exception};
use crate::keywords::Keywords;

/// A [`Prompt`] that owns what it is made of.
pub enum GivenPrompt {
    Chat(Vec<Message>),
    ChatWithVariables(Vec<Message>, Map<String, Value>),
    Text(String),
    Ids(Vec<u32>),
}

impl Convert for GivenPrompt {
    fn convert(prompt: &Argument) -> PyResult<Self> {
        if prompt.is_text() {
            return prompt.get().map(Self::Text);
        }
        let items = prompt.items("a string, or a list of token ids or of messages")?;
        if items.first().is_some_and(Argument::is_mapping) {
            return Self::messages(&items);
        }
        items.iter().map(Argument::get).collect::<PyResult<_>>().map(Self::Ids)
    }
}

impl GivenPrompt {
    /// Here a string is a message from the user.
    pub fn conversation(given: &Argument) -> PyResult<Self> {
        if given.is_text() {
            return Ok(Self::Chat(vec![Message::user(given.get::<String>()?)]));
        }
        Self::messages(&given.items("a string, or a list of messages")?)
    }

    fn messages(items: &[Argument]) -> PyResult<Self> {
        let list = items.iter().map(Argument::get).collect::<PyResult<_>>()?;
        Message::list_from_json(&Value::Array(list)).map(Self::Chat).map_err(exception)
    }

    pub fn with_variables(self, keywords: &mut Keywords) -> PyResult<Self> {
        let Some(variables) = keywords.argument("chat_template_kwargs")? else { return Ok(self) };
        let Self::Chat(messages) = self else {
            return Err(InputError::new_err(
                "`chat_template_kwargs` applies only to a conversation; leave it out",
            ));
        };
        let variables = variables.entries()?.into_iter().map(|(name, value)| Ok((name, value.get()?)));
        Ok(Self::ChatWithVariables(messages, variables.collect::<PyResult<_>>()?))
    }

    pub fn lend<T>(
        &self,
        model: &mut Model,
        work: impl FnOnce(&mut Model, Prompt) -> millstream::Result<T>,
    ) -> millstream::Result<T> {
        match self {
            Self::Chat(messages) => work(model, Prompt::Chat(messages)),
            Self::ChatWithVariables(messages, variables) => {
                let prepared = model.prompter().prepare_chat(messages, variables)?;
                work(model, Prompt::Prepared(&prepared))
            }
            Self::Text(text) => work(model, Prompt::Text(text)),
            Self::Ids(ids) => work(model, Prompt::Ids(ids)),
        }
    }
}
