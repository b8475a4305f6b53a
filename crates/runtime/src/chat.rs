//! Text in and text out: the checkpoint's tokenizer and template around a session.

use std::ops::ControlFlow;
use std::time::{Duration, Instant};

use millstream_text::{
    ChatTemplate, Message, Sampling, SuggestedSampling, TextFiles, Tokenizer, stop_tokens,
};

use crate::{Ending, Generation, Progress, Result, Session, Speculation, generate};

/// What to continue.
#[derive(Clone, Copy, Debug)]
pub enum Prompt<'a> {
    /// Text, with no template.
    Raw(&'a str),
    /// A conversation that ends here.
    Messages(&'a [Message]),
    /// A conversation that will go on, so its turns so far are kept ready.
    Turn(&'a [Message]),
}

/// What the model said.
#[derive(Clone, Debug)]
pub struct Reply {
    /// The whole prompt, as tokens.
    pub prompt_ids: Vec<u32>,
    /// The reply, with its stop token if it has one.
    pub ids: Vec<u32>,
    /// The reply without stop and special tokens.
    pub text: String,
    /// Why it ends.
    pub ending: Ending,
    /// How well guessing went.
    pub speculation: Speculation,
    /// Tokens of the prompt that had to be computed.
    pub prefilled: usize,
    /// The time that those took on the host's clock.
    pub prefill_time: Duration,
    /// The time that the reply took after that.
    pub decode_time: Duration,
}

/// A model that takes and gives text.
pub struct Chat {
    session: Session,
    files: TextFiles,
    tokenizer: Tokenizer,
    /// Built on first use, since raw prompts need none.
    template: Option<ChatTemplate>,
}

impl Chat {
    /// Loads the tokenizer from the session's image.
    pub fn new(session: Session) -> Result<Self> {
        let files = session.image().text_files()?;
        Ok(Self { session, tokenizer: Tokenizer::new(&files)?, files, template: None })
    }

    /// The session underneath.
    pub fn session(&self) -> &Session {
        &self.session
    }

    /// The checkpoint's own settings: its stop tokens, and greedy choice unless it asks for sampling.
    pub fn default_generation(&self, max_tokens: usize) -> Result<Generation> {
        let sampling = SuggestedSampling::new(&self.files)?.or(Sampling::default());
        Ok(Generation {
            sampling,
            max_tokens,
            stop_tokens: stop_tokens(&self.files, &self.tokenizer)?,
            speculate: false,
        })
    }

    fn encode(&mut self, messages: &[Message], for_reply: bool) -> Result<Vec<u32>> {
        let template = match &mut self.template {
            Some(template) => template,
            empty => empty.insert(ChatTemplate::new(&self.files)?),
        };
        Ok(self.tokenizer.encode(&template.render(messages, for_reply)?, false)?)
    }

    /// Answers a prompt, reusing whatever it shares with the last one. `stream` gets the text in pieces of whole
    /// characters, some of them empty, and may end the reply.
    pub fn reply(
        &mut self,
        prompt: Prompt,
        settings: &Generation,
        stream: &mut dyn FnMut(&str) -> ControlFlow<()>,
    ) -> Result<Reply> {
        let (prompt_ids, lasting) = match prompt {
            Prompt::Raw(text) => (self.tokenizer.encode(text, true)?, None),
            Prompt::Messages(messages) => (self.encode(messages, true)?, None),
            Prompt::Turn(messages) => {
                // A template may rewrite this reply once it is history, but not the turns before it.
                let (ids, history) = (self.encode(messages, true)?, self.encode(messages, false)?);
                let lasting = ids.iter().zip(&history).take_while(|(now, later)| now == later).count();
                (ids, Some(lasting))
            }
        };
        if settings.speculate {
            self.session.enable_drafting();
        }
        let (started, computed) = (Instant::now(), self.session.computed());
        let mut progress = Progress::new("Reading the prompt", prompt_ids.len() as u64);
        self.session.resume(&prompt_ids, lasting, &mut |tokens| progress.advance(tokens as u64))?;
        drop(progress);
        let (prefill_time, prefilled) = (started.elapsed(), (self.session.computed() - computed) as usize);

        let mut decoder = self.tokenizer.stream(true);
        if matches!(prompt, Prompt::Raw(_)) {
            decoder = decoder.continuing();
        }
        let (mut ids, mut text) = (Vec::new(), String::new());
        let (ending, speculation) = generate(&mut self.session, settings, &mut |id| {
            ids.push(id);
            let piece = if settings.stop_tokens.contains(&id) { String::new() } else { decoder.push(id) };
            text += &piece;
            stream(&piece)
        })?;
        let rest = decoder.finish();
        let _ = stream(&rest);
        let decode_time = started.elapsed() - prefill_time;
        Ok(Reply {
            prompt_ids,
            ids,
            text: text + &rest,
            ending,
            speculation,
            prefilled,
            prefill_time,
            decode_time,
        })
    }
}
