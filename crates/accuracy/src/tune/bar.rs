//! A contract as a search holds maps to it: on every source, and with some of each budget to spare.

use crate::contract::Line;
use crate::{Contract, Corpus, Criterion, Scores};

/// The usual ratio of the 99th percentile of KL to its mean, for a first guess.
const USUAL_TAIL: f64 = 5.0;

pub(super) struct Bar<'a> {
    pub(super) contract: &'a Contract,
    /// The share of each budget that a map may use, since other text will give other figures.
    pub(super) share: f64,
    pub(super) corpus: &'a Corpus,
}

/// A criterion on one source.
pub(super) struct Use<'a> {
    pub(super) line: Line,
    source: &'a str,
    /// As a share of what is allowed.
    used: f64,
}

impl<'a> Bar<'a> {
    fn uses(&self, scores: &Scores) -> Vec<Use<'a>> {
        let mut uses = Vec::new();
        for (source, measures) in self.corpus.sources.iter().zip(&scores.sources) {
            for line in self.contract.judge(measures).criteria {
                let Some(used) = line.budget_used else { continue };
                uses.push(Use { line, source: &source.name, used: used / self.share });
            }
        }
        uses
    }

    /// About the mean KL that the contract allows, if it limits KL.
    pub(super) fn kl_guess(&self) -> Option<f64> {
        let as_mean = |&(name, limit): &(Criterion, f64)| {
            name.is_kl().then_some(if name == Criterion::KlP99 { limit / USUAL_TAIL } else { limit })
        };
        self.contract.limits.iter().filter_map(as_mean).reduce(f64::min).map(|kl| kl * self.share)
    }

    /// The fullest budget among some criteria.
    pub(super) fn binding(&self, scores: &Scores, among: impl Fn(Criterion) -> bool) -> Option<Use<'a>> {
        // Covered mass belongs to the baseline and the text; no map changes it.
        let can_bind = |used: &Use| used.line.name != Criterion::CoveredMassMin && among(used.line.name);
        self.uses(scores).into_iter().filter(can_bind).max_by(|a, b| a.used.total_cmp(&b.used))
    }

    /// Its use as a ratio of costs. KL grows with the variance of the noise, and the others with its root.
    pub(super) fn excess(&self, scores: &Scores, among: impl Fn(Criterion) -> bool) -> f64 {
        let used = |kl: bool| {
            self.binding(scores, |name| among(name) && name.is_kl() == kl).map_or(0.0, |binding| binding.used)
        };
        used(true).max(used(false).powi(2))
    }

    pub(super) fn hopeless(&self, scores: &Scores) -> Option<Use<'a>> {
        self.uses(scores)
            .into_iter()
            .find(|Use { line, .. }| line.name == Criterion::CoveredMassMin && line.is_broken())
    }

    pub(super) fn refusal(&self, scores: &Scores) -> Option<String> {
        if let Some(Use { line, source, .. }) = self.hopeless(scores) {
            return Some(format!(
                "on {source}, {line}, whatever the precision: the baseline is too unsure of this text"
            ));
        }
        let Use { line, source, .. } = self.binding(scores, |_| true).filter(|binding| binding.used > 1.0)?;
        Some(format!(
            "on {source}, {line}{}",
            if line.is_broken() { "" } else { ", which is within the margin" }
        ))
    }
}
