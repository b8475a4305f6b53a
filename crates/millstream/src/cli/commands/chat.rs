//! `millstream chat`

use std::ops::ControlFlow;
use std::path::PathBuf;

use clap::Args;
use millstream_design_space::{Profile, Profiler, Work};
use millstream_io::note;
use millstream_runtime::{DEFAULT_MAX_TOKENS, Ending, Generation, Prompt, Reply, Session};
use millstream_tokenizer::{Message, PartialSampling, read_messages};
use rustyline::error::ReadlineError;
use serde_json::{Map, json};

use crate::cli::flags::{DEFAULT_MODEL, RunFlags};
use crate::cli::output::Output;
use crate::cli::terminal::print;
use crate::cli::timed::refusal;
use crate::recipe::programs_of;
use crate::{Error, Result};

#[derive(Args)]
pub struct Chat {
    /// A hub name, a checkpoint's folder or an image
    #[arg(default_value = DEFAULT_MODEL)]
    model: PathBuf,
    /// Answer this and exit
    #[arg(short, long, value_name = "TEXT", allow_hyphen_values = true)]
    prompt: Option<String>,
    /// Answer this conversation, a JSON array of {"role", "content"}, and exit
    #[arg(long, value_name = "FILE.json", conflicts_with_all = ["prompt", "raw"])]
    messages: Option<PathBuf>,
    /// Begin the conversation with this system message
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true, conflicts_with_all = ["messages", "raw"])]
    system: Option<String>,
    /// Continue the text as it is, with no chat template
    #[arg(long)]
    raw: bool,
    /// The most tokens in a reply
    #[arg(long, value_name = "N", default_value_t = DEFAULT_MAX_TOKENS)]
    max_tokens: usize,
    /// End the reply before this text; may be repeated
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    stop: Vec<String>,
    #[command(flatten)]
    sampling: SamplingFlags,
    /// Verify guessed tokens along with each real one; the reply is the same
    #[arg(long)]
    speculate: bool,
    #[command(flatten)]
    run: RunFlags,
    #[command(flatten)]
    output: Output,
}

#[derive(Args)]
struct SamplingFlags {
    /// 0 is greedy [default: the checkpoint's, or 0]
    #[arg(long, value_name = "T", allow_negative_numbers = true)]
    temperature: Option<f32>,
    /// Sample among this many tokens; 0 is all [default: the checkpoint's, or 0]
    #[arg(long, value_name = "K")]
    top_k: Option<usize>,
    /// Sample among the likeliest tokens with this much probability [default: the checkpoint's, or 1]
    #[arg(long, value_name = "P", allow_negative_numbers = true)]
    top_p: Option<f32>,
    /// The same seed gives the same reply
    #[arg(long, value_name = "S", default_value_t = 0)]
    seed: u64,
}

impl Chat {
    pub fn run(&self) -> Result {
        // Whatever can be refused at once is, before any download.
        let SamplingFlags { temperature, top_k, top_p, seed } = self.sampling;
        let (max_tokens, stop, speculate) = (Some(self.max_tokens), self.stop.clone(), self.speculate);
        let sampling = PartialSampling { temperature, top_k, top_p };
        let asked = crate::Generation { max_tokens, sampling, seed, stop, speculate };
        asked.check()?;
        let mut messages: Vec<Message> =
            self.system.iter().map(|text| Message::new("system", text)).collect();
        if let Some(path) = &self.messages {
            messages = read_messages(path)?;
        } else if let Some(text) = &self.prompt {
            messages.push(Message::new("user", text));
        } else if self.output.json {
            return Err(Error::refusal("--json prints one object, so it needs -p or --messages".to_owned()));
        }

        let mut chat = millstream_runtime::Chat::new(self.run.session(&self.model, 0)?)?;
        let settings = asked.over(&chat.prompter.default_generation()?)?;
        if temperature.is_none()
            && settings.sampling.temperature == 0.0
            && (top_k.is_some() || top_p.is_some())
        {
            note("The temperature is 0, so --top-k and --top-p change nothing; set --temperature to sample");
        }
        let prompt = match &self.prompt {
            Some(text) if self.raw => chat.prompter.text(text)?,
            None if self.messages.is_none() => return self.converse(&mut chat, messages, settings),
            _ => chat.prompter.messages(&messages)?,
        };
        self.answer(&mut chat, &prompt, &settings).map(drop)
    }

    fn converse(
        &self,
        chat: &mut millstream_runtime::Chat,
        mut messages: Vec<Message>,
        mut settings: Generation,
    ) -> Result {
        let unreadable =
            |error: ReadlineError| Error::refusal(format!("cannot read from the terminal: {error}"));
        let mut editor = rustyline::DefaultEditor::new().map_err(unreadable)?;
        let opening = messages.len();
        note("Type a message. /clear forgets the conversation, and /exit or Ctrl-D leaves.");
        loop {
            let line = match editor.readline("> ") {
                Ok(line) => line.trim_start_matches('\u{feff}').to_owned(),
                Err(ReadlineError::Eof | ReadlineError::Interrupted) => return Ok(()),
                Err(error) => return Err(unreadable(error)),
            };
            editor.add_history_entry(&line).map_err(unreadable)?;
            match line.trim().to_ascii_lowercase().as_str() {
                "" => continue,
                "/exit" | "/quit" => return Ok(()),
                "/clear" => {
                    messages.truncate(opening);
                    continue;
                }
                _ => messages.push(Message::new("user", &line)),
            }
            let prompt =
                if self.raw { chat.prompter.text(&line) } else { chat.prompter.turn(&messages, &Map::new()) };
            match prompt.map_err(Error::from).and_then(|prompt| self.answer(chat, &prompt, &settings)) {
                Ok(reply) => messages.push(Message::new("assistant", reply.text)),
                Err(error) if error.is_context_full() => {
                    note(format_args!("error: {error}, or start afresh with /clear"));
                    messages.pop();
                }
                Err(error) => return Err(error),
            }
            // Each turn gets its own random numbers.
            settings.sampling.seed = settings.sampling.seed.wrapping_add(1);
        }
    }

    fn answer(
        &self,
        chat: &mut millstream_runtime::Chat,
        prompt: &Prompt,
        settings: &Generation,
    ) -> Result<Reply> {
        let mut printed = Ok(true);
        let reply = chat.reply(prompt, settings, &mut |piece| {
            if !self.output.json && matches!(printed, Ok(true)) {
                printed = print(piece);
            }
            if matches!(printed, Ok(true)) { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        })?;
        printed?;
        let prefill_rate = reply.prefilled as f64 / reply.prefill_time.as_secs_f64();
        // The first token comes with the prompt.
        let decode_rate =
            (reply.ids.len() > 1).then(|| (reply.ids.len() - 1) as f64 / reply.decode_time.as_secs_f64());
        let device = modelled_step(&chat.session, prompt.ids.len() + reply.ids.len() / 2)?;
        let json = json!({
            "prompt_ids": prompt.ids,
            "reply_ids": reply.ids,
            "reply": reply.text,
            "ending": reply.ending,
            "speculation": self.speculate.then_some(reply.speculation),
            "prefill_tokens_per_s": prefill_rate,
            "decode_tokens_per_s": decode_rate,
            "modelled": {"cycles_per_token": device.cycles, "tokens_per_s": device.tokens_per_s, "clock_mhz": device.clock_mhz},
        });
        self.output.report(&json, "")?;

        match reply.ending {
            Ending::MaxTokens => note(format_args!("The reply was cut at --max-tokens {}", self.max_tokens)),
            Ending::ContextFull => note(format_args!(
                "The context is full at {} tokens; raise --context for more",
                chat.session.context()
            )),
            Ending::Stop | Ending::StopString | Ending::Cancelled => {}
        }
        let mut summary = format!(
            "{}: read {} tokens at {}/s, wrote {}",
            self.run.device.devices().kind().name(),
            reply.prefilled,
            rounded(prefill_rate),
            reply.ids.len()
        );
        summary.extend(decode_rate.map(|rate| format!(" at {}/s", rounded(rate))));
        if self.speculate {
            let tally = reply.speculation;
            summary +=
                &format!("; {} hits of {} drafts in {} rounds", tally.hits, tally.drafts, tally.rounds);
        }
        note(format_args!(
            "[{summary} | device, simulated at {} MHz: {:.1} tokens/s]",
            device.clock_mhz, device.tokens_per_s
        ));
        Ok(reply)
    }
}

/// The RTL takes many seconds for a token.
fn rounded(rate: f64) -> String {
    format!("{rate:.*}", if rate < 10.0 { 3 } else { 0 })
}

/// One plain decode step on the machine that the model is compiled for.
fn modelled_step(session: &Session, position: usize) -> Result<Profile> {
    let work = Work::Decode(position.min(session.context() - 1));
    let programs = programs_of(session.image(), work.programs())?;
    Profiler::new(&programs).run(work).map_err(refusal)
}
