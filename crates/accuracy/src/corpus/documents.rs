//! Windows of documents that are kept apart.

use std::ops::Range;

use super::records::Document;
use super::window::within;
use super::{Coverage, Source, Text, Window, Windows, replies};
use crate::{Encoder, Error, Result};

/// Windows are chosen among those of this much of the documents, or of more if that has too few.
const POOL_BYTES: usize = 1 << 20;
/// 2⁶⁴ over the golden ratio.
const GOLDEN_STEP: u64 = 0x9e37_79b9_7f4a_7c15;

/// Exactly `windows.positions` positions.
pub(super) fn to_score(
    text: &Text,
    documents: &[Document],
    encoder: &Encoder,
    windows: Windows,
) -> Result<Source> {
    let Windows { length, positions, from_start, assistant_only } = windows;
    let cut = |document: &Tokenized| document.scored_windows(encoder, length);
    let (mut chosen, coverage) = choose(documents, encoder, cut, Window::count, positions, from_start)?;
    let found: usize = chosen.iter().map(Window::count).sum();
    if found < positions {
        return Err(Error::TooFewToScore { text: text.name.clone(), found, positions, assistant_only });
    }
    // The window that was chosen last has more positions than the excess, so one is always found.
    let excess = found - positions;
    if let Some(window) = chosen.iter_mut().rfind(|window| window.count() > excess) {
        let end = window.positions().nth(window.count() - excess).unwrap_or(length);
        window.scored = within(&window.scored, 0..end).collect();
        // A reply's position keeps the token that it predicts.
        window.ids.truncate(end + usize::from(assistant_only));
    }
    Ok(Source::new(text, chosen, Coverage { assistant_only, ..coverage }))
}

/// Windows of about `tokens` tokens in all, if the documents have so many.
pub(super) fn to_calibrate(
    text: &Text,
    documents: &[Document],
    encoder: &Encoder,
    length: usize,
    tokens: usize,
    assistant_only: bool,
) -> Result<Source> {
    let cut = |document: &Tokenized| document.whole_windows(encoder, length);
    let (chosen, coverage) = choose(documents, encoder, cut, |window| window.ids.len(), tokens, false)?;
    let least = encoder.body(length).max(1);
    if coverage.tokens < least || chosen.is_empty() {
        let text = text.name.clone();
        return Err(Error::TooShortToCalibrate { text, tokens: coverage.tokens, least, most: tokens });
    }
    Ok(Source::new(text, chosen, Coverage { assistant_only, ..coverage }))
}

/// The start of each document.
pub(super) fn first_windows(documents: &[Document], encoder: &Encoder, length: usize) -> Result<Vec<Window>> {
    documents
        .iter()
        .map(|document| Ok(Tokenized::new(document, encoder)?.window(encoder, 0, length, 0)))
        .collect()
}

/// Some of the windows that the documents are `cut` into, in their order, whose sizes just reach `wanted`.
fn choose(
    documents: &[Document],
    encoder: &Encoder,
    cut: impl Fn(&Tokenized) -> Vec<Window>,
    size: impl Fn(&Window) -> usize,
    wanted: usize,
    from_start: bool,
) -> Result<(Vec<Window>, Coverage)> {
    let (mut pool, mut bytes, mut tokens, mut pooled) = (Vec::new(), 0, 0, 0);
    for number in order(documents.len(), from_start) {
        if bytes >= POOL_BYTES && pooled >= wanted {
            break;
        }
        let document = Tokenized::new(&documents[number], encoder)?;
        bytes += documents[number].text.len();
        tokens += document.tokens.len();
        for window in cut(&document).into_iter().filter(|window| window.count() > 0) {
            pooled += size(&window);
            pool.push((number, window));
        }
    }
    pool.sort_by_key(|(number, _)| *number);

    let (mut places, mut taken) = (Vec::new(), 0);
    for place in order(pool.len(), from_start) {
        if taken < wanted {
            taken += size(&pool[place].1);
            places.push(place);
        }
    }
    places.sort_unstable();
    let all_bytes: usize = documents.iter().map(|document| document.text.len()).sum();
    let coverage = Coverage {
        tokens: tokens * all_bytes / bytes.max(1),
        is_estimate: bytes < all_bytes,
        from_start,
        assistant_only: false,
    };
    Ok((places.into_iter().map(|place| pool[place].1.clone()).collect(), coverage))
}

/// The numbers below `count`: in turn, or so that the first few, however many, are spread evenly. Steps of the golden
/// ratio do that without falling in with any period that the records have.
fn order(count: usize, in_turn: bool) -> Vec<usize> {
    let mut numbers = Vec::from_iter(0..count);
    if !in_turn {
        numbers.sort_by_key(|&number| (number as u64).wrapping_mul(GOLDEN_STEP));
    }
    numbers
}

/// A document's tokens, without the opening.
struct Tokenized {
    tokens: Vec<u32>,
    /// The assistant's, if only those count.
    replies: Option<Vec<Range<usize>>>,
}

impl Tokenized {
    fn new(document: &Document, encoder: &Encoder) -> Result<Self> {
        let tokens = encoder.without_opening(encoder.encode(&document.text)?);
        let replies = (!document.replies.is_empty()).then(|| replies::in_tokens(document, &tokens, encoder));
        Ok(Self { replies: replies.transpose()?, tokens })
    }

    /// The window of the tokens from `start`, in which no position before `first` counts.
    fn window(&self, encoder: &Encoder, start: usize, length: usize, first: usize) -> Window {
        let mut window = Window::scored_from(first, encoder.window(&self.tokens[start..], length));
        if let Some(replies) = &self.replies {
            let opening = encoder.opening.len();
            let predicting = |token: usize| (opening + token).saturating_sub(start + 1);
            let runs = Vec::from_iter(replies.iter().map(|run| predicting(run.start)..predicting(run.end)));
            window.scored = within(&runs, first..window.ids.len() - 1).collect();
            window.ids.truncate(window.scored.last().map_or(0, |run| run.end + 1));
        }
        window
    }

    /// One after another, with every position.
    fn whole_windows(&self, encoder: &Encoder, length: usize) -> Vec<Window> {
        let starts = (0..self.tokens.len()).step_by(encoder.body(length).max(1));
        starts.map(|start| self.window(encoder, start, length, 0)).collect()
    }

    /// One after another, with their second halves. The last reaches back for its context, and scores only what is
    /// new. A reply in the first window has all of its context, so it counts wherever it stands.
    fn scored_windows(&self, encoder: &Encoder, length: usize) -> Vec<Window> {
        let body = encoder.body(length).max(1);
        let length = length.min(encoder.opening.len() + self.tokens.len());
        let window = |next: usize| {
            let start = next.min(self.tokens.len().saturating_sub(body));
            let first = match next {
                0 if self.replies.is_some() => 0,
                _ if start == next => length / 2,
                _ => (length / 2).max(encoder.opening.len() + next - start),
            };
            self.window(encoder, start, length, first)
        };
        (0..self.tokens.len()).step_by(body).map(window).collect()
    }
}

#[test]
fn any_first_few_of_an_order_are_spread_and_have_no_period() {
    for few in [5, 16, 100] {
        let mut first = order(1000, false)[..few].to_vec();
        first.sort_unstable();
        assert!(first.iter().any(|number| number % 2 == 1), "{first:?}");
        first.push(1000);
        assert!(first.windows(2).all(|pair| pair[1] - pair[0] < 2000 / few), "{first:?}");
    }
}
