//! What a quantized model loses against its `w16` baseline.

use std::fmt;
use std::path::{Path, PathBuf};

use millstream_accuracy::{Candidate, Contract, Report, Verdict, evaluate};
use millstream_compiler::compile_programs;
use millstream_image::Image;
use serde::Serialize;

use crate::source::Source;
use crate::{Error, Options, Result, Scoring};

/// What [`eval`] scores, and by which contract it judges.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Eval {
    texts: Vec<PathBuf>,
    contract: Option<String>,
    calibrate: Option<PathBuf>,
    baseline: Option<PathBuf>,
    scoring: Scoring,
}

impl Eval {
    /// Scores text that the baseline generates, and asks for no contract.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a file to score: plain text, or JSON records that each have a `text` or `messages`. Each file has its own
    /// figures, and a contract must hold on each.
    pub fn text(mut self, file: impl Into<PathBuf>) -> Self {
        self.texts.push(file.into());
        self
    }

    /// The contract to keep: `strict-v1`, `balanced-v1`, `compact-v1` or a file.
    pub fn contract(self, name: impl Into<String>) -> Self {
        Self { contract: Some(name.into()), ..self }
    }

    /// Fits the weights to this file's text first.
    pub fn calibrate(self, file: impl Into<PathBuf>) -> Self {
        Self { calibrate: Some(file.into()), ..self }
    }

    /// An image's checkpoint, unless the image was compiled on this computer and the checkpoint has not moved.
    pub fn baseline(self, model: impl Into<PathBuf>) -> Self {
        Self { baseline: Some(model.into()), ..self }
    }

    /// How much text is scored.
    pub fn scoring(self, scoring: Scoring) -> Self {
        Self { scoring, ..self }
    }

    fn baseline_of(&self, image: &Image, path: &Path, options: &Options) -> Result<Source> {
        match &self.baseline {
            Some(name) => Source::find(name),
            None => Source::of_image(
                image,
                path,
                options.recipe.cache.as_ref(),
                "name it with the `baseline` option",
            ),
        }
    }

    fn run(&self, model: &Path, options: &Options) -> Result<Report> {
        let contract = self.contract.as_deref().map(Contract::find).transpose()?;
        let mut compiling = self.scoring.compile_options(options, !self.texts.is_empty())?;
        let (image, place) = match Source::find(model)? {
            Source::Image(path) if self.calibrate.is_none() => {
                let image = options.recipe.open(&path)?;
                let place = self.baseline_of(&image, &path, options)?.weights()?;
                (Some(image), place)
            }
            _ if self.baseline.is_some() => {
                return Err(Error::refusal(
                    "the `baseline` option applies only to an image, and without the `calibrate` option",
                ));
            }
            source @ Source::Image(_) => (None, source.weights()?),
            source => {
                let graph = source.checked_model()?;
                compiling = options.recipe.on_a_machine_that_holds(|recipe, _| {
                    let candidate = recipe.options(compiling.least_context)?;
                    compile_programs(&graph, &candidate, &[])?;
                    Ok(candidate)
                })?;
                (None, source.weights()?)
            }
        };
        let cache = options.recipe.cache()?;
        let evaluator = cache.evaluator(&place)?;
        let windows = self.scoring.windows(&evaluator)?;
        if let Some(context) = image.as_ref().map(|image| image.manifest().context).or(compiling.context) {
            windows.check_context(context)?;
        }
        if let Some(contract) = &contract {
            evaluator.can_judge(contract, windows)?;
        }
        let sample = self.calibrate.as_deref().map(|text| evaluator.sample(text)).transpose()?;
        let corpus = evaluator
            .held_out(&self.texts, self.scoring.seed, windows)
            .map_err(|error| evaluator.diagnose(error))?;
        let image = match (image, sample) {
            (Some(image), _) => image,
            (None, Some(sample)) => {
                if contract.is_some() {
                    corpus.check_unseen(&sample.fingerprints())?;
                }
                evaluator.bundle.image_in_memory(&compiling, Some(&evaluator.fits(sample)?))?
            }
            (None, None) => cache.image(&place, &compiling)?,
        };
        let report =
            evaluate(&evaluator.baseline(windows)?, &Candidate::new(image), &corpus, contract.as_ref());
        Ok(report.map_err(|error| evaluator.diagnose(error))?)
    }
}

/// A model's figures on its texts, and each contract's verdict on them. It prints and serialises as `millstream eval` does.
#[derive(Clone, Debug, Serialize)]
#[serde(transparent)]
pub struct EvalReport(pub(super) Report);

impl EvalReport {
    /// The mean KL divergence from the baseline, in nats, over all the texts.
    pub fn kl_mean(&self) -> f64 {
        self.0.pooled.measures.kl_mean
    }

    /// The share of positions that keep their likeliest token.
    pub fn top1_agreement(&self) -> f64 {
        self.0.pooled.measures.top1_agreement
    }

    /// Of all the main network's matrices, with their scales.
    pub fn bits_per_weight(&self) -> f64 {
        self.0.bits_per_weight
    }

    /// Whether the contract is kept on every text; `None` if none was asked for.
    pub fn passes(&self) -> Option<bool> {
        (self.0.pooled.verdict != Verdict::Unjudged).then_some(self.0.pooled.verdict == Verdict::Pass)
    }

    /// An error if the contract refuses the model.
    pub fn check(&self) -> Result {
        Ok(self.0.enforce()?)
    }
}

impl fmt::Display for EvalReport {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt(out)
    }
}

/// Feeds the same text to a model and to its `w16` image, and measures how far their predictions differ.
///
/// A model that breaks the contract still gives a report. A measurement that cannot be trusted is an error.
pub fn eval(model: impl AsRef<Path>, request: &Eval, options: &Options) -> Result<EvalReport> {
    let model = model.as_ref();
    options.run_parallel(|| request.run(model, options).map(EvalReport))
}
