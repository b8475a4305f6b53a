//! A run of tokens, and the positions in it that count.

use std::ops::Range;

use crate::{Error, Result};

/// How much of each text is scored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Windows {
    /// The most tokens in a window.
    pub length: usize,
    /// Positions to score in each text.
    pub positions: usize,
    /// Whether the windows follow each other from a text's start, and are not spread over it.
    pub from_start: bool,
    /// Whether only the positions that predict the assistant's tokens count.
    pub assistant_only: bool,
}

impl Windows {
    /// The usual length.
    pub const LENGTH: usize = 512;

    /// Refuses a context that cannot hold one.
    pub fn check_context(self, context: usize) -> Result {
        if self.length > context {
            return Err(Error::WindowBeyondContext { window: self.length, context });
        }
        Ok(())
    }

    pub(crate) fn first_scored(self) -> usize {
        self.length / 2
    }

    /// Those of unbroken text, whose last window may be cut short.
    pub(crate) fn lengths(self) -> Vec<usize> {
        let scored = self.length - self.first_scored();
        (0..self.positions)
            .step_by(scored)
            .map(|done| self.first_scored() + scored.min(self.positions - done))
            .collect()
    }
}

/// Tokens that are run from an empty state. Position `n` takes token `n` and predicts the next.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Window {
    /// The tokens.
    pub ids: Vec<u32>,
    /// The positions that count, in ascending runs, none of which is empty.
    pub scored: Vec<Range<usize>>,
}

impl Window {
    /// Every position from `first` on counts.
    pub fn scored_from(first: usize, ids: Vec<u32>) -> Self {
        Self { scored: Vec::from_iter(Some(first..ids.len()).filter(|run| !run.is_empty())), ids }
    }

    /// The positions that count.
    pub fn positions(&self) -> impl Iterator<Item = usize> {
        self.scored.iter().cloned().flatten()
    }

    /// How many they are.
    pub fn count(&self) -> usize {
        self.scored.iter().map(Range::len).sum()
    }
}

/// The parts of some runs that lie within `bounds`.
pub(super) fn within(runs: &[Range<usize>], bounds: Range<usize>) -> impl Iterator<Item = Range<usize>> {
    let clipped = runs.iter().map(move |run| run.start.max(bounds.start)..run.end.min(bounds.end));
    clipped.filter(|run| !run.is_empty())
}
