//! The three texts of a search, which share no passage.

use std::path::PathBuf;

use super::{Goal, Tuning};
use crate::corpus::built_in::{KINDS, Purpose};
use crate::{CalibrationCorpus, Corpus, Error, Result, Source, Window, Windows};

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
        let read =
            |files: &[PathBuf]| (!files.is_empty()).then(|| evaluator.read(files, windows)).transpose();
        let (selection, held_out) = (read(tuning.selection)?, read(tuning.held_out)?);
        let calibration = evaluator.calibration_corpus(&tuning.calibration, seed)?;
        let given = [Some(&calibration.given), selection.as_ref(), held_out.as_ref()];
        for (first, second) in [(0, 1), (0, 2), (1, 2)] {
            if let (Some(first), Some(second)) = (given[first], given[second])
                && let Some(second) = second.source_with_any(&first.fingerprints())
            {
                let judged = tuning.goal.contract().is_some();
                return Err(Error::SharedPassage {
                    first: first.name(),
                    second: second.name.clone(),
                    judged,
                });
            }
        }
        // Only a verdict needs all the positions on each kind of text.
        let positions = match tuning.goal {
            Goal::Contract(_) => windows.positions,
            Goal::Bits(_) | Goal::Cycles(_) | Goal::FrontAlone => windows.positions.div_ceil(KINDS),
        };
        let built_in = |purpose| evaluator.built_in(purpose, seed, Windows { positions, ..windows });
        Ok(Self {
            calibration,
            selection: selection.map_or_else(|| built_in(Purpose::Selection), Ok)?,
            held_out: held_out.map_or_else(|| built_in(Purpose::HeldOut), Ok)?,
        })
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
            Source { windows: spread.map(start).collect(), ..source.clone() }
        };
        Corpus { sources: self.selection.sources.iter().map(part).collect() }
    }
}
