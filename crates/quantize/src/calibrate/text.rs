//! The text that matrices are fitted to, and how much each part of it counts.

use std::collections::HashSet;

/// A position is a new input if the text has not had this many last tokens before.
const CONTEXT_TOKENS: usize = 3;
/// General text has at least this share of the weight, however long the given text is.
const GENERAL_SHARE: f32 = 0.125;

/// A sequence of tokens, which is run from an empty state.
#[derive(Clone, Debug)]
pub struct CalibrationWindow {
    /// The tokens.
    pub ids: Vec<u32>,
    /// Whether the prediction at each of them counts.
    pub scored: Vec<bool>,
}

/// The windows that matrices are fitted to.
#[derive(Clone, Debug, Default)]
pub struct CalibrationText {
    /// The text that was given.
    pub windows: Vec<CalibrationWindow>,
    /// Text of many kinds. Error feedback moves errors to where it sees no inputs, so a narrow text alone would make the
    /// model worse at everything else.
    pub general: Vec<CalibrationWindow>,
    /// Tell the given text's passages from others. The image carries them.
    pub fingerprints: Vec<u64>,
}

/// What each row of a window counts for.
#[derive(Clone, Copy)]
pub(super) struct Worth {
    /// In the KL.
    pub(super) weight: f32,
    /// In the number of distinct inputs.
    pub(super) novelty: f32,
    pub(super) is_given: bool,
}

/// A window, with what it counts for.
pub(super) struct Window<'a> {
    pub(super) ids: &'a [u32],
    pub(super) scored: &'a [bool],
    pub(super) worth: Worth,
}

impl CalibrationText {
    /// In all its windows.
    pub fn tokens(&self) -> usize {
        self.windows.iter().chain(&self.general).map(|window| window.ids.len()).sum()
    }

    /// The given windows, then the general ones.
    pub(super) fn weighed(&self) -> Vec<Window<'_>> {
        let [given_tokens, general_tokens] = [&self.windows, &self.general]
            .map(|windows| windows.iter().map(|window| window.ids.len()).sum::<usize>() as f32);
        let contexts = self.windows.iter().flat_map(|CalibrationWindow { ids, .. }| {
            (1..=ids.len()).map(|end| &ids[end.saturating_sub(CONTEXT_TOKENS)..end])
        });
        let distinct = contexts.collect::<HashSet<_>>().len() as f32;
        let novelty = distinct / given_tokens;
        let given = Worth { weight: novelty, novelty, is_given: true };
        let boost = GENERAL_SHARE / (1.0 - GENERAL_SHARE) * distinct / general_tokens;
        let general = Worth { weight: boost.max(1.0), novelty: 1.0, is_given: false };
        let given = self.windows.iter().map(|window| (window, given));
        let all = given.chain(self.general.iter().map(|window| (window, general)));
        all.map(|(CalibrationWindow { ids, scored }, worth)| Window { ids, scored, worth }).collect()
    }
}
