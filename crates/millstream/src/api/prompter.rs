//! Prompts, which need no device.

use std::fmt;
use std::sync::Arc;

use millstream_runtime as runtime;
use millstream_tokenizer as text;
use serde_json::{Map, Value};

use super::{Generation, Message};
use crate::{Error, Result};

/// What to continue.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Prompt<'a> {
    /// A conversation, which the checkpoint's template writes out.
    Chat(&'a [Message]),
    /// Plain text.
    Text(&'a str),
    /// Plain text as token ids.
    Ids(&'a [u32]),
    /// What this model's [`Prompter`] has made of one of those.
    Prepared(&'a PreparedPrompt),
}

/// Tokens that the model is known to have room for.
#[derive(Clone, Debug)]
pub struct PreparedPrompt(pub(super) runtime::Prompt);

impl PreparedPrompt {
    /// The tokens that the model sees.
    pub fn ids(&self) -> &[u32] {
        &self.0.ids
    }
}

/// A model's tokenizer, template and settings. It is cheap to clone, and any thread may use it while the model writes.
#[derive(Clone)]
pub struct Prompter {
    inner: Arc<runtime::Prompter>,
    defaults: Arc<runtime::Generation>,
}

impl fmt::Debug for Prompter {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.debug_struct("Prompter").field("context", &self.context()).finish_non_exhaustive()
    }
}

impl Prompter {
    pub(super) fn new(inner: Arc<runtime::Prompter>) -> Result<Self> {
        Ok(Self { defaults: Arc::new(inner.default_generation()?), inner })
    }

    /// Tokenizes a prompt. It is refused if it is empty, does not fit the context, or has an id that the model lacks.
    pub fn prepare(&self, prompt: Prompt) -> Result<PreparedPrompt> {
        self.checked(self.encode(prompt, self.context())?)
    }

    /// The same for a conversation, with variables for the template, such as `tools` or `enable_thinking`.
    pub fn prepare_chat(
        &self,
        messages: &[Message],
        variables: &Map<String, Value>,
    ) -> Result<PreparedPrompt> {
        self.checked(self.encode_chat(messages, variables, self.context())?)
    }

    /// Refuses settings that cannot be followed for this prompt, as [`Model::generate`](super::Model::generate) would.
    pub fn check(&self, prompt: &PreparedPrompt, generation: &Generation) -> Result {
        Ok(self.settings(generation)?.check_for(self.inner.vocabulary(), prompt.ids().len())?)
    }

    /// Fails if the checkpoint's chat template [is missing](Error::is_missing_template) or broken.
    pub fn check_template(&self) -> Result {
        Ok(self.inner.template().map(drop)?)
    }

    /// Whether the checkpoint takes the likeliest token when no temperature is set.
    pub fn is_greedy(&self) -> bool {
        self.defaults.sampling.is_greedy()
    }

    /// The most tokens in a prompt and its reply.
    pub fn context(&self) -> usize {
        self.inner.context()
    }

    pub(super) fn settings(&self, generation: &Generation) -> Result<runtime::Generation> {
        generation.over(&self.defaults)
    }

    /// A text that has far more than `room` tokens is refused.
    pub(super) fn encode(&self, prompt: Prompt, room: usize) -> Result<runtime::Prompt> {
        match prompt {
            Prompt::Chat(messages) => self.encode_chat(messages, &Map::new(), room),
            Prompt::Text(text) => Ok(self.inner.text(text, room)?),
            Prompt::Ids(ids) => Ok(runtime::Prompt::raw(ids.to_vec())),
            Prompt::Prepared(prepared) => Ok(prepared.0.clone()),
        }
    }

    fn encode_chat(
        &self,
        messages: &[Message],
        variables: &Map<String, Value>,
        room: usize,
    ) -> Result<runtime::Prompt> {
        let messages: Vec<_> = messages.iter().map(|message| message.0.clone()).collect();
        Ok(self.inner.chat(&messages, variables, room)?)
    }

    fn checked(&self, prompt: runtime::Prompt) -> Result<PreparedPrompt> {
        self.inner.check(&prompt)?;
        Ok(PreparedPrompt(prompt.kept()))
    }
}

impl Error {
    /// Whether a conversation was given to a model that has no chat template.
    pub fn is_missing_template(&self) -> bool {
        matches!(self.downcast_ref(), Some(runtime::Error::Text(text::Error::NoTemplate)))
    }

    /// Whether a variable was given that the chat template does not take.
    pub fn is_bad_template_variable(&self) -> bool {
        matches!(self.downcast_ref(), Some(runtime::Error::Text(text::Error::Variable { .. })))
    }

    /// The field of a message that the chat template never reads, if that is the failure.
    pub fn unread_message_field(&self) -> Option<&str> {
        match self.downcast_ref()? {
            runtime::Error::Text(text::Error::Message(text::MessageError::UnreadField(name))) => Some(name),
            _ => None,
        }
    }

    /// Why the chat template could not be parsed or run, if that is the failure. It names no remedy.
    pub fn template_problem(&self) -> Option<&str> {
        match self.downcast_ref()? {
            runtime::Error::Text(text::Error::Template { problem, .. }) => Some(problem),
            _ => None,
        }
    }

    /// The setting of a [`Generation`] that is at fault, if one is. That of stop strings is `stop`.
    pub fn setting(&self) -> Option<&'static str> {
        match self.downcast_ref()? {
            runtime::Error::Setting(error) => Some(error.setting),
            runtime::Error::StopStringCount { .. } | runtime::Error::StopStringLength { .. } => Some("stop"),
            runtime::Error::NoRoomForReply { .. } => Some("max_length"),
            _ => None,
        }
    }
}
