//! A checkpoint, with the images and the texts that measuring it takes.

use std::path::{Path, PathBuf};

use millstream_compiler::{Bundle, LinkError, Options};
use millstream_graph::Op;
use millstream_image::Image;
use millstream_isa::{Format, Machine};
use millstream_quantize::{CalibrationText, Fits, Precision, check_overflow};
use millstream_tokenizer::{TextFiles, stop_tokens};

use crate::candidate::BLOCK;
use crate::generated::{Generator, general_text, themes};
use crate::{Candidate, Contract, Corpus, Encoder, Error, Invalid, Result, Text, Windows, health};

const MAX_POSITIONS: usize = 1 << 20;
/// Calibration takes at most so many whole windows of a text.
const CALIBRATION_WINDOWS: usize = 64;

/// A machine for reference runs: bits do not depend on the machine, and this one holds any model.
pub fn roomy_machine() -> Result<Machine> {
    Ok(Machine::preset("hbm")?)
}

/// Keeps work on one checkpoint from run to run.
pub trait Store: Send + Sync {
    /// The image of the checkpoint's simply rounded weights, compiled now unless it is kept already.
    fn image(&self, bundle: &Bundle, options: &Options) -> Result<Image, LinkError>;

    /// A folder for other work, named for its `kind` and for what else shapes it. It stays while the store does.
    fn workspace(&self, kind: &str, shaped_by: &[u8]) -> Result<PathBuf, millstream_io::Error>;
}

/// What is needed to measure one checkpoint.
pub struct Evaluator {
    pub(crate) store: Box<dyn Store>,
    /// The checkpoint.
    pub bundle: Bundle,
}

impl Evaluator {
    /// The store must be that of this checkpoint.
    pub fn new(bundle: Bundle, store: Box<dyn Store>) -> Self {
        Self { store, bundle }
    }

    /// Its tokenizer.
    pub fn encoder(&self) -> Result<Encoder> {
        let files = self.bundle.text_files.iter().map(|(name, bytes)| (name, bytes.as_slice()));
        Encoder::new(TextFiles::from_blobs(files)?)
    }

    /// `None` for a model that takes only token ids.
    pub fn encoder_if_any(&self) -> Result<Option<Encoder>> {
        match self.encoder() {
            Err(Error::Text(millstream_tokenizer::Error::NoTokenizer)) => Ok(None),
            encoder => encoder.map(Some),
        }
    }

    fn longest_window(&self) -> usize {
        self.bundle.model.max_context.unwrap_or(usize::MAX).min(millstream_image::MAX_CONTEXT)
    }

    pub(crate) fn usual_window(&self) -> usize {
        Windows::LENGTH.min(self.longest_window())
    }

    /// Windows of the `length` that was asked for, or else the usual one as far as the model allows.
    pub fn windows(&self, length: Option<usize>, positions: usize, from_start: bool) -> Result<Windows> {
        if !(1..=MAX_POSITIONS).contains(&positions) {
            return Err(Error::Positions { positions, most: MAX_POSITIONS });
        }
        let most = self.longest_window();
        match length.unwrap_or(self.usual_window()) {
            length if (2..=most).contains(&length) => {
                Ok(Windows { length, positions, from_start, assistant_only: false })
            }
            length => Err(Error::Window { length, most }),
        }
    }

    /// Refuses a contract that could give no verdict on this model and so many positions.
    pub fn can_judge(&self, contract: &Contract, windows: Windows) -> Result {
        let has_experts = self.bundle.model.main.nodes.iter().any(|node| matches!(node.op, Op::Experts(_)));
        if !has_experts && contract.limits.iter().all(|(criterion, _)| criterion.is_route()) {
            return Err(Error::NoRoutes { contract: contract.name.clone() });
        }
        Ok(health::enough_to_judge(windows.positions)?)
    }

    /// Traces logits that are not finite to the layer that overflows, if the checkpoint is at fault.
    pub fn diagnose(&self, error: Error) -> Error {
        let Error::Untrusted(Invalid::NotFinite { tokens }) = &error else { return error };
        check_overflow(&self.bundle.model, &*self.bundle.weights, tokens).map_or_else(Error::from, |()| error)
    }

    fn options(&self, precision: Precision, context: usize) -> Result<Options> {
        Ok(Options {
            context: Some(context),
            chunk: Some(BLOCK),
            ..Options::new(roomy_machine()?, precision)
        })
    }

    /// The model simply rounded to one format, from the cache.
    fn rounded(&self, format: Format, context: usize) -> Result<Candidate> {
        Ok(Candidate::new(
            self.store.image(&self.bundle, &self.options(Precision::uniform(format), context)?)?,
        ))
    }

    /// The `w16` image.
    pub fn baseline(&self, windows: Windows) -> Result<Candidate> {
        self.rounded(Format::W16, windows.length)
    }

    pub(crate) fn fitted(&self, precision: &Precision, fits: &Fits, windows: Windows) -> Result<Candidate> {
        Ok(Candidate::new(
            self.bundle.image_in_memory(&self.options(precision.clone(), windows.length)?, Some(fits))?,
        ))
    }

    /// The text that results are reported on: that of the files, or without any the baseline's own.
    pub fn held_out(&self, files: &[impl AsRef<Path>], seed: u64, windows: Windows) -> Result<Corpus> {
        match files {
            [] => self.generate(Format::W16, "held-out", seed, windows, false),
            files => self.read(files, windows),
        }
    }

    pub(crate) fn read(&self, files: &[impl AsRef<Path>], windows: Windows) -> Result<Corpus> {
        Corpus::read(&Text::read_all(files)?, &self.encoder()?, windows)
    }

    /// Windows from all over a file, to calibrate on.
    pub fn sample(&self, file: &Path) -> Result<Corpus> {
        Corpus::sample(
            &[Text::read(file)?],
            &self.encoder()?,
            self.usual_window(),
            CALIBRATION_WINDOWS,
            false,
        )
    }

    /// The checkpoint's matrices, to be fitted to a text as they are needed.
    pub fn fits(&self, text: Corpus) -> Result<Fits> {
        let mut general = Vec::new();
        if let Some(encoder) = self.encoder_if_any()? {
            let length = self.usual_window();
            let tokens = encoder.encode(&general_text())?;
            general
                .extend(tokens.chunks(encoder.body(length).max(1)).map(|body| encoder.window(body, length)));
        }
        let windows = Vec::from_iter(text.windows().map(|window| window.ids.clone()));
        let folder = self.store.workspace("fits", format!("{windows:?} {general:?}").as_bytes())?;
        Ok(Fits::new(folder, CalibrationText { windows, general, fingerprints: text.fingerprints() }))
    }

    /// With `themed`, the last windows continue openings in many styles, if the model has a tokenizer.
    pub(crate) fn generate(
        &self,
        format: Format,
        purpose: &str,
        seed: u64,
        windows: Windows,
        themed: bool,
    ) -> Result<Corpus> {
        let folder = self.store.workspace("text", &[])?;
        let mut generator = Generator {
            candidate: self.rounded(format, windows.length)?,
            opening: Vec::new(),
            themes: Vec::new(),
            stop_tokens: Vec::new(),
            folder: &folder,
        };
        if let Some(Encoder { files, tokenizer, opening, .. }) = self.encoder_if_any()? {
            generator.opening = opening;
            if themed {
                generator.themes = themes(&tokenizer)?;
                generator.stop_tokens = stop_tokens(&files, &tokenizer)?;
            }
        }
        generator.write(purpose, seed, &windows.lengths(), windows.first_scored())
    }
}
