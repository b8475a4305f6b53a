//! What a study found, as data and as a page of text.

use std::fmt::{self, Display};

use serde::{Serialize, Serializer};

use super::intervals::{FIGURES, LEAST_WINDOWS, Resampled};
use super::layers::LayerError;
use super::tensors::Formats;
use super::tokens::Worst;
use crate::table::Table;
use crate::{Error, Figure, Report, Result, Verdict};

/// The findings on one candidate or more. In its JSON the first one's also stand at the top level.
#[derive(Clone, Debug)]
pub struct Evaluation {
    /// Never empty.
    pub candidates: Vec<Findings>,
    differences: Vec<Difference>,
}

/// All that is known of one candidate.
#[derive(Clone, Debug, Serialize)]
pub struct Findings {
    /// Its precision or its image, as that was given.
    pub name: String,
    /// Its figures and verdicts.
    #[serde(flatten)]
    pub report: Report,
    #[serde(flatten)]
    pub(super) formats: Option<Formats>,
    pub(super) worst: Vec<Worst>,
    pub(super) layers: Vec<LayerError>,
}

/// One candidate's figure less an earlier one's, on the same tokens.
#[derive(Clone, Debug, Serialize)]
struct Difference {
    candidate: String,
    minus: String,
    /// `None` for all the sources together.
    text: Option<String>,
    figure: &'static str,
    difference: f64,
    interval: Option<[f64; 2]>,
}

impl Difference {
    /// Each side's resampled figures are those of each source, and then of all.
    fn between(ours: &(Findings, Vec<Resampled>), theirs: &(Findings, Vec<Resampled>)) -> Vec<Self> {
        let sources = &ours.0.report.sources;
        let mut differences = Vec::new();
        // A lone source's differences are those of all.
        for scope in usize::from(sources.len() == 1)..=sources.len() {
            let paired = ours.1[scope].minus(&theirs.1[scope]);
            differences.extend(FIGURES.into_iter().enumerate().map(|(place, figure)| Self {
                candidate: ours.0.name.clone(),
                minus: theirs.0.name.clone(),
                text: sources.get(scope).map(|row| row.text.clone()),
                figure,
                difference: paired.estimates[place],
                interval: paired.interval(place),
            }));
        }
        differences
    }
}

impl Evaluation {
    pub(super) fn new(found: Vec<(Findings, Vec<Resampled>)>) -> Self {
        let pairs =
            (0..found.len()).flat_map(|first| (first + 1..found.len()).map(move |second| (first, second)));
        let differences =
            pairs.flat_map(|(first, second)| Difference::between(&found[second], &found[first]));
        Self {
            differences: differences.collect(),
            candidates: found.into_iter().map(|(one, _)| one).collect(),
        }
    }

    /// That of the contract which was asked for, on every candidate and source.
    pub fn verdict(&self) -> Verdict {
        Verdict::of_all(self.candidates.iter().map(|candidate| candidate.report.pooled.verdict))
    }

    /// An error if that contract refuses any candidate.
    pub fn enforce(&self) -> Result {
        let mut refusals = self.candidates.iter().filter_map(|one| Some((one, one.report.enforce().err()?)));
        match refusals.next() {
            None => Ok(()),
            Some((_, refusal)) if self.candidates.len() == 1 => Err(refusal),
            Some(first) => {
                let named =
                    [first].into_iter().chain(refusals).map(|(one, why)| format!("{}: {why}", one.name));
                Err(Error::SomeRefused { refusals: named.collect() })
            }
        }
    }

    fn write_candidates(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let header =
            ["Candidate", "bits", "kl_mean", "95% interval", "top1_agreement", "verdict", "on the device"];
        let mut table = Table::new(header);
        for Findings { name, report, .. } in &self.candidates {
            let all = &report.pooled;
            table.row([
                name.clone(),
                format!("{:.3}", report.bits_per_weight),
                Figure(all.measures.kl_mean).to_string(),
                span(all.intervals.get("kl_mean").copied()),
                Figure(all.measures.top1_agreement).to_string(),
                all.verdict.to_string(),
                (if report.runs_on_device { "runs" } else { "cannot run" }).to_owned(),
            ]);
        }
        table.fmt(out)
    }

    fn write_differences(&self, out: &mut fmt::Formatter) -> fmt::Result {
        for pair in self.differences.chunk_by(|a, b| (&a.candidate, &a.minus) == (&b.candidate, &b.minus)) {
            let title = format!("{} minus {}", pair[0].candidate, pair[0].minus);
            let mut table = Table::new([title.as_str(), "figure", "difference", "95% interval"]);
            for Difference { text, figure, difference, interval, .. } in pair {
                table.row([
                    text.as_deref().unwrap_or("All"),
                    figure,
                    &Figure(*difference).to_string(),
                    &span(*interval),
                ]);
            }
            write!(out, "\n\n{table}")?;
        }
        Ok(())
    }
}

fn span(interval: Option<[f64; 2]>) -> String {
    interval.map_or("none".to_owned(), |[low, high]| format!("{} to {}", Figure(low), Figure(high)))
}

impl From<Findings> for Evaluation {
    fn from(only: Findings) -> Self {
        Self { candidates: vec![only], differences: Vec::new() }
    }
}

impl From<Report> for Evaluation {
    fn from(report: Report) -> Self {
        Findings { name: String::new(), report, formats: None, worst: Vec::new(), layers: Vec::new() }.into()
    }
}

impl Serialize for Evaluation {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        #[derive(Serialize)]
        struct Fields<'a> {
            #[serde(flatten)]
            first: Findings,
            candidates: &'a [Findings],
            differences: &'a [Difference],
        }
        let mut first = self.candidates[0].clone();
        first.report.pooled.verdict = self.verdict();
        Fields { first, candidates: &self.candidates, differences: &self.differences }.serialize(serializer)
    }
}

impl Display for Evaluation {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        if let [only] = &self.candidates[..] {
            return only.fmt(out);
        }
        self.candidates.iter().try_for_each(|one| write!(out, "== {} ==\n{one}\n\n", one.name))?;
        writeln!(out, "== Side by side ==")?;
        self.write_candidates(out)?;
        self.write_differences(out)
    }
}

impl Findings {
    fn write_intervals(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let Report { sources, pooled, .. } = &self.report;
        let rows = sources.iter().map(|row| (row.text.as_str(), row));
        let rows = Vec::from_iter(rows.chain((sources.len() > 1).then_some(("All", pooled))));
        if rows.iter().all(|(_, row)| row.intervals.is_empty()) {
            return write!(out, "\n\nConfidence intervals need {LEAST_WINDOWS} windows of a text.");
        }
        let mut table = Table::new(["95% intervals"].into_iter().chain(FIGURES));
        for (name, row) in rows {
            table.row(
                [name.to_owned()]
                    .into_iter()
                    .chain(FIGURES.map(|figure| span(row.intervals.get(figure).copied()))),
            );
        }
        write!(out, "\n\n{table}")
    }

    fn write_layers(&self, formats: &Formats, out: &mut fmt::Formatter) -> fmt::Result {
        let mut table = Table::new(["Layer", "error of its output", "worst tensor", "error of that alone"]);
        for &LayerError { layer, error } in &self.layers {
            let tensors = formats.tensors.iter().filter(|tensor| tensor.layer == Some(layer));
            let errors = tensors.filter_map(|tensor| Some((&tensor.kind, tensor.error?)));
            let worst = errors.max_by(|a, b| a.1.total_cmp(&b.1));
            let worst =
                worst.map(|(kind, error)| [kind.clone(), Figure(error).to_string()]).unwrap_or_default();
            table.row([layer.to_string(), Figure(error).to_string()].into_iter().chain(worst));
        }
        write!(out, "\n\nRelative errors in the float model, with these weights:\n{table}")
    }
}

impl Display for Findings {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        self.report.fmt(out)?;
        let Some(formats) = &self.formats else { return Ok(()) };
        self.write_intervals(out)?;
        for source in self.worst.chunk_by(|a, b| a.token.source == b.token.source) {
            write!(out, "\n\nThe worst positions of {}:", source[0].token.source)?;
            source.iter().try_for_each(|worst| write!(out, "\n{worst}"))?;
        }
        write!(out, "\n\n{formats}")?;
        if self.layers.is_empty() { Ok(()) } else { self.write_layers(formats, out) }
    }
}
