//! A reply to a prompt, as text.

use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::{Duration, Instant};

use millstream_image::Recurrence;
use millstream_io::Progress;

use crate::stop_strings::StopStrings;
use crate::{Ending, Generation, Prompt, Prompter, Result, Session, Speculation, generate};

/// What the model said.
#[derive(Clone, Debug)]
pub struct Reply {
    /// The reply, with its stop token if it has one.
    pub ids: Vec<u32>,
    /// The reply without stop strings and stop tokens.
    pub text: String,
    /// Why it ends.
    pub ending: Ending,
    /// How well guessing went.
    pub speculation: Speculation,
    /// Tokens of the prompt that were on the device already.
    pub reused: usize,
    /// Tokens of the prompt that had to be computed.
    pub prefilled: usize,
    /// The time that those took on the host's clock.
    pub prefill_time: Duration,
    /// The time that the reply took after that.
    pub decode_time: Duration,
}

/// A model that takes and gives text.
pub struct Chat {
    /// The model on its device.
    pub session: Session,
    /// Makes its prompts.
    pub prompter: Arc<Prompter>,
}

impl Chat {
    /// Loads the tokenizer from the session's image.
    pub fn new(session: Session) -> Result<Self> {
        Ok(Self { prompter: Arc::new(Prompter::new(session.image(), session.context())?), session })
    }

    /// Like [`Self::reply`], for a caller whose replies must not depend on what it asked before.
    pub fn independent_reply(
        &mut self,
        prompt: &Prompt,
        settings: &Generation,
        stream: &mut dyn FnMut(&str) -> ControlFlow<()>,
    ) -> Result<Reply> {
        // The bits of a chunked recurrence depend on where its chunks begin, so it can reuse nothing.
        let manifest = self.session.image().manifest();
        if manifest.recurrent && manifest.recurrence == Recurrence::Chunked {
            self.session.reset();
            return self.reply(&Prompt { shared_prefix: None, ..prompt.clone() }, settings, stream);
        }
        // A call that failed may have left anything on the device.
        self.reply(prompt, settings, stream).inspect_err(|_| self.session.reset())
    }

    /// Answers a prompt, reusing whatever it shares with the last one. `stream` gets the text in pieces of whole
    /// characters, and may end the reply. Some pieces are empty: one comes with each chunk of the prompt.
    pub fn reply(
        &mut self,
        prompt: &Prompt,
        settings: &Generation,
        stream: &mut dyn FnMut(&str) -> ControlFlow<()>,
    ) -> Result<Reply> {
        settings.check_for(self.prompter.vocabulary(), prompt.ids.len())?;
        if settings.speculate {
            self.session.enable_drafting();
        }
        let (started, computed) = (Instant::now(), self.session.computed());
        let mut progress = Progress::new("Reading the prompt", prompt.ids.len() as u64);
        // The first batch to be ready is the one that needed no work.
        let mut reused = None;
        let is_read = self.session.resume(&prompt.ids, prompt.shared_prefix, &mut |tokens| {
            reused.get_or_insert(tokens);
            progress.advance(tokens as u64);
            stream("")
        })?;
        drop(progress);
        let mut reply = Reply {
            ids: Vec::new(),
            text: String::new(),
            ending: Ending::Cancelled,
            speculation: Speculation::default(),
            reused: reused.unwrap_or(0),
            prefilled: (self.session.computed() - computed) as usize,
            prefill_time: started.elapsed(),
            decode_time: Duration::ZERO,
        };
        if is_read {
            self.write(&mut reply, prompt.is_raw, settings, stream)?;
        }
        Ok(Reply { decode_time: started.elapsed() - reply.prefill_time, ..reply })
    }

    fn write(
        &mut self,
        reply: &mut Reply,
        is_raw: bool,
        settings: &Generation,
        stream: &mut dyn FnMut(&str) -> ControlFlow<()>,
    ) -> Result {
        // Special tokens such as `</think>` are part of what the model says. Only those that end its turn are left out.
        let mut decoder = self.prompter.tokenizer.stream(false);
        let mut stop = StopStrings::new(&settings.stop_strings);
        if is_raw {
            decoder = decoder.continuing();
        }
        let mut flow = ControlFlow::Continue(());
        (reply.ending, reply.speculation) = generate(&mut self.session, settings, &mut |id| {
            reply.ids.push(id);
            let piece =
                if settings.stop_tokens.contains(&id) { String::new() } else { stop.push(&decoder.push(id)) };
            reply.text += &piece;
            flow = stream(&piece);
            if stop.found() { ControlFlow::Break(()) } else { flow }
        })?;
        let mut rest = stop.push(&decoder.finish());
        if stop.found() {
            reply.ending = Ending::StopString;
        }
        rest += &stop.finish();
        if flow.is_continue() {
            let _ = stream(&rest);
            reply.text += &rest;
        }
        Ok(())
    }
}
