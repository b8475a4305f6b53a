//! The result of an evaluation, as data and as a page of text.

use std::fmt::{self, Display};

use millstream_image::Image;
use serde::Serialize;

use crate::corpus::sha256;
use crate::measure::calibration_passages;
use crate::study::Intervals;
use crate::table::Table;
use crate::{
    Contract, Corpus, Coverage, Criterion, Error, Judgement, LEAST_POSITIONS, Measures, Result, Scores,
    Source, Verdict,
};

/// Shows a KL or a like figure to six places, or with an exponent if that would leave it fewer than three digits.
pub struct Figure(pub f64);

impl Display for Figure {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let Self(value) = *self;
        out.pad(&if value != 0.0 && value.abs() < 1e-4 {
            format!("{value:.2e}")
        } else {
            format!("{value:.6}")
        })
    }
}

/// A candidate's figures on a corpus, and every contract's verdict on them.
#[derive(Clone, Debug, Serialize)]
pub struct Report {
    /// The figures of all the sources together. Its verdicts are those of all: a contract must hold on each.
    #[serde(flatten)]
    pub pooled: Row,
    /// Of all the main network's matrices, with their scales.
    pub bits_per_weight: f64,
    /// Whether they were fitted to some text.
    pub(crate) calibrated: bool,
    /// Whether it has only formats of the device. If not, the float model ran in its place.
    pub(crate) runs_on_device: bool,
    /// The baseline: `w16` or `float`.
    pub(crate) against: &'static str,
    /// The contract that was asked for.
    pub(crate) contract: Option<String>,
    /// Each source by itself.
    pub sources: Vec<Row>,
}

/// The figures and the verdicts on one source, or on several together.
#[derive(Clone, Debug, Serialize)]
pub struct Row {
    /// The text's file, or how it was generated.
    pub text: String,
    /// The figures.
    #[serde(flatten)]
    pub measures: Measures,
    /// Empty unless they were worked out.
    pub(crate) intervals: Intervals,
    /// Whether the text has a passage that the model was calibrated on, which leaves it without verdicts.
    pub(crate) calibrated_on_text: bool,
    /// The text's hash; for several, that of their hashes.
    pub(crate) text_sha256: String,
    /// All of its tokens, scored or not.
    pub text_tokens: usize,
    /// Whether that is scaled up from parts of a large file.
    pub(crate) text_tokens_estimated: bool,
    /// Whether the windows are spread over a file.
    pub(crate) spread: bool,
    /// Whether only the assistant's tokens were scored.
    pub(crate) assistant_only: bool,
    /// How many windows there are.
    pub(crate) windows: usize,
    /// Tokens in the longest window.
    pub(crate) window: usize,
    /// That of the contract that was asked for.
    pub verdict: Verdict,
    /// That contract's judgement and every named one's.
    pub contracts: Vec<Judgement>,
}

impl Report {
    pub(crate) fn new(scores: Scores, image: &Image, corpus: &Corpus, asked: Option<&Contract>) -> Self {
        let own = asked.filter(|&asked| Contract::named().all(|named| named != *asked));
        let contracts = Vec::from_iter(Contract::named().chain(own.cloned()));
        let row = |(source, measures): (&Source, Measures)| {
            let is_seen = source.has_any(calibration_passages(image));
            Row::of_source(source, measures, is_seen, &contracts, asked)
        };
        let sources = Vec::from_iter(corpus.sources.iter().zip(scores.sources).map(row));
        Self {
            pooled: Row::of_all(&sources, scores.pooled, &contracts),
            bits_per_weight: image.manifest().bits_per_weight(),
            calibrated: image.provenance().calibration.is_some(),
            runs_on_device: true,
            against: "w16",
            contract: asked.map(|contract| contract.name.clone()),
            sources,
        }
    }

    /// An error if the contract that was asked for refuses the candidate on any source.
    pub fn enforce(&self) -> Result {
        let Some(contract) = &self.contract else { return Ok(()) };
        let refusal = |row: &Row| {
            let judgement = row.contracts.iter().rfind(|judgement| judgement.name == *contract)?;
            (row.verdict == Verdict::Fail).then(|| format!("on {}: {}", row.text, judgement.reasons()))
        };
        match Vec::from_iter(self.sources.iter().filter_map(refusal)) {
            refusals if refusals.is_empty() => Ok(()),
            refusals => Err(Error::Refused { contract: contract.clone(), reasons: refusals.join("; and ") }),
        }
    }

    fn write_sources(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let rows = self.sources.iter().map(|row| (row.text.as_str(), row)).chain([("All", &self.pooled)]);
        let names = self.pooled.contracts.iter().map(|judgement| judgement.name.as_str());
        let mut table =
            Table::new(["Text", "positions", "kl_mean", "kl_p99", "top1_agreement"].into_iter().chain(names));
        for (name, Row { measures, contracts, .. }) in rows {
            let figures = [measures.kl_mean, measures.kl_p99, measures.top1_agreement];
            let cells = [name.to_owned(), measures.positions.to_string()].into_iter();
            let cells = cells.chain(figures.map(|figure| Figure(figure).to_string()));
            table.row(cells.chain(contracts.iter().map(|judgement| judgement.verdict.to_string())));
        }
        table.fmt(out)
    }
}

impl Row {
    fn of_source(
        source: &Source,
        measures: Measures,
        calibrated_on_text: bool,
        contracts: &[Contract],
        asked: Option<&Contract>,
    ) -> Self {
        let judge = |contract: &Contract| match contract.judge(&measures) {
            judgement if calibrated_on_text => Judgement { verdict: Verdict::Unjudged, ..judgement },
            judgement => judgement,
        };
        let generated = Coverage { tokens: source.tokens(), from_start: true, ..Coverage::default() };
        let coverage = source.coverage.unwrap_or(generated);
        Self {
            text: source.name.clone(),
            intervals: Intervals::new(),
            calibrated_on_text,
            text_sha256: source.sha256.clone(),
            text_tokens: coverage.tokens,
            text_tokens_estimated: coverage.is_estimate,
            spread: !coverage.from_start,
            assistant_only: coverage.assistant_only,
            windows: source.windows.len(),
            window: source.windows.iter().map(|window| window.ids.len()).max().unwrap_or(0),
            verdict: asked.map_or(Verdict::Unjudged, |contract| judge(contract).verdict),
            contracts: contracts.iter().map(judge).collect(),
            measures,
        }
    }

    fn of_all(rows: &[Self], measures: Measures, contracts: &[Contract]) -> Self {
        let all = || rows.iter();
        let judge = |(place, contract): (usize, &Contract)| Judgement {
            verdict: Verdict::of_all(all().map(|row| row.contracts[place].verdict)),
            ..contract.judge(&measures)
        };
        let hashes = String::from_iter(all().map(|row| row.text_sha256.as_str()));
        Self {
            text: Vec::from_iter(all().map(|row| row.text.as_str())).join(", "),
            intervals: Intervals::new(),
            calibrated_on_text: all().any(|row| row.calibrated_on_text),
            text_sha256: if rows.len() == 1 { hashes } else { sha256(hashes.as_bytes()) },
            text_tokens: all().map(|row| row.text_tokens).sum(),
            text_tokens_estimated: all().any(|row| row.text_tokens_estimated),
            spread: all().any(|row| row.spread),
            assistant_only: all().all(|row| row.assistant_only),
            windows: all().map(|row| row.windows).sum(),
            window: all().map(|row| row.window).max().unwrap_or(0),
            verdict: Verdict::of_all(all().map(|row| row.verdict)),
            contracts: contracts.iter().enumerate().map(judge).collect(),
            measures,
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
        row("verdict", "", &|judgement| judgement.verdict.to_string())
    }
}

impl Display for Report {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let fitting = if self.calibrated { "calibrated" } else { "rounded" };
        writeln!(out, "{:.3} bits per weight, {fitting}, against {}", self.bits_per_weight, self.against)?;
        if !self.runs_on_device {
            writeln!(
                out,
                "NOT RUNNABLE ON THE DEVICE, which lacks some of these formats: judged in the float model"
            )?;
        }
        if let [only] = &self.sources[..] {
            return only.fmt(out);
        }
        self.sources.iter().try_for_each(|row| write!(out, "\n{row}\n"))?;
        writeln!(out)?;
        self.write_sources(out)
    }
}

impl Display for Row {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let Self { measures, window, text, text_sha256, .. } = self;
        let whose = if self.assistant_only { ", all of them the assistant's," } else { "" };
        let about = if self.text_tokens_estimated { "about " } else { "" };
        writeln!(
            out,
            "Scored {} of {about}{} tokens of {text}{whose}",
            measures.positions, self.text_tokens
        )?;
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
