//! Samples tokens one after another, or several to a pass when guesses prove right.

use std::ops::ControlFlow;

use millstream_tokenizer::{Sampler, Sampling};
use serde::Serialize;

use crate::{Result, Session, lookup};

/// How to generate.
#[derive(Clone, Debug)]
pub struct Generation {
    /// How tokens are chosen.
    pub sampling: Sampling,
    /// The most tokens to produce.
    pub max_tokens: usize,
    /// Tokens that end the reply, and belong to it.
    pub stop_tokens: Vec<u32>,
    /// Text that ends the reply, and is left out of it. [`generate`], which sees no text, leaves it to its caller.
    pub stop_strings: Vec<String>,
    /// Whether to verify guessed tokens along with each real one. It never changes the result.
    pub speculate: bool,
}

/// Why generation ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Ending {
    /// The model produced a stop token.
    Stop,
    /// It wrote one of [`Generation::stop_strings`].
    StopString,
    /// It reached [`Generation::max_tokens`].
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
    let (mut left, mut guesses) = (settings.max_tokens, Vec::new());
    while left > 0 {
        // Row `i` of the last pass follows `i` guesses, and is true if they all were.
        let mut row = 0;
        let (next, ending) = loop {
            let token = sampler.sample(session.logits(row)?)?;
            left -= 1;
            let ending = match emit(token) {
                _ if settings.stop_tokens.contains(&token) => Some(Ending::Stop),
                ControlFlow::Break(()) => Some(Ending::Cancelled),
                ControlFlow::Continue(()) => (left == 0).then_some(Ending::MaxTokens),
            };
            if ending.is_some() || guesses.get(row) != Some(&token) {
                break (token, ending);
            }
            row += 1;
        };
        if !guesses.is_empty() {
            session.take_back(1 + guesses.len(), 1 + row);
            tally = Speculation {
                rounds: tally.rounds + 1,
                drafts: tally.drafts + guesses.len(),
                hits: tally.hits + row,
            };
        }
        if let Some(ending) = ending.or((session.most_tries() == 0).then_some(Ending::ContextFull)) {
            return Ok((ending, tally));
        }
        let most = if settings.speculate { session.most_tries().min(left) - 1 } else { 0 };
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
