//! The text that matrices are fitted to, and how much each part of it counts.

use std::collections::HashSet;

/// A position is a new input if the text has not had this many last tokens before.
const CONTEXT_TOKENS: usize = 3;
/// General text has at least this share of the weight, however long the given text is.
const GENERAL_SHARE: f32 = 0.125;

/// Sequences of tokens, each of which is run from an empty state.
#[derive(Clone, Debug, Default)]
pub struct CalibrationText {
    /// The text that was given.
    pub windows: Vec<Vec<u32>>,
    /// Text of many kinds. Error feedback moves errors to where it sees no inputs, so a narrow text alone would make the
    /// model worse at everything else.
    pub general: Vec<Vec<u32>>,
    /// Tell the given text's passages from others. The image carries them.
    pub fingerprints: Vec<u64>,
}

/// What each row of a window counts for.
#[derive(Clone, Copy)]
pub(crate) struct Worth {
    /// In the inputs' second moments.
    pub(crate) weight: f32,
    /// In the number of distinct inputs.
    pub(crate) novelty: f32,
    pub(crate) is_given: bool,
}

impl CalibrationText {
    /// The given windows, then the general ones.
    pub(super) fn weighed(&self) -> Vec<(&[u32], Worth)> {
        let [given_tokens, general_tokens] =
            [&self.windows, &self.general].map(|windows| windows.iter().map(Vec::len).sum::<usize>() as f32);
        let contexts = self.windows.iter().flat_map(|window| {
            (1..=window.len()).map(|end| &window[end.saturating_sub(CONTEXT_TOKENS)..end])
        });
        let distinct = contexts.collect::<HashSet<_>>().len() as f32;
        let novelty = distinct / given_tokens;
        let given = Worth { weight: novelty, novelty, is_given: true };
        let boost = GENERAL_SHARE / (1.0 - GENERAL_SHARE) * distinct / general_tokens;
        let general = Worth { weight: boost.max(1.0), novelty: 1.0, is_given: false };
        let given = self.windows.iter().map(|window| (window.as_slice(), given));
        given.chain(self.general.iter().map(|window| (window.as_slice(), general))).collect()
    }
}
