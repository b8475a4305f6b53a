//! `millstream chat`

mod lines;
mod settings;

use std::ops::ControlFlow;
use std::path::PathBuf;

use clap::Args;
use serde_json::json;

use self::lines::Lines;
use self::settings::SettingFlags;
use crate::cli::flags::{DEFAULT_MODEL, RunFlags};
use crate::cli::messages::note;
use crate::cli::numbers::whole;
use crate::cli::output::Output;
use crate::cli::terminal::print;
use crate::{Ending, Error, Generation, Message, Model, ModelledStep, Prompt, Reply, Result};

#[derive(Args)]
pub struct Chat {
    /// A hub name, a checkpoint's folder, a GGUF file or an image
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
    /// End the reply before this text; may be repeated
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    stop: Vec<String>,
    /// The same seed gives the same reply
    #[arg(long, value_name = "S", default_value_t = 0, value_parser = whole::<u64>)]
    seed: u64,
    /// Verify guessed tokens along with each real one; the reply is the same
    #[arg(long)]
    speculate: bool,
    #[command(flatten)]
    run: RunFlags,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    settings: SettingFlags,
}

impl Chat {
    pub fn run(&self) -> Result {
        // Whatever can be refused at once is, before any download.
        let generation = self.settings.generation()?.seed(self.seed).speculate(self.speculate);
        let generation = self.stop.iter().fold(generation, Generation::stop);
        generation.check()?;
        let mut messages = Vec::from_iter(self.system.iter().map(Message::system));
        if let Some(path) = &self.messages {
            messages = Message::read(path)?;
        } else if let Some(text) = &self.prompt {
            messages.push(Message::user(text));
        } else if self.output.json {
            return Err(Error::refusal("--json prints one object, so it needs -p or --messages"));
        }

        let mut model = Model::load(&self.model, &self.run.options()?)?;
        let prompt = match &self.prompt {
            Some(text) if self.raw => Prompt::Text(text),
            None if self.messages.is_none() => return self.converse(&mut model, messages, &generation),
            _ => Prompt::Chat(&messages),
        };
        self.answer(&mut model, prompt, &generation).map(drop)
    }

    fn converse(&self, model: &mut Model, mut messages: Vec<Message>, generation: &Generation) -> Result {
        let mut lines = Lines::open()?;
        if lines.are_typed() {
            note("Type a message. /clear forgets the conversation, and /exit or Ctrl-D leaves.");
        }
        let opening = messages.len();
        let mut seed = self.seed;
        while let Some(line) = lines.read()? {
            match line.trim().to_ascii_lowercase().as_str() {
                "" => continue,
                "/exit" => break,
                "/clear" => {
                    messages.truncate(opening);
                    continue;
                }
                _ => {}
            }
            let turns = [&messages[..], &[Message::user(&line)]].concat();
            let prompt = if self.raw { Prompt::Text(&line) } else { Prompt::Chat(&turns) };
            match self.answer(model, prompt, &generation.clone().seed(seed)) {
                Ok(None) => break,
                Ok(Some(_)) if self.raw => {}
                Ok(Some(reply)) => messages.extend([Message::user(line), Message::assistant(reply.text)]),
                Err(error) if error.is_context_full() && lines.are_typed() => {
                    note(format_args!("error: {error}, or start afresh with /clear"));
                }
                Err(error) => return Err(error),
            }
            // Each turn gets its own random numbers.
            seed = seed.wrapping_add(1);
        }
        Ok(())
    }

    /// Gives no reply if nobody reads any more.
    fn answer(&self, model: &mut Model, prompt: Prompt, generation: &Generation) -> Result<Option<Reply>> {
        let mut printed = Ok(true);
        let reply = model.stream(prompt, generation, |piece| {
            if !self.output.json {
                printed = print(piece);
            }
            if matches!(printed, Ok(true)) { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        })?;
        let is_read = printed? && (self.output.json || print('\n')?);
        if !is_read {
            return Ok(None);
        }
        let modelled = match model.modelled_step(&reply) {
            Ok(step) => Some(step),
            Err(error) => {
                note(format_args!("The device's speed is not known: {error}"));
                None
            }
        };
        if self.output.json {
            let mut json = json!(reply);
            json["modelled"] = json!(modelled);
            print(format_args!("{json}\n"))?;
        }
        match reply.ending {
            Ending::MaxTokens => {
                note(format_args!("The reply was cut at --max-tokens {}", reply.ids.len()));
            }
            Ending::ContextFull => note(format_args!(
                "The reply was cut, since the context is full at {} tokens",
                model.context()
            )),
            Ending::Stop | Ending::StopString | Ending::Cancelled => {}
        }
        note(footer(model, &reply, modelled));
        Ok(Some(reply))
    }
}

fn footer(model: &Model, reply: &Reply, modelled: Option<ModelledStep>) -> String {
    let mut footer = format!(
        "[{}: read {} tokens at {}/s, wrote {}",
        model.device().name(),
        reply.prompt_ids.len() - reply.reused,
        rounded(reply.prefill_tokens_per_s()),
        reply.ids.len()
    );
    footer.extend(reply.decode_tokens_per_s().map(|rate| format!(" at {}/s", rounded(rate))));
    if let Some(tally) = reply.speculation {
        footer += &format!("; {} hits of {} drafts in {} rounds", tally.hits, tally.drafts, tally.rounds);
    }
    footer.extend(modelled.map(|step| format!(" | device, {step}")));
    footer + "]"
}

/// The RTL takes many seconds for a token.
fn rounded(rate: f64) -> String {
    format!("{rate:.*}", if rate < 10.0 { 3 } else { 0 })
}
