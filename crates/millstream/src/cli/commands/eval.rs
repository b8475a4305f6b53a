//! `millstream eval`

use std::path::PathBuf;

use clap::Args;
use millstream_accuracy::{Contract, Report, Subject, evaluate};
use millstream_image::Image;
use millstream_io::note;
use serde_json::json;

use crate::cache::ImageCache;
use crate::cli::device_flags::Threads;
use crate::cli::flags::CompileFlags;
use crate::cli::output::Output;
use crate::cli::scoring::{ScoringFlags, lab};
use crate::source::Source;
use crate::{Error, Result};

#[derive(Args)]
pub struct Eval {
    /// A hub name, a checkpoint's folder or an image
    model: PathBuf,
    /// UTF-8 text to score [default: text that the baseline generates]
    #[arg(long, value_name = "FILE")]
    text: Option<PathBuf>,
    /// Exit with 1 unless this is kept: strict-v1, balanced-v1, compact-v1 or a file
    #[arg(long, value_name = "NAME|FILE.toml")]
    contract: Option<String>,
    /// Fit the weights to this text first, as `compile --calibrate` does
    #[arg(long, value_name = "TEXT")]
    calibrate: Option<PathBuf>,
    /// An image's checkpoint, if it is no longer where the image was compiled from
    #[arg(long, value_name = "MODEL")]
    baseline: Option<PathBuf>,
    #[command(flatten)]
    scoring: ScoringFlags,
    #[command(flatten)]
    flags: CompileFlags,
    #[command(flatten)]
    threads: Threads,
    #[command(flatten)]
    output: Output,
}

impl Eval {
    pub fn run(&self) -> Result {
        let report = self.threads.install(|| self.evaluate())?;
        self.output.report(&json!(report), &report)?;
        Ok(report.enforce()?)
    }

    fn evaluate(&self) -> Result<Report> {
        let contract = self.contract.as_deref().map(Contract::find).transpose()?;
        let options = self.flags.options(self.scoring.window.unwrap_or(0))?;
        let (image, folder) = match Source::find(&self.model)? {
            Source::Image(path) if self.calibrate.is_none() => {
                let image = self.flags.open(&path)?;
                let folder = self.baseline_of(&image)?.weights()?;
                (Some(image), folder)
            }
            _ if self.baseline.is_some() => {
                return Err(Error::refusal(
                    "--baseline applies only to an image, and without --calibrate".to_owned(),
                ));
            }
            source => (None, source.checkpoint(&options)?),
        };
        let lab = lab(&folder)?;
        let windows = self.scoring.windows(&lab)?;
        let context = image.as_ref().map(|image| image.manifest().context).or(options.context);
        if let Some(context) = context.filter(|&context| context < windows.length) {
            return Err(Error::refusal(format!(
                "a window of {} tokens does not fit the context of {context}; lower --window, or compile with a larger --context",
                windows.length
            )));
        }
        contract.iter().try_for_each(|contract| lab.can_judge(contract, windows))?;
        let sample = self.calibrate.as_deref().map(|text| lab.sample(text)).transpose()?;
        let corpus = lab.held_out(self.text.as_deref(), self.scoring.seed, windows)?;
        if sample.as_ref().is_some_and(|sample| sample.overlaps(&corpus)) {
            note(
                "Warning: the calibration text shares a passage with the scored one, which flatters the figures",
            );
        }
        let image = match (image, sample.map(|sample| lab.fits(sample)).transpose()?) {
            (Some(image), _) => image,
            (None, Some(fits)) => lab.bundle.image_in_memory(&options, Some(&fits))?,
            (None, None) => ImageCache::from_environment()?.image(&folder, &options)?,
        };
        Ok(evaluate(&lab.baseline(windows)?, &Subject::new(image), &corpus, contract.as_ref())?)
    }

    fn baseline_of(&self, image: &Image) -> Result<Source> {
        match &self.baseline {
            Some(name) => Source::find(name),
            None => Source::of_image(image, &self.model, None, "name it with --baseline"),
        }
    }
}
