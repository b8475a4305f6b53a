//! What each method of calibration is worth, on SmolLM2-135M-Instruct.

use std::path::PathBuf;

use millstream_accuracy::{Calibrating, Candidate, Entry, Evaluator, Store, Study, roomy_machine};
use millstream_compiler::{Bundle, LinkError, Options};
use millstream_image::Image;
use millstream_import::Checkpoint;
use millstream_import::hub::{self, Want};
use millstream_isa::Format;
use millstream_quantize::{Methods, Precision};
use millstream_tokenizer::TextFiles;
use xxhash_rust::xxh3::xxh3_64;

use crate::rotated::Rotated;
use crate::shell::{Result, SMOLLM2, number, work_folder};

const POSITIONS: usize = 4096;
const COLUMNS_ONLY: Methods = Methods { two_sided: false, channel_scales: false, sequential: false };
const TWO_SIDED: Methods = Methods { two_sided: true, ..COLUMNS_ONLY };

#[derive(clap::Args)]
pub struct Arguments {
    /// UTF-8 text of at least 8,192 tokens, to score
    text: PathBuf,
    /// The format of every matrix
    #[arg(long, default_value = "t4")]
    format: String,
    /// Rotate the residual stream first, as QuaRot does
    #[arg(long)]
    rotate: bool,
    /// Of the built-in text
    #[arg(long, value_name = "N")]
    calibration_windows: Option<usize>,
}

/// Keeps fits in a folder, so that a run resumes. It must be emptied when calibration changes.
struct Folder(PathBuf);

impl Store for Folder {
    fn image(&self, bundle: &Bundle, options: &Options) -> std::result::Result<Image, LinkError> {
        bundle.image_in_memory(options, None)
    }

    fn workspace(&self, kind: &str, shaped_by: &[u8]) -> std::result::Result<PathBuf, millstream_io::Error> {
        let folder = self.0.join(format!("{kind}-{:016x}", xxh3_64(shaped_by)));
        std::fs::create_dir_all(&folder).map_err(millstream_io::Error::io("create", &folder))?;
        Ok(folder)
    }
}

/// Prints a row for each of some methods, or for plain rounding.
fn measure(
    evaluator: &Evaluator,
    rows: &[(&str, Option<Methods>)],
    format: Format,
    arguments: &Arguments,
) -> Result {
    let windows = evaluator.windows(None, POSITIONS, true)?;
    let (corpus, baseline) =
        (evaluator.held_out(&[&arguments.text], 0, windows)?, evaluator.baseline(windows)?);
    let calibrating = Calibrating { windows: arguments.calibration_windows, ..Calibrating::default() };
    let fits = evaluator.fits(&evaluator.calibration_corpus(&calibrating, 0)?)?;
    let options = Options {
        context: Some(windows.length),
        ..Options::new(roomy_machine()?, Precision::uniform(format))
    };
    for &(name, methods) in rows {
        let image =
            evaluator.bundle.image_in_memory(&options, methods.map(|methods| fits.by(methods)).as_ref())?;
        let study = Study {
            bundle: &evaluator.bundle,
            encoder: None,
            baseline: Some(&baseline),
            entries: &[Entry { name: name.to_owned(), candidate: Candidate::new(image), own_formats: None }],
            corpus: &corpus,
            contract: None,
            seed: 0,
            layer_errors: false,
        };
        let report = serde_json::to_value(study.compare()?.evaluation()?)?;
        println!(
            "| {name} | {:.4} | {:.2} |",
            number(&report, "kl_mean")?,
            number(&report, "baseline_perplexity")?
        );
    }
    Ok(())
}

pub fn run(arguments: &Arguments) -> Result {
    let &Arguments { ref format, rotate, .. } = arguments;
    let format =
        Precision::WEIGHT_FORMATS.into_iter().find(|known| known.name() == format).ok_or("no such format")?;
    let place = hub::fetch(SMOLLM2, Want::Checkpoint)?;
    let checkpoint = Checkpoint::open(&place)?;
    let model = checkpoint.model()?;
    let mut bundle = if rotate {
        let (weights, model) = Rotated::new(checkpoint, model);
        Bundle::new(model, weights)
    } else {
        Bundle::new(model, checkpoint)
    };
    bundle.text_files =
        TextFiles::read(&place)?.iter().map(|(name, bytes)| (name.to_owned(), bytes.to_vec())).collect();
    let folder = work_folder(if rotate { "fit-methods-rotated" } else { "fit-methods" })?;
    let rows = [
        ("Plain rounding", None),
        ("Feedback between columns", Some(COLUMNS_ONLY)),
        ("And between rows", Some(TWO_SIDED)),
        ("And channel scales", Some(Methods::INDEPENDENT)),
        ("And sequential fitting", Some(Methods::default())),
    ];
    println!("| Method | Mean KL | The baseline's perplexity |\n| --- | --- | --- |");
    measure(&Evaluator::new(bundle, Box::new(Folder(folder))), &rows, format, arguments)
}
