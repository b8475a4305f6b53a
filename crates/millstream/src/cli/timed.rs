//! What the commands that count cycles share.

use std::num::NonZeroUsize;

use clap::Args;
use millstream_design_space::{ProfileError, Setting, Work};
use millstream_io::Progress;

use crate::cli::flags::{CompileFlags, find_precision};
use crate::{Error, Result};

/// The position of a decode step, unless another is asked for.
pub const POSITION: usize = 16;
/// Progress is counted in so many steps.
const STEPS: u64 = 10_000;

#[derive(Args)]
pub struct WorkFlags {
    /// Time one decode step at this position, counted from 0
    #[arg(long, value_name = "P", default_value_t = POSITION)]
    pub position: usize,
    /// Time a whole prompt of so many tokens instead, with the head on its last only
    #[arg(long, value_name = "N", conflicts_with_all = ["position", "speculate"])]
    prefill: Option<NonZeroUsize>,
    /// Time a round of speculation instead: one draft, and a pass that verifies two tokens
    #[arg(long)]
    pub speculate: bool,
    /// Seeds the routes of experts
    #[arg(long, value_name = "S", default_value_t = 0)]
    pub seed: u64,
}

impl WorkFlags {
    pub fn work(&self, chunk: Option<NonZeroUsize>) -> Result<Work> {
        match self.prefill {
            Some(tokens) => Ok(Work::Prefill(tokens.get(), chunk.map_or(usize::MAX, usize::from))),
            None if chunk.is_some() => Err(Error::refusal("--chunk applies only with --prefill".to_owned())),
            None if self.speculate => Ok(Work::Round(self.position)),
            None => Ok(Work::Decode(self.position)),
        }
    }
}

pub fn refusal(error: ProfileError) -> Error {
    Error::refusal(error.to_string())
}

/// Shows the share of some work that is done.
pub fn progress(task: &str) -> impl FnMut(f64) + use<> {
    let (mut bar, mut shown) = (Progress::new(task, STEPS), 0);
    move |share| {
        let steps = shown.max((share * STEPS as f64) as u64);
        bar.advance(steps - std::mem::replace(&mut shown, steps));
    }
}

pub fn setting(key: &str, value: &str) -> std::result::Result<Setting, String> {
    Setting::parse(key, value, &|name| find_precision(name).map_err(|error| error.to_string()))
}

/// Refuses settings that would overrule a flag of the same name.
pub fn refuse_overruled(
    (settings, flag): (&[Setting], &str),
    compile: &CompileFlags,
    chunk: Option<NonZeroUsize>,
) -> Result {
    match settings
        .iter()
        .map(Setting::key)
        .find(|&key| compile.gives(key) || key == "chunk" && chunk.is_some())
    {
        Some(key) => Err(Error::refusal(format!("{flag} and --{key} both give `{key}`; keep one"))),
        None => Ok(()),
    }
}

/// The values of a flag that changes the machine, or how a model is compiled for it.
pub fn settings(texts: &[String], flag: &str) -> Result<Vec<Setting>> {
    let parse = |text: &String| {
        let (key, value) = text.split_once('=').ok_or("it should be KEY=VALUE, such as vector.lanes=64")?;
        match setting(key, value)? {
            Setting::Context(_) | Setting::Position(_) | Setting::Prefill(_) => {
                Err(format!("this changes the work and not the machine; give --{key}"))
            }
            Setting::Machine(key, value) if !key.allowed.contains(value) => {
                Err(format!("it must be {}", key.allowed))
            }
            setting => Ok(setting),
        }
    };
    let settings = texts
        .iter()
        .map(|text| parse(text).map_err(|error: String| Error::refusal(format!("{flag} {text}: {error}"))));
    let settings: Vec<Setting> = settings.collect::<Result<_>>()?;
    match settings
        .iter()
        .enumerate()
        .find(|(place, next)| settings[..*place].iter().any(|other| other.key() == next.key()))
    {
        Some((_, twice)) => Err(Error::refusal(format!("{flag} gives `{}` twice; keep one", twice.key()))),
        None => Ok(settings),
    }
}
