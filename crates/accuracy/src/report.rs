//! The result of an evaluation, as data and as a page of text.

use std::fmt::{self, Display};

use millstream_image::Image;
use serde::Serialize;

use crate::measure::calibration_passages;
use crate::{Contract, Corpus, Criterion, Error, Judgement, LEAST_POSITIONS, Measures, Result, Verdict};

/// Shows a KL or a like figure to six places, or with an exponent if that would leave it fewer than three digits.
pub struct Figure(pub f64);

impl Display for Figure {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let Self(value) = *self;
        out.pad(&if value != 0.0 && value < 1e-4 { format!("{value:.2e}") } else { format!("{value:.6}") })
    }
}

/// A candidate's figures on one text, and every contract's verdict on them.
#[derive(Clone, Debug, Serialize)]
pub struct Report {
    /// The figures.
    #[serde(flatten)]
    pub measures: Measures,
    /// Of all the main network's matrices, with their scales.
    pub bits_per_weight: f64,
    /// Whether they were fitted to some text.
    pub(crate) calibrated: bool,
    /// Whether the scored text has a passage of that one, which leaves it without verdicts.
    pub(crate) calibrated_on_text: bool,
    /// The text's file, or how it was generated.
    pub(crate) text: String,
    /// The text's hash.
    pub(crate) text_sha256: String,
    /// All of its tokens, scored or not.
    pub text_tokens: usize,
    /// Whether that is scaled up from parts of a large file.
    pub(crate) text_tokens_estimated: bool,
    /// Whether the windows are spread over a file.
    pub(crate) spread: bool,
    /// How many windows there are.
    pub(crate) windows: usize,
    /// Tokens in the longest window.
    pub(crate) window: usize,
    /// The contract that was asked for.
    pub(crate) contract: Option<String>,
    /// Its verdict.
    pub verdict: Verdict,
    /// That contract's judgement and every named one's.
    pub contracts: Vec<Judgement>,
}

impl Report {
    pub(crate) fn new(measures: Measures, image: &Image, corpus: &Corpus, asked: Option<&Contract>) -> Self {
        let own = asked.filter(|&asked| Contract::named().all(|named| named != *asked));
        let calibrated_on_text = corpus.has_any(calibration_passages(image));
        let judge = |contract: &Contract| match contract.judge(&measures) {
            judgement if calibrated_on_text => Judgement { verdict: Verdict::Unjudged, ..judgement },
            judgement => judgement,
        };
        Self {
            bits_per_weight: image.manifest().bits_per_weight(),
            calibrated: image.provenance().calibration.is_some(),
            calibrated_on_text,
            text: corpus.source.clone(),
            text_sha256: corpus.sha256.clone(),
            text_tokens: corpus.file.map_or(corpus.windows.iter().map(Vec::len).sum(), |file| file.tokens),
            text_tokens_estimated: corpus.file.is_some_and(|file| file.is_estimate),
            spread: corpus.file.is_some_and(|file| !file.from_start),
            windows: corpus.windows.len(),
            window: corpus.windows[0].len(),
            contract: asked.map(|contract| contract.name.clone()),
            verdict: asked.map_or(Verdict::Unjudged, |contract| judge(contract).verdict),
            contracts: Contract::named().chain(own.cloned()).map(|contract| judge(&contract)).collect(),
            measures,
        }
    }

    /// An error if the contract that was asked for refuses the candidate.
    pub fn enforce(&self) -> Result {
        match self.contracts.iter().rfind(|judgement| Some(&judgement.name) == self.contract.as_ref()) {
            Some(judgement) if self.verdict == Verdict::Fail => Err(Error::Refused {
                contract: judgement.name.clone(),
                text: self.text.clone(),
                reasons: judgement.reasons(),
            }),
            _ => Ok(()),
        }
    }

    fn write_criteria(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let mut row = |name: &str, value: &str, cell: &dyn Fn(&Judgement) -> String| {
            write!(out, "\n{name:<20} {value:>9}")?;
            self.contracts.iter().try_for_each(|judgement| write!(out, " {:>19}", cell(judgement)))
        };
        row("Limit (budget used)", "value", &|judgement| judgement.name.clone())?;
        for criterion in Criterion::ALL {
            let Some(value) = criterion.value(&self.measures) else { continue };
            row(criterion.name(), &Figure(value).to_string(), &|judgement| {
                let line = judgement.criteria.iter().find(|line| line.name == criterion);
                let sign = if criterion.is_floor() { '≥' } else { '≤' };
                let cell = line.and_then(|line| {
                    Some(format!("{sign} {} ({:.0}%)", line.limit, 100.0 * line.budget_used?))
                });
                cell.unwrap_or_default()
            })?;
        }
        row("verdict", "", &|judgement| format!("{:?}", judgement.verdict).to_lowercase())
    }
}

impl Display for Report {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let Self { measures, bits_per_weight, window, text, text_sha256, .. } = self;
        let fitting = if self.calibrated { "calibrated" } else { "rounded" };
        writeln!(out, "{bits_per_weight:.3} bits per weight, {fitting}, against w16")?;
        let about = if self.text_tokens_estimated { "about " } else { "" };
        writeln!(out, "Scored {} of {about}{} tokens of {text}", measures.positions, self.text_tokens)?;
        let plural = if self.windows == 1 { "" } else { "s" };
        let place =
            if self.spread && self.windows > 1 { "spread over the text" } else { "from the text's start" };
        writeln!(out, "in {} window{plural} of up to {window} tokens, {place}", self.windows)?;
        writeln!(out, "SHA-256 {text_sha256}")?;
        self.write_criteria(out)?;
        if measures.positions < LEAST_POSITIONS {
            write!(out, "\nA verdict needs {LEAST_POSITIONS} positions.")?;
        }
        if self.calibrated_on_text {
            write!(out, "\nThere is no verdict on a text that the model was calibrated on.")?;
        }
        writeln!(out)?;
        if let Some((ours, baseline)) = measures.perplexity.zip(measures.baseline_perplexity) {
            write!(out, "\nPerplexity {ours:.3}, against the baseline's {baseline:.3}")?;
        }
        if let Some(share) = measures.routes_changed {
            write!(out, "\nOther experts were chosen in {:.2}% of routes", 100.0 * share)?;
        }
        write!(out, "\nMean KL by position in the window:")?;
        measures
            .kl_by_position
            .iter()
            .try_for_each(|run| write!(out, "\n{:>7} to {:<7} {}", run.first, run.last, Figure(run.kl_mean)))
    }
}
