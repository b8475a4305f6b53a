//! Fingerprints that tell whether two texts share a passage. Images store them, so how they are made is frozen.

use std::collections::HashSet;

use xxhash_rust::xxh3::xxh3_64;

use super::{Corpus, Source, as_bytes};
use crate::Invalid;

/// A fingerprint stands for a run of this many tokens.
const RUN: usize = 48;
/// One starts at every so many tokens, so any shared passage of 64 holds a whole one.
const STRIDE: usize = 16;
/// A rule of dashes or a run of spaces has no more kinds of token than this, and is no passage.
const MONOTONOUS: usize = 8;

impl Corpus {
    /// Those of each source's windows and of its whole text, ascending. Generated text has none: what another sample
    /// shares with it is what the model would write anyway.
    pub fn fingerprints(&self) -> Vec<u64> {
        let is_varied = |run: &&[u32]| run.iter().collect::<HashSet<_>>().len() > MONOTONOUS;
        let mut fingerprints = Vec::new();
        for source in &self.sources {
            let runs = source.windows.iter().flat_map(|window| window.ids.windows(RUN).step_by(STRIDE));
            fingerprints.extend(source.hashes(runs.filter(is_varied)));
        }
        fingerprints.sort_unstable();
        fingerprints.dedup();
        fingerprints
    }

    /// The first source that holds a passage with one of these `fingerprints`.
    pub(crate) fn source_with_any(&self, fingerprints: &[u64]) -> Option<&Source> {
        self.sources.iter().find(|source| source.has_any(fingerprints))
    }

    /// No verdict is given on a passage that the model was calibrated on.
    pub fn check_unseen(&self, calibration: &[u64]) -> crate::Result {
        let seen = self.source_with_any(calibration);
        Ok(seen.map_or(Ok(()), |source| Err(Invalid::CalibrationText { text: source.name.clone() }))?)
    }
}

impl Source {
    /// Whether its windows hold, at any offset, a passage that has one of these `fingerprints`. Where only replies
    /// count, only they are searched, since conversations may well share a system prompt.
    pub(crate) fn has_any(&self, fingerprints: &[u64]) -> bool {
        let known: HashSet<&u64> = fingerprints.iter().collect();
        let mut passages: Vec<&[u32]> = Vec::new();
        for window in &self.windows {
            if self.coverage.is_some_and(|coverage| coverage.assistant_only) {
                passages.extend(window.scored.iter().map(|run| &window.ids[run.clone()]));
            } else {
                passages.push(&window.ids);
            }
        }
        let runs = passages.into_iter().flat_map(|passage| passage.windows(RUN));
        !known.is_empty() && self.hashes(runs).any(|hash| known.contains(&hash))
    }

    fn hashes<'a>(&'a self, runs: impl Iterator<Item = &'a [u32]>) -> impl Iterator<Item = u64> {
        let all = runs.map(|run| xxh3_64(&as_bytes(run))).chain([xxh3_64(self.sha256.as_bytes())]);
        all.take_while(|_| self.coverage.is_some())
    }
}

#[test]
fn a_passage_of_64_tokens_is_found_at_every_offset_and_one_of_47_at_none() {
    let corpus = |ids: Vec<u32>, name: &str| Source {
        windows: vec![super::Window::scored_from(0, ids)],
        name: String::new(),
        sha256: name.to_owned(),
        coverage: Some(super::Coverage::default()),
    };
    let fingerprints = Corpus::from(corpus((0..200).chain([7; 100]).collect(), "first")).fingerprints();
    let holds = |passage: Vec<u32>| {
        corpus([&[900; 5], &passage[..], &[901]].concat(), "second").has_any(&fingerprints)
    };
    for start in 0..2 * STRIDE as u32 {
        assert!(holds((start..start + 64).collect()) && !holds((start..start + 47).collect()), "{start}");
    }
    assert!(!holds(vec![7; 100]) && corpus(vec![7], "first").has_any(&fingerprints));
}
