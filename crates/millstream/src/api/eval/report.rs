//! What `eval` gives back.

use std::fmt;

use millstream_accuracy::{Evaluation, Report, Verdict};
use serde::Serialize;

use crate::Result;

/// The figures of one candidate or more, and each contract's verdict on them. It prints and serialises as
/// `millstream eval` does. The methods that give a figure give the first candidate's, over all the texts.
#[derive(Clone, Debug, Serialize)]
#[serde(transparent)]
pub struct EvalReport(pub(in crate::api) Evaluation);

impl EvalReport {
    fn first(&self) -> &Report {
        &self.0.candidates[0].report
    }

    /// The mean KL divergence from the baseline, in nats.
    pub fn kl_mean(&self) -> f64 {
        self.first().pooled.measures.kl_mean
    }

    /// The share of positions that keep their likeliest token.
    pub fn top1_agreement(&self) -> f64 {
        self.first().pooled.measures.top1_agreement
    }

    /// Of all the main network's matrices, with their scales.
    pub fn bits_per_weight(&self) -> f64 {
        self.first().bits_per_weight
    }

    /// Each candidate's name, and its report by itself.
    pub fn candidates(&self) -> impl Iterator<Item = (&str, Self)> {
        self.0.candidates.iter().map(|candidate| (candidate.name.as_str(), Self(candidate.clone().into())))
    }

    /// Whether every candidate keeps the contract on every text; `None` if none was asked for.
    pub fn passes(&self) -> Option<bool> {
        let verdict = self.0.verdict();
        (verdict != Verdict::Unjudged).then_some(verdict == Verdict::Pass)
    }

    /// An error if the contract refuses any candidate.
    pub fn check(&self) -> Result {
        Ok(self.0.enforce()?)
    }
}

impl fmt::Display for EvalReport {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt(out)
    }
}
