//! A checkpoint, with the images and the texts that measuring it takes.

use std::path::{Path, PathBuf};

use millstream_compiler::{Bundle, LinkError, Options};
use millstream_graph::Op;
use millstream_image::Image;
use millstream_isa::{Format, Machine};
use millstream_quantize::{Fits, Precision};
use millstream_tokenizer::{TextFiles, Tokenizer, stop_tokens};

use crate::corpus::opening;
use crate::generated::{Author, themes};
use crate::subject::BLOCK;
use crate::{Contract, Corpus, Error, Result, Subject, Windows, health};

/// A machine for reference runs: bits do not depend on the machine, and this one holds any model.
pub fn roomy_machine() -> Result<Machine> {
    Machine::preset("hbm").map_err(|error| Error::Request(error.to_string()))
}

/// Keeps work on one checkpoint from run to run.
pub trait Store: Send + Sync {
    /// The image of the checkpoint's simply rounded weights, compiled now unless it is kept already.
    fn image(&self, bundle: &Bundle, options: &Options) -> std::result::Result<Image, LinkError>;

    /// A folder for other work, named for its `kind` and for what else shapes it. It stays while the store does.
    fn workspace(&self, kind: &str, shaped_by: &[u8]) -> std::result::Result<PathBuf, millstream_io::Error>;
}

/// What is needed to measure one checkpoint.
pub struct Lab {
    pub(crate) store: Box<dyn Store>,
    /// The checkpoint.
    pub bundle: Bundle,
}

impl Lab {
    /// The store must be that of this checkpoint.
    pub fn new(bundle: Bundle, store: Box<dyn Store>) -> Self {
        Self { store, bundle }
    }

    fn text_files(&self) -> std::result::Result<TextFiles, millstream_tokenizer::Error> {
        TextFiles::from_blobs(self.bundle.text_files.iter().map(|(name, bytes)| (name, bytes.as_slice())))
    }

    /// Windows of the `length` that was asked for, or else the usual one as far as the model allows.
    pub fn windows(&self, length: Option<usize>, positions: usize) -> Result<Windows> {
        let most = self.bundle.model.max_context.unwrap_or(usize::MAX).min(millstream_image::MAX_CONTEXT);
        match length.unwrap_or(Windows::LENGTH.min(most)) {
            length if (2..=most).contains(&length) => Ok(Windows { length, positions }),
            length => {
                Err(Error::Request(format!("--window is {length}, but this model allows from 2 to {most}")))
            }
        }
    }

    /// Refuses a contract that could give no verdict on this model and so many positions.
    pub fn can_judge(&self, contract: &Contract, windows: Windows) -> Result {
        let has_experts = self.bundle.model.main.nodes.iter().any(|node| matches!(node.op, Op::Experts(_)));
        if !has_experts && contract.limits.iter().all(|(criterion, _)| criterion.is_route()) {
            let problem = "it limits only routes, and this model has no experts; add another limit";
            return Err(Error::file(Path::new(&contract.name), problem));
        }
        health::enough_to_judge(windows.positions)
    }

    fn tokenizer(&self) -> std::result::Result<Tokenizer, millstream_tokenizer::Error> {
        Tokenizer::new(&self.text_files()?)
    }

    fn options(&self, precision: Precision, context: usize) -> Result<Options> {
        Ok(Options {
            context: Some(context),
            chunk: Some(BLOCK),
            ..Options::new(roomy_machine()?, precision)
        })
    }

    /// The model simply rounded to one format, from the cache.
    fn rounded(&self, format: Format, context: usize) -> Result<Subject> {
        Ok(Subject::new(self.store.image(&self.bundle, &self.options(Precision::uniform(format), context)?)?))
    }

    /// The `w16` image.
    pub fn baseline(&self, windows: Windows) -> Result<Subject> {
        self.rounded(Format::W16, windows.length)
    }

    pub(crate) fn fitted(&self, precision: &Precision, fits: &Fits, windows: Windows) -> Result<Subject> {
        Ok(Subject::new(
            self.bundle.image_in_memory(&self.options(precision.clone(), windows.length)?, Some(fits))?,
        ))
    }

    /// The text that results are reported on: a file's, or else the baseline's own.
    pub fn held_out(&self, file: Option<&Path>, seed: u64, windows: Windows) -> Result<Corpus> {
        match file {
            Some(file) => self.read(file, windows),
            None => self.generate(Format::W16, "held-out", seed, windows, false),
        }
    }

    pub(crate) fn read(&self, file: &Path, windows: Windows) -> Result<Corpus> {
        Corpus::read(file, &self.tokenizer()?, windows)
    }

    /// Windows from all over a file, to calibrate on.
    pub fn sample(&self, file: &Path) -> Result<Corpus> {
        Corpus::sample(file, &self.tokenizer()?, self.windows(None, 0)?.length)
    }

    /// The checkpoint's matrices, to be fitted to a text as they are needed.
    pub fn fits(&self, text: Corpus) -> Result<Fits> {
        let folder = self.store.workspace("fits", format!("{:?}", text.windows).as_bytes())?;
        Ok(Fits::new(folder, text.windows))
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
        let (subject, folder) = (self.rounded(format, windows.length)?, self.store.workspace("text", &[])?);
        let mut author = Author {
            subject,
            opening: Vec::new(),
            themes: Vec::new(),
            stop_tokens: Vec::new(),
            folder: &folder,
        };
        match self.tokenizer() {
            Err(millstream_tokenizer::Error::NoTokenizer) => {}
            tokenizer => {
                let tokenizer = tokenizer?;
                author.opening = opening(&tokenizer)?;
                if themed {
                    author.themes = themes(&tokenizer)?;
                    author.stop_tokens = stop_tokens(&self.text_files()?, &tokenizer)?;
                }
            }
        }
        author.write(purpose, seed, &windows.lengths(), windows.first_scored())
    }
}
