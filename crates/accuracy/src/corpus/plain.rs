//! Windows of one unbroken text.

use super::{Coverage, Source, Text, Window, Windows};
use crate::encoder::pieces;
use crate::{Encoder, Error, Result};

/// Of a longer text, only what the windows need is tokenized.
const WHOLE_TEXT_BYTES: usize = 4 << 20;

/// The second half of each window counts.
pub(super) fn to_score(text: &Text, encoder: &Encoder, windows: Windows) -> Result<Source> {
    let lengths = windows.lengths();
    let tokenized = Tokenized::new(text, encoder, &lengths, windows.from_start)?;
    let needed = tokenized.needed(&lengths);
    if tokenized.tokens.len() < needed {
        return Err(Error::TooShortToScore {
            text: text.name.clone(),
            tokens: tokenized.tokens.len(),
            positions: windows.positions,
            window: windows.length,
            needed,
        });
    }
    Ok(tokenized.cut(&lengths, windows.first_scored()))
}

/// At `most` so many whole windows.
pub(super) fn to_calibrate(text: &Text, encoder: &Encoder, length: usize, most: usize) -> Result<Source> {
    let lengths = vec![length; most];
    let tokenized = Tokenized::new(text, encoder, &lengths, false)?;
    let (tokens, body) = (tokenized.tokens.len(), encoder.body(length).max(1));
    match most.min(tokens / body) {
        0 => Err(Error::TooShortToCalibrate {
            text: text.name.clone(),
            tokens,
            least: body,
            most: most * body,
        }),
        count => Ok(tokenized.cut(&lengths[..count], 0)),
    }
}

/// A text's tokens, or as many of them as its windows need.
struct Tokenized<'a> {
    text: &'a Text<'a>,
    encoder: &'a Encoder,
    tokens: Vec<u32>,
    coverage: Coverage,
}

impl<'a> Tokenized<'a> {
    /// For windows of these `lengths`.
    fn new(text: &'a Text, encoder: &'a Encoder, lengths: &[usize], from_start: bool) -> Result<Self> {
        let bodies = Vec::from_iter(lengths.iter().map(|&length| encoder.body(length)));
        let excerpts = match (text.contents.len() > WHOLE_TEXT_BYTES, from_start) {
            (false, _) => None,
            (true, false) => excerpts(&text.contents, encoder, &bodies)?,
            (true, true) => excerpts(&text.contents, encoder, &[bodies.iter().sum()])?,
        };
        let (tokens, estimate) = match excerpts {
            Some((tokens, estimate)) => (tokens, Some(estimate)),
            None => (encoder.without_opening(encoder.encode(&text.contents)?), None),
        };
        let coverage = Coverage {
            tokens: estimate.unwrap_or(tokens.len()),
            is_estimate: estimate.is_some(),
            from_start,
            assistant_only: false,
        };
        Ok(Self { text, encoder, tokens, coverage })
    }

    /// The tokens that windows of these lengths take.
    fn needed(&self, lengths: &[usize]) -> usize {
        lengths.iter().map(|&length| self.encoder.body(length)).sum()
    }

    /// Windows with equal gaps between them, from the text's start to its end; or without gaps, from its start.
    fn cut(self, lengths: &[usize], first_scored: usize) -> Source {
        let unused = if self.coverage.from_start { 0 } else { self.tokens.len() - self.needed(lengths) };
        let gaps = (lengths.len() - 1).max(1);
        let window = |(number, &length): (usize, &usize)| {
            let start = number * self.encoder.body(lengths[0]) + number * unused / gaps;
            Window::scored_from(first_scored, self.encoder.window(&self.tokens[start..], length))
        };
        Source::new(self.text, lengths.iter().enumerate().map(window).collect(), self.coverage)
    }
}

/// The `wanted` first tokens of each of as many equal pieces of a text, and an estimate of all of its tokens. `None` if
/// a piece has too few.
fn excerpts(text: &str, encoder: &Encoder, wanted: &[usize]) -> Result<Option<(Vec<u32>, usize)>> {
    let mut excerpts = Vec::new();
    let mut estimate = 0;
    for (piece, &wanted) in pieces(text, wanted.len()).into_iter().zip(wanted) {
        let (tokens, bytes) = encoder.encode_start(piece, wanted)?;
        estimate += tokens.len() * piece.len() / bytes.max(1);
        match encoder.without_opening(tokens).get(..wanted) {
            Some(tokens) => excerpts.extend(tokens),
            None => return Ok(None),
        }
    }
    Ok(Some((excerpts, estimate)))
}
