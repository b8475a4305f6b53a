//! What a quantized model loses against its baseline.

mod lineup;
mod per_token;
mod report;

use std::path::{Path, PathBuf};

use millstream_accuracy::{Calibrating, Contract, Evaluation, Evaluator, Study};
use millstream_io::files;

use self::lineup::Lineup;
pub use self::report::EvalReport;
use super::calibrate::{self, calibration_methods};
use crate::{Options, Result, Scoring};

/// What [`eval`] scores, and by which contract it judges.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Eval {
    texts: Vec<PathBuf>,
    models: Vec<PathBuf>,
    precisions: Vec<PathBuf>,
    contract: Option<String>,
    calibration: Calibrating,
    baseline: Option<PathBuf>,
    float_baseline: bool,
    layer_errors: bool,
    per_token: Option<PathBuf>,
    scoring: Scoring,
}

impl Eval {
    /// Scores text that the baseline generates, and asks for no contract.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a file to score: plain text, or JSON records that each have a `text` or `messages`. Each file has its own
    /// figures, and a contract must hold on each. The name `default` adds the built-in prose, chat, code and other
    /// languages on which [`tune`](crate::tune) reports.
    pub fn text(mut self, file: impl Into<PathBuf>) -> Self {
        self.texts.push(file.into());
        self
    }

    /// Adds a model to compare on the same tokens: another image of the same checkpoint, or that checkpoint.
    pub fn model(mut self, model: impl Into<PathBuf>) -> Self {
        self.models.push(model.into());
        self
    }

    /// Adds a precision at which the checkpoint is a candidate: a format's name or a map's file. Unlike that of the
    /// [`Options`], it may have formats that the device lacks, such as `nvfp4`, which the float model then runs.
    pub fn precision(mut self, name: impl Into<PathBuf>) -> Self {
        self.precisions.push(name.into());
        self
    }

    /// The contract to keep: `strict-v1`, `balanced-v1`, `compact-v1` or a file.
    pub fn contract(self, name: impl Into<String>) -> Self {
        Self { contract: Some(name.into()), ..self }
    }

    calibration_methods!();

    /// An image's checkpoint, unless the image was compiled on this computer and the checkpoint has not moved.
    pub fn baseline(self, model: impl Into<PathBuf>) -> Self {
        Self { baseline: Some(model.into()), ..self }
    }

    /// Compares with the checkpoint's own weights in floating point, and not with its `w16` image.
    pub fn float_baseline(self, float_baseline: bool) -> Self {
        Self { float_baseline, ..self }
    }

    /// Also measures the error of each layer's output and of each tensor's products, in the float model.
    pub fn layer_errors(self, layer_errors: bool) -> Self {
        Self { layer_errors, ..self }
    }

    /// Writes each position's result to this file: CSV if its name ends in `.csv`, and otherwise JSON Lines.
    pub fn per_token(self, file: impl Into<PathBuf>) -> Self {
        Self { per_token: Some(file.into()), ..self }
    }

    /// How much text is scored.
    pub fn scoring(self, scoring: Scoring) -> Self {
        Self { scoring, ..self }
    }

    fn calibrates(&self) -> bool {
        !self.calibration.texts.is_empty()
    }

    fn run(&self, model: &Path, options: &Options) -> Result<Evaluation> {
        let contract = self.contract.as_deref().map(Contract::find).transpose()?;
        calibrate::if_asked(&self.calibration)?;
        let models = Vec::from_iter([model].into_iter().chain(self.models.iter().map(PathBuf::as_path)));
        let lineup = Lineup::new(&models, self, options)?;
        if let Some(out) = &self.per_token {
            let named = [&self.texts, &self.precisions].into_iter().flatten().chain(&self.calibration.texts);
            let inputs = named.chain([&lineup.place]).map(PathBuf::as_path).chain(models);
            let inputs = Vec::from_iter(inputs.chain(contract.as_ref().and_then(Contract::file)));
            options.check_outputs(&[out], &inputs)?;
            files::check_folder(out)?;
        }
        let evaluator = options.recipe.cache()?.evaluator(&lineup.place)?;
        self.measure(&evaluator, lineup, contract.as_ref(), options)
    }

    fn measure(
        &self,
        evaluator: &Evaluator,
        lineup: Lineup,
        contract: Option<&Contract>,
        options: &Options,
    ) -> Result<Evaluation> {
        let diagnose = |error| evaluator.diagnose(error);
        let windows = self.scoring.windows(evaluator)?;
        lineup.check(evaluator, windows)?;
        contract.map_or(Ok(()), |contract| evaluator.can_judge(contract, windows))?;
        let calibration = Calibrating { assistant_only: windows.assistant_only, ..self.calibration.clone() };
        let sample = self
            .calibrates()
            .then(|| evaluator.calibration_corpus(&calibration, self.scoring.seed))
            .transpose()?;
        let corpus = evaluator.held_out(&self.texts, self.scoring.seed, windows).map_err(diagnose)?;
        if let Some(sample) = sample.as_ref().filter(|_| contract.is_some()) {
            corpus.check_unseen(&sample.given.fingerprints())?;
        }
        let fits = sample.map(|sample| evaluator.fits_for_maps(&sample, lineup.compiled())).transpose()?;
        let entries = lineup.entries(evaluator, fits.as_ref(), options)?;
        let baseline = (!self.float_baseline).then(|| evaluator.baseline(windows)).transpose()?;
        let encoder = evaluator.encoder_if_any()?;
        let study = Study {
            bundle: &evaluator.bundle,
            encoder: encoder.as_ref(),
            baseline: baseline.as_ref(),
            entries: &entries,
            corpus: &corpus,
            contract,
            seed: self.scoring.seed,
            layer_errors: self.layer_errors,
        };
        let compared = study.compare().map_err(diagnose)?;
        let evaluation = compared.evaluation()?;
        if let Some(out) = &self.per_token {
            per_token::write(out, compared.tokens())?;
        }
        Ok(evaluation)
    }
}

/// Feeds the same text to a model and to its baseline, by default its `w16` image, and measures how far their
/// predictions differ.
///
/// A model that breaks the contract still gives a report. A measurement that cannot be trusted is an error.
pub fn eval(model: impl AsRef<Path>, request: &Eval, options: &Options) -> Result<EvalReport> {
    let model = model.as_ref();
    options.run_parallel(|| request.run(model, options).map(EvalReport))
}
