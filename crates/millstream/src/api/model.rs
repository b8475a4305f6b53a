//! A language model on a device.

use std::fmt;
use std::ops::ControlFlow;
use std::path::Path;

use millstream_io::note;
use millstream_runtime::Chat;

use super::{Generation, ModelledStep, Options, Prompt, Prompter, Reply};
use crate::{Device, Result};

/// [`Model::tokenize`] takes a text that fills the context so many times.
const TOKENIZED_CONTEXTS: usize = 16;

/// A language model on a device. Every call reports to the observer of the options that loaded it.
///
/// Whatever a prompt shares with the last one and its reply is not computed again, and no result depends on that.
pub struct Model {
    chat: Chat,
    prompter: Prompter,
    options: Options,
    has_noted_idle_cutoff: bool,
}

impl fmt::Debug for Model {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.debug_struct("Model")
            .field("device", &self.device())
            .field("context", &self.context())
            .finish_non_exhaustive()
    }
}

impl Model {
    /// `name` is a hub name, a checkpoint's folder, a GGUF file or a compiled image. Downloads and compiled images are cached.
    pub fn load(name: impl AsRef<Path>, options: &Options) -> Result<Self> {
        options.run(|| {
            options.check_outputs(&[], &[name.as_ref()])?;
            let chat = Chat::new(options.recipe.session(name.as_ref(), 0, &options.devices)?)?;
            let prompter = Prompter::new(chat.prompter.clone())?;
            Ok(Self { chat, prompter, options: options.clone(), has_noted_idle_cutoff: false })
        })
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
        self.options.run(|| {
            let settings = self.prompter.settings(generation)?;
            let prompt = self.prompter.prepare(prompt)?.0;
            if let Some(cutoff) = generation.cutoff_without_temperature()
                && self.prompter.is_greedy()
                && !std::mem::replace(&mut self.has_noted_idle_cutoff, true)
            {
                note(format_args!(
                    "The temperature is 0, so the `{cutoff}` option changes nothing; set the `temperature` option to sample"
                ));
            }
            let reply = self.chat.reply(&prompt, &settings, &mut piece)?;
            Ok(Reply::new(reply, prompt.ids, settings.speculate))
        })
    }

    /// A row of logits for each token of a prompt. Row `t` predicts token `t + 1`.
    pub fn logits(&mut self, prompt: Prompt) -> Result<Vec<Vec<f32>>> {
        let ids = self.prompter.encode(prompt, self.context())?.ids;
        let session = &mut self.chat.session;
        self.options.run(|| {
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
        })
    }

    /// The tokens that the model sees for a prompt. Many times more than the context holds are an error.
    pub fn tokenize(&self, prompt: Prompt) -> Result<Vec<u32>> {
        self.options.run(|| Ok(self.prompter.encode(prompt, TOKENIZED_CONTEXTS * self.context())?.ids))
    }

    /// Makes prompts for this model without it, on any thread.
    pub fn prompter(&self) -> Prompter {
        self.prompter.clone()
    }

    /// Forgets the last prompt and its reply, so that the next [reuses](Reply::reused) nothing.
    pub fn forget(&mut self) {
        self.chat.session.reset();
    }

    /// What runs it.
    pub fn device(&self) -> Device {
        self.options.devices.kind()
    }

    /// The most tokens in a prompt and its reply.
    pub fn context(&self) -> usize {
        self.prompter.context()
    }

    /// The speed of the machine that the model is compiled for, halfway through a reply.
    pub fn modelled_step(&self, reply: &Reply) -> Result<ModelledStep> {
        let position = (reply.prompt_ids.len() + reply.ids.len() / 2).min(self.context() - 1);
        self.options.run(|| ModelledStep::new(self.chat.session.image(), position))
    }
}
