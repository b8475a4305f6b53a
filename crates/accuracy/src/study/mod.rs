//! `eval`: several candidates against one baseline on the same tokens, with all that is reported of them.

mod entry;
mod evaluation;
mod intervals;
mod layers;
mod tensors;
mod tokens;
mod unscaled;

use millstream_compiler::Bundle;
use millstream_io::note;

pub use self::entry::Entry;
pub use self::evaluation::{Evaluation, Findings};
pub(crate) use self::intervals::Intervals;
use self::intervals::Resampled;
pub use self::tokens::Token;
use self::tokens::Tokens;
use crate::candidate::{Rows, row_parts};
use crate::float::FloatModel;
use crate::measure::{calibration_passages, check_repeats, compare_all, summarise};
use crate::measures::Comparison;
use crate::{Candidate, Contract, Corpus, Encoder, Error, Report, Result, health};

/// What to measure.
pub struct Study<'a> {
    /// The checkpoint that every image comes from.
    pub bundle: &'a Bundle,
    /// Its tokenizer, if it has one.
    pub encoder: Option<&'a Encoder>,
    /// The `w16` image, or `None` for the float model.
    pub baseline: Option<&'a Candidate>,
    /// One or more.
    pub entries: &'a [Entry],
    /// The text.
    pub corpus: &'a Corpus,
    /// What each must keep. Every named contract judges them too.
    pub contract: Option<&'a Contract>,
    /// Seeds the resampling.
    pub seed: u64,
    /// Whether to measure the error of each layer's output.
    pub layer_errors: bool,
}

/// A study's comparisons, one for each entry.
pub struct Compared<'a> {
    study: &'a Study<'a>,
    comparisons: Vec<Comparison>,
}

impl Study<'_> {
    /// Runs the baseline once, and every entry beside it.
    pub fn compare(&self) -> Result<Compared<'_>> {
        self.check()?;
        let baseline = match self.baseline {
            Some(image) => check_repeats(image.live(), image, self.corpus).map(|()| image.live())?,
            None => Rows::Float(self.exact()),
        };
        let own_weights = self
            .entries
            .iter()
            .map(|entry| entry.own_formats.is_some().then(|| entry.weights(self.bundle)).transpose());
        let own_weights = own_weights.collect::<Result<Vec<_>>>()?;
        let rows = self.entries.iter().zip(&own_weights).map(|(entry, weights)| {
            weights.as_ref().map_or(entry.candidate.live(), |weights| Rows::Float(weights.float_model()))
        });
        let parts = row_parts(self.entries[0].candidate.image().manifest());
        let comparisons = compare_all("Scoring", baseline, &Vec::from_iter(rows), &parts, self.corpus)?;
        Ok(Compared { study: self, comparisons })
    }

    fn check(&self) -> Result {
        for image in self.entries.iter().map(|entry| entry.candidate.image()) {
            if !image.provenance().has_checkpoint_of(&self.bundle.provenance) {
                return Err(Error::OtherCheckpoint);
            }
            if self.contract.is_some() {
                self.corpus
                    .sources
                    .iter()
                    .try_for_each(|source| health::enough_to_judge(source.positions()))?;
                self.corpus.check_unseen(calibration_passages(image))?;
            }
        }
        Ok(())
    }

    fn exact(&self) -> FloatModel<'_> {
        FloatModel { model: &self.bundle.model, weights: &*self.bundle.weights }
    }

    /// Also gives the resampled figures of each source, and then of all.
    fn findings(&self, entry: &Entry, comparison: &Comparison) -> Result<(Findings, Vec<Resampled>)> {
        let image = entry.candidate.image();
        let mut report = Report::new(summarise(comparison)?, image, self.corpus, self.contract);
        if report.pooled.calibrated_on_text {
            note("The calibration text shares a passage with the scored one, which flatters the figures");
        }
        let sources = self.corpus.sources.chunks(1).zip(comparison.by_source());
        let scopes = sources.chain([(&self.corpus.sources[..], &comparison.positions[..])]);
        let resampled = scopes.map(|(sources, positions)| Resampled::new(sources, positions, self.seed));
        let resampled = resampled.collect::<Result<Vec<_>>>()?;
        for (row, resampled) in report.sources.iter_mut().chain([&mut report.pooled]).zip(&resampled) {
            row.intervals = resampled.intervals();
        }

        let mut formats = entry.formats(&self.bundle.model)?;
        if self.baseline.is_none() {
            report.against = "float";
        }
        if entry.own_formats.is_some() {
            (report.runs_on_device, report.bits_per_weight) = (false, formats.bits_per_weight());
        }
        let mut layers = Vec::new();
        if self.layer_errors {
            let errors = layers::measure(
                self.exact(),
                entry.weights(self.bundle)?.float_model(),
                report.calibrated,
                self.corpus,
            )?;
            formats.add_errors(&errors.banks);
            layers = errors.layers;
        }
        image.check_unchanged()?;
        let worst = self.tokens(entry, comparison).worst();
        Ok((Findings { name: entry.name.clone(), report, formats: Some(formats), worst, layers }, resampled))
    }

    fn tokens<'a>(&'a self, entry: &'a Entry, comparison: &'a Comparison) -> Tokens<'a> {
        Tokens { candidate: &entry.name, corpus: self.corpus, encoder: self.encoder, comparison }
    }
}

impl Compared<'_> {
    /// The figures, their intervals and the verdicts.
    pub fn evaluation(&self) -> Result<Evaluation> {
        let entries = self.study.entries.iter().zip(&self.comparisons);
        let found = entries.map(|(entry, comparison)| self.study.findings(entry, comparison));
        Ok(Evaluation::new(found.collect::<Result<_>>()?))
    }

    /// Every scored position of each entry in turn.
    pub fn tokens(&self) -> impl Iterator<Item = Token> {
        let entries = self.study.entries.iter().zip(&self.comparisons);
        entries.flat_map(|(entry, comparison)| self.study.tokens(entry, comparison).all())
    }
}
