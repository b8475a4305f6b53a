//! Samples tokens one after another, or several to a pass when guesses prove right.

use std::borrow::Cow;
use std::ops::ControlFlow;

use serde::Serialize;

use crate::sampling::History;
use crate::{Error, Processors, Result, Sampler, Sampling, Session, SettingError, lookup};

/// The most tokens in a reply, unless another limit is asked for.
const DEFAULT_MAX_TOKENS: usize = 1024;
/// Each is sought at every token.
const MAX_STOP_STRINGS: usize = 256;
const MAX_ADDED_STOP_STRINGS: usize = 16;
const MAX_STOP_STRING_BYTES: usize = 1024;

/// How to generate.
#[derive(Clone, Debug)]
pub struct Generation {
    /// How tokens are chosen.
    pub sampling: Sampling,
    /// What is done to the logits before that.
    pub processors: Processors,
    /// The most tokens to produce.
    pub max_tokens: usize,
    /// The most tokens in the prompt and the reply together.
    pub max_length: usize,
    /// Tokens that end the reply, and belong to it.
    pub stop_tokens: Vec<u32>,
    /// Text that ends the reply, and is left out of it. [`generate`], which sees no text, leaves it to its caller.
    pub stop_strings: Vec<String>,
    /// Whether to verify guessed tokens along with each real one. It never changes the result.
    pub speculate: bool,
}

impl Default for Generation {
    /// Greedy, and with no stop token.
    fn default() -> Self {
        Self {
            sampling: Sampling::default(),
            processors: Processors::default(),
            max_tokens: DEFAULT_MAX_TOKENS,
            max_length: usize::MAX,
            stop_tokens: Vec::new(),
            stop_strings: Vec::new(),
            speculate: false,
        }
    }
}

impl Generation {
    /// Refuses what no model could do.
    pub fn check(&self) -> Result {
        self.sampling.check()?;
        self.processors.check()?;
        let fits = |string: &String| (1..=MAX_STOP_STRING_BYTES).contains(&string.len());
        if self.stop_strings.len() > MAX_STOP_STRINGS || !self.stop_strings.iter().all(fits) {
            let requirement =
                format!("be at most {MAX_STOP_STRINGS} strings of 1 to {MAX_STOP_STRING_BYTES} bytes");
            return Err(SettingError::new("stop_strings", requirement).into());
        }
        Ok(())
    }

    /// Adds a caller's stop strings to the checkpoint's.
    pub fn add_stop_strings(&mut self, strings: &[String]) -> Result {
        if strings.len() > MAX_ADDED_STOP_STRINGS {
            return Err(Error::StopStringCount { count: strings.len(), most: MAX_ADDED_STOP_STRINGS });
        }
        if let Some(string) =
            strings.iter().find(|string| !(1..=MAX_STOP_STRING_BYTES).contains(&string.len()))
        {
            return Err(Error::StopStringLength { bytes: string.len(), most: MAX_STOP_STRING_BYTES });
        }
        self.stop_strings.extend_from_slice(strings);
        Ok(())
    }

    /// Also refuses what cannot be done with this vocabulary, after a prompt of so many tokens.
    pub fn check_for(&self, vocabulary: usize, tokens: usize) -> Result {
        self.check()?;
        self.processors.check_ids(vocabulary)?;
        if tokens >= self.max_length {
            return Err(Error::NoRoomForReply { tokens, max_length: self.max_length });
        }
        Ok(())
    }

    /// The most tokens in the reply to a prompt of so many.
    pub fn limit(&self, tokens: usize) -> usize {
        self.max_tokens.min(self.max_length.saturating_sub(tokens))
    }
}

/// Why generation ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Ending {
    /// The model produced a stop token.
    Stop,
    /// It wrote one of [`Generation::stop_strings`].
    StopString,
    /// It reached [`Generation::limit`].
    MaxTokens,
    /// The context is full.
    ContextFull,
    /// The caller asked for no more.
    Cancelled,
}

/// How well guessing went.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Speculation {
    /// Passes that verified at least one guess.
    pub rounds: usize,
    /// Tokens guessed.
    pub drafts: usize,
    /// Guesses that were right, each of which saved a pass.
    pub hits: usize,
}

/// Continues a session whose last logits are row 0, and gives each token to `emit` as it is chosen.
///
/// A guess counts only if it is the very token that the sampler chooses from the true logits, so the tokens are
/// the same with and without speculation, at any temperature. The last token is not fed.
pub fn generate(
    session: &mut Session,
    settings: &Generation,
    emit: &mut dyn FnMut(u32) -> ControlFlow<()>,
) -> Result<(Ending, Speculation)> {
    let mut sampler = Sampler::new(settings.sampling)?;
    let mut tally = Speculation::default();
    let mut history = History::new(session.tokens(), settings.limit(session.tokens().len()));
    let is_processed = settings.processors != Processors::default();
    let mut guesses = Vec::new();
    while history.left() > 0 {
        // Row `i` of the last pass follows `i` guesses, and is true if they all were.
        let mut row = 0;
        let (next, ending) = loop {
            let mut logits = Cow::from(session.logits(row)?);
            if is_processed {
                settings.processors.apply(logits.to_mut(), &history, &settings.stop_tokens);
            }
            let token = sampler.sample(&logits)?;
            history.push(token);
            let ending = match emit(token) {
                _ if settings.stop_tokens.contains(&token) => Some(Ending::Stop),
                ControlFlow::Break(()) => Some(Ending::Cancelled),
                ControlFlow::Continue(()) => (history.left() == 0).then_some(Ending::MaxTokens),
            };
            if ending.is_some() || guesses.get(row) != Some(&token) {
                break (token, ending);
            }
            row += 1;
        };
        if !guesses.is_empty() {
            session.take_back(1 + guesses.len(), 1 + row);
            tally.rounds += 1;
            tally.drafts += guesses.len();
            tally.hits += row;
        }
        if let Some(ending) = ending.or((session.most_tries() == 0).then_some(Ending::ContextFull)) {
            return Ok((ending, tally));
        }
        let most = if settings.speculate { session.most_tries().min(history.left()) - 1 } else { 0 };
        guesses = guess(session, next, most)?;
        session.try_tokens(&[&[next], &guesses[..]].concat())?;
    }
    Ok((Ending::MaxTokens, tally))
}

/// Up to `most` tokens that may follow `next`.
fn guess(session: &mut Session, next: u32, most: usize) -> Result<Vec<u32>> {
    if most == 0 {
        Ok(Vec::new())
    } else if session.draft(next, 1)? {
        Ok(vec![Sampler::new(Sampling::default())?.sample(session.logits(0)?)?])
    } else {
        Ok(lookup::guess(session.tokens(), next, most))
    }
}
