//! Fingerprints that tell whether two texts share a passage. Images store them, so how they are made is frozen.

use std::collections::HashSet;

use xxhash_rust::xxh3::xxh3_64;

use crate::corpus::as_bytes;
use crate::{Corpus, Invalid, health};

/// A fingerprint stands for a run of this many tokens.
const RUN: usize = 48;
/// One starts at every so many tokens, so any shared passage of 64 holds a whole one.
const STRIDE: usize = 16;
/// A rule of dashes or a run of spaces has no more kinds of token than this, and is no passage.
const MONOTONOUS: usize = 8;

impl Corpus {
    /// Those of a file's windows and of its whole text, ascending. Generated text has none: what another sample shares
    /// with it is what the model would write anyway.
    pub fn fingerprints(&self) -> Vec<u64> {
        let is_varied = |run: &&[u32]| run.iter().collect::<HashSet<_>>().len() > MONOTONOUS;
        let runs = self.windows.iter().flat_map(|window| window.windows(RUN).step_by(STRIDE));
        let mut fingerprints = Vec::from_iter(self.hashes(runs.filter(is_varied)));
        fingerprints.sort_unstable();
        fingerprints.dedup();
        fingerprints
    }

    /// Whether a file's windows hold, at any offset, a passage that has one of these `fingerprints`.
    pub(crate) fn has_any(&self, fingerprints: &[u64]) -> bool {
        let known: HashSet<&u64> = fingerprints.iter().collect();
        let runs = self.windows.iter().flat_map(|window| window.windows(RUN));
        !known.is_empty() && self.hashes(runs).any(|hash| known.contains(&hash))
    }

    /// No verdict is given on a passage that the model was calibrated on.
    pub fn check_unseen(&self, calibration: &[u64]) -> crate::Result {
        Ok(health::check(!self.has_any(calibration), Invalid::CalibrationText { text: self.source.clone() })?)
    }

    fn hashes<'a>(&'a self, runs: impl Iterator<Item = &'a [u32]>) -> impl Iterator<Item = u64> {
        let all = runs.map(|run| xxh3_64(&as_bytes(run))).chain([xxh3_64(self.sha256.as_bytes())]);
        all.take_while(|_| self.file.is_some())
    }
}

#[test]
fn a_passage_of_64_tokens_is_found_at_every_offset_and_one_of_47_at_none() {
    let corpus = |window: Vec<u32>, name: &str| Corpus {
        windows: vec![window],
        first_scored: 0,
        source: String::new(),
        sha256: name.to_owned(),
        file: Some(crate::Coverage::default()),
    };
    let fingerprints = corpus((0..200).chain([7; 100]).collect(), "first").fingerprints();
    let holds = |passage: Vec<u32>| {
        corpus([&[900; 5], &passage[..], &[901]].concat(), "second").has_any(&fingerprints)
    };
    for start in 0..2 * STRIDE as u32 {
        assert!(holds((start..start + 64).collect()) && !holds((start..start + 47).collect()), "{start}");
    }
    assert!(!holds(vec![7; 100]) && corpus(vec![7], "first").has_any(&fingerprints));
}
