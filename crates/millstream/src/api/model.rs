//! A language model on a device.

use std::fmt;
use std::ops::ControlFlow;
use std::path::Path;

use millstream_runtime::{self as runtime, Chat};

use super::{Generation, Options};
use crate::{Error, Result};

/// One turn of a conversation.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Message(millstream_tokenizer::Message);

impl Message {
    /// Instructions, which come first.
    pub fn system(text: impl Into<String>) -> Self {
        Self(millstream_tokenizer::Message::new("system", text))
    }

    /// What the user says.
    pub fn user(text: impl Into<String>) -> Self {
        Self(millstream_tokenizer::Message::new("user", text))
    }

    /// What the model said.
    pub fn assistant(text: impl Into<String>) -> Self {
        Self(millstream_tokenizer::Message::new("assistant", text))
    }

    /// `system`, `user` or `assistant`.
    pub fn role(&self) -> &str {
        &self.0.role
    }

    /// What is said.
    pub fn text(&self) -> &str {
        &self.0.content
    }
}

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
}

/// What the model said.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Reply {
    /// Without stop strings and special tokens.
    pub text: String,
    /// Every token that was chosen, a closing stop token included.
    pub ids: Vec<u32>,
    /// The prompt's tokens.
    pub prompt_ids: Vec<u32>,
    /// Why it ends.
    pub ending: Ending,
}

/// Why a reply ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Ending {
    /// The model chose a stop token.
    Stop,
    /// It wrote one of the [stop strings](Generation::stop).
    StopString,
    /// It reached [`Generation::max_tokens`].
    MaxTokens,
    /// The context is full.
    ContextFull,
    /// The caller of [`Model::stream`] asked for no more.
    Cancelled,
}

/// A language model on a device. It stays on the thread that loads it.
///
/// Whatever a prompt shares with the last one and its reply is not computed again, and no result depends on that.
pub struct Model {
    chat: Chat,
    defaults: runtime::Generation,
}

impl fmt::Debug for Model {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.debug_struct("Model")
            .field("checkpoint", &self.chat.session.image().provenance().checkpoint)
            .finish_non_exhaustive()
    }
}

impl Model {
    /// `name` is a hub name, a checkpoint's folder or a compiled image. Downloads and compiled images are cached.
    pub fn load(name: impl AsRef<Path>, options: &Options) -> Result<Self> {
        let session = options.run(|| options.recipe.session(name.as_ref(), 0, &options.devices))?;
        let chat = Chat::new(session)?;
        Ok(Self { defaults: chat.prompter.default_generation()?, chat })
    }

    /// Writes a reply.
    pub fn generate(&mut self, prompt: Prompt, generation: &Generation) -> Result<Reply> {
        self.stream(prompt, generation, |_| ControlFlow::Continue(()))
    }

    /// Writes a reply, and gives `piece` its text as it comes, in whole characters. `piece` may end the reply.
    /// So that it can do so early, it is also called with empty text: after each chunk of the prompt, and for a token
    /// that completes no character.
    pub fn stream(
        &mut self,
        prompt: Prompt,
        generation: &Generation,
        mut piece: impl FnMut(&str) -> ControlFlow<()>,
    ) -> Result<Reply> {
        let (prompt, settings) = (self.encode(prompt)?, generation.over(&self.defaults)?);
        let reply = self.chat.independent_reply(&prompt, &settings, &mut piece)?;
        let ending = match reply.ending {
            runtime::Ending::Stop => Ending::Stop,
            runtime::Ending::StopString => Ending::StopString,
            runtime::Ending::MaxTokens => Ending::MaxTokens,
            runtime::Ending::ContextFull => Ending::ContextFull,
            runtime::Ending::Cancelled => Ending::Cancelled,
        };
        Ok(Reply { text: reply.text, ids: reply.ids, prompt_ids: prompt.ids, ending })
    }

    /// A row of logits for each token of a prompt. Row `t` predicts token `t + 1`.
    pub fn logits(&mut self, prompt: Prompt) -> Result<Vec<Vec<f32>>> {
        let (ids, session) = (self.tokenize(prompt)?, &mut self.chat.session);
        session.check_room(ids.len())?;
        session.reset();
        let mut rows = Vec::with_capacity(ids.len());
        for chunk in ids.chunks(session.chunk()) {
            session.score(chunk).inspect_err(|_| session.reset())?;
            for row in 0..chunk.len() {
                rows.push(session.logits(row)?.to_vec());
            }
        }
        Ok(rows)
    }

    /// The tokens that the model sees for a prompt. Many times more than the context holds are an error.
    pub fn tokenize(&self, prompt: Prompt) -> Result<Vec<u32>> {
        self.encode(prompt).map(|prompt| prompt.ids)
    }

    fn encode(&self, prompt: Prompt) -> Result<runtime::Prompt> {
        let encoded = match prompt {
            Prompt::Chat(messages) => {
                let messages: Vec<_> = messages.iter().map(|message| message.0.clone()).collect();
                self.chat.prompter.turn(&messages, &serde_json::Map::new())
            }
            Prompt::Text(text) => self.chat.prompter.text(text),
            Prompt::Ids(ids) => Ok(runtime::Prompt::raw(ids.to_vec())),
        };
        encoded.map(runtime::Prompt::kept).map_err(Error::from)
    }
}
