//! A checkpoint, with the images and the texts that measuring it takes.

use std::path::{Path, PathBuf};

use millstream_compiler::{Bundle, LinkError, Options};
use millstream_graph::Op;
use millstream_image::Image;
use millstream_isa::{Format, Machine};
use millstream_quantize::{Fits, Precision, check_overflow};
use millstream_tokenizer::{TextFiles, stop_tokens};

use crate::candidate::BLOCK;
use crate::corpus::built_in::Purpose;
use crate::generated::Generator;
use crate::{
    Candidate, Contract, Corpus, Encoder, Error, Invalid, Result, Source, Text, Window, Windows, health,
    is_built_in,
};

const MAX_POSITIONS: usize = 1 << 20;
/// Once each built-in document has had its window, further ones take only so many of its first tokens.
const REUSED_TOKENS: usize = 32;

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

    /// The model in the formats of a map, which is never kept. Without `fits` it is simply rounded.
    pub(crate) fn fitted(
        &self,
        precision: &Precision,
        fits: Option<&Fits>,
        windows: Windows,
    ) -> Result<Candidate> {
        Ok(Candidate::new(
            self.bundle.image_in_memory(&self.options(precision.clone(), windows.length)?, fits)?,
        ))
    }

    /// The text that results are reported on: that of the files, or without any the baseline's own.
    pub fn held_out(&self, texts: &[impl AsRef<Path>], seed: u64, windows: Windows) -> Result<Corpus> {
        if texts.is_empty() {
            return self.generate(Format::W16, Purpose::HeldOut.name(), seed, windows);
        }
        let mut corpus = self.read(texts, windows)?;
        if texts.iter().any(|text| is_built_in(text.as_ref())) {
            corpus.sources.extend(self.built_in(Purpose::HeldOut, seed, windows)?.sources);
        }
        Ok(corpus)
    }

    /// The files among some texts.
    pub(crate) fn read(&self, texts: &[impl AsRef<Path>], windows: Windows) -> Result<Corpus> {
        let files = Vec::from_iter(texts.iter().map(AsRef::as_ref).filter(|text| !is_built_in(text)));
        if files.is_empty() {
            return Ok(Corpus { sources: Vec::new() });
        }
        Corpus::read(&Text::read_all(&files)?, &self.encoder()?, windows)
    }

    /// A source for each kind of built-in text. The model continues a document that is shorter than its window, and
    /// without a tokenizer writes one source by itself.
    pub(crate) fn built_in(&self, purpose: Purpose, seed: u64, windows: Windows) -> Result<Corpus> {
        if windows.assistant_only {
            return Err(Error::NoReplies { text: format!("the built-in {} text", purpose.name()) });
        }
        let Some(encoder) = self.encoder_if_any()? else {
            return self.generate(Format::W8, purpose.name(), seed, windows);
        };
        let (lengths, mut sources) = (windows.lengths(), Vec::new());
        for (name, documents) in purpose.windows(&encoder, windows.length)? {
            let start = |(number, &length): (usize, &usize)| {
                let most =
                    if number < documents.len() { length } else { REUSED_TOKENS.min(windows.first_scored()) };
                Vec::from_iter(documents[number % documents.len()].ids.iter().copied().take(most))
            };
            let mut texts = Vec::from_iter(lengths.iter().enumerate().map(start));
            if texts.iter().zip(&lengths).any(|(text, &length)| text.len() < length) {
                texts = self.write(Format::W8, purpose.name(), seed, &texts, windows)?;
            }
            sources.push(scored_source(name, texts, windows));
        }
        Ok(Corpus { sources })
    }

    /// Text that the model writes from nothing, when it is simply rounded to a format.
    pub(crate) fn generate(
        &self,
        format: Format,
        purpose: &str,
        seed: u64,
        windows: Windows,
    ) -> Result<Corpus> {
        let name = format!("{purpose} text that the {format} model generated from seed {seed}");
        Ok(scored_source(name, self.write(format, purpose, seed, &[], windows)?, windows).into())
    }

    fn write(
        &self,
        format: Format,
        purpose: &str,
        seed: u64,
        starts: &[Vec<u32>],
        windows: Windows,
    ) -> Result<Vec<Vec<u32>>> {
        let folder = self.store.workspace("text", &[])?;
        let candidate = self.rounded(format, windows.length)?;
        let mut generator =
            Generator { candidate, opening: Vec::new(), stop_tokens: Vec::new(), folder: &folder };
        if let Some(Encoder { files, tokenizer, opening, .. }) = self.encoder_if_any()? {
            generator.opening = opening;
            if !starts.is_empty() {
                generator.stop_tokens = stop_tokens(&files, &tokenizer)?;
            }
        }
        generator.write(purpose, seed, starts, &windows.lengths())
    }
}

fn scored_source(name: String, texts: Vec<Vec<u32>>, windows: Windows) -> Source {
    Source::of_tokens(
        name,
        texts.into_iter().map(|ids| Window::scored_from(windows.first_scored(), ids)).collect(),
    )
}
