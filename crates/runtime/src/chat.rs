//! A reply to a prompt, as text.

use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::{Duration, Instant};

use millstream_image::Recurrence;
use millstream_io::Progress;

use crate::stop_strings::StopStrings;
use crate::{Ending, Generation, Prompt, Prompter, Result, Session, Speculation, generate};

type Stream<'a> = &'a mut dyn FnMut(&str) -> ControlFlow<()>;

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
    /// The time that the others took on the host's clock.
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
        Ok(Self { prompter: Arc::new(Prompter::new(session.image(), session.room())?), session })
    }

    /// Answers a prompt, reusing whatever it shares with the last one. The reply does not depend on that. `stream` gets
    /// the text in pieces of whole characters, and may end the reply. Some pieces are empty: one comes with each chunk
    /// of the prompt.
    pub fn reply(&mut self, prompt: &Prompt, settings: &Generation, stream: Stream) -> Result<Reply> {
        settings.check_for(self.prompter.vocabulary(), prompt.ids.len())?;
        let mut shared_prefix = prompt.shared_prefix;
        // The bits of a chunked recurrence depend on where its chunks begin, so it can reuse nothing.
        let manifest = self.session.image().manifest();
        if manifest.recurrent && manifest.recurrence == Recurrence::Chunked {
            self.session.reset();
            shared_prefix = None;
        }
        if settings.speculate {
            self.session.enable_drafting();
        }
        let reply = self.read(&prompt.ids, shared_prefix, stream).and_then(|(mut reply, is_read)| {
            if is_read {
                self.write(&mut reply, prompt.is_raw, settings, stream)?;
            }
            Ok(reply)
        });
        // A call that failed may have left anything on the device.
        reply.inspect_err(|_| self.session.reset())
    }

    /// Gives an empty reply, and whether the prompt was read to its end.
    fn read(&mut self, ids: &[u32], shared_prefix: Option<usize>, stream: Stream) -> Result<(Reply, bool)> {
        let started = Instant::now();
        let mut progress = Progress::new("Reading the prompt", ids.len() as u64);
        // The first batch to be ready is the one that needed no work.
        let mut reused = None;
        let is_read = self.session.resume(ids, shared_prefix, &mut |tokens| {
            reused.get_or_insert(tokens);
            progress.advance(tokens as u64);
            stream("")
        })?;
        let reply = Reply {
            ids: Vec::new(),
            text: String::new(),
            ending: Ending::Cancelled,
            speculation: Speculation::default(),
            reused: reused.unwrap_or(0),
            prefill_time: started.elapsed(),
            decode_time: Duration::ZERO,
        };
        Ok((reply, is_read))
    }

    fn write(&mut self, reply: &mut Reply, is_raw: bool, settings: &Generation, stream: Stream) -> Result {
        let started = Instant::now();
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
        reply.decode_time = started.elapsed();
        Ok(())
    }
}
