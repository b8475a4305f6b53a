//! The three texts of a search, which share no passage.

use super::Tuning;
use crate::corpus::built_in::{KINDS, Purpose};
use crate::{CalibrationCorpus, Corpus, Error, Result, Source, Window, Windows, is_built_in};

/// A probe takes the start of about so many of the selection text's windows, and scores most of each.
const PROBE_WINDOWS: usize = 4;
/// It takes half of each window, but no fewer tokens than these if the window has them.
const LEAST_PROBE_LENGTH: usize = 256;

pub(super) struct Texts {
    pub(super) calibration: CalibrationCorpus,
    pub(super) selection: Corpus,
    pub(super) held_out: Corpus,
}

impl Texts {
    /// Files come first, so that a bad one is refused at once.
    pub(super) fn of(tuning: &Tuning) -> Result<Self> {
        let Tuning { evaluator, windows, seed, .. } = *tuning;
        let mut selection = evaluator.read(tuning.selection, windows)?;
        let mut held_out = evaluator.read(tuning.held_out, windows)?;
        let calibration = evaluator.calibration_corpus(&tuning.calibration, seed)?;
        for (first, second) in
            [(&calibration.given, &selection), (&calibration.given, &held_out), (&selection, &held_out)]
        {
            if let Some(second) = second.source_with_any(&first.fingerprints()) {
                let judged = tuning.goal.contract().is_some();
                return Err(Error::SharedPassage {
                    first: first.name(),
                    second: second.name.clone(),
                    judged,
                });
            }
        }
        // Only a verdict needs all the positions on each kind of text.
        let is_shared = tuning.goal.contract().is_none() && evaluator.encoder_if_any()?.is_some();
        let positions = windows.positions.div_ceil(if is_shared { KINDS } else { 1 });
        for (corpus, names, purpose) in [
            (&mut selection, tuning.selection, Purpose::Selection),
            (&mut held_out, tuning.held_out, Purpose::HeldOut),
        ] {
            if names.is_empty() || names.iter().any(|name| is_built_in(name)) {
                corpus
                    .sources
                    .extend(evaluator.built_in(purpose, seed, Windows { positions, ..windows })?.sources);
            }
        }
        Ok(Self { calibration, selection, held_out })
    }

    /// A little of each source of the selection text.
    pub(super) fn for_probes(&self) -> Corpus {
        let each = PROBE_WINDOWS.div_ceil(self.selection.sources.len());
        let start = |window: &Window| {
            let length = (window.ids.len() / 2).max(LEAST_PROBE_LENGTH).min(window.ids.len());
            Window::scored_from(length / 8, window.ids[..length].to_vec())
        };
        let part = |source: &Source| {
            let spread = source.windows.iter().step_by(source.windows.len().div_ceil(each));
            // Replies may come anywhere in a window.
            let is_masked = source.coverage.is_some_and(|coverage| coverage.assistant_only);
            Source {
                windows: spread
                    .map(|window| if is_masked { window.clone() } else { start(window) })
                    .collect(),
                ..source.clone()
            }
        };
        Corpus { sources: self.selection.sources.iter().map(part).collect() }
    }
}
