//! Compiling a model, to a file or only to see what it takes.

use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};

use indicatif::DecimalBytes;
use millstream_accuracy::Calibrating;
use millstream_compiler::Pass;
use millstream_image::{Manifest, ProgramKind};
use millstream_io::{files, same_word};
use serde::Serialize;

use super::Options;
use super::calibrate::{self, calibration_methods};
use crate::source::{Source, bundle};
use crate::stderr::printable;
use crate::{Error, Result};

/// What to make of a model. By default nothing is written, and only shapes are read.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Compile {
    out: Option<PathBuf>,
    calibration: Calibrating,
    emit: Option<String>,
}

impl Compile {
    /// The points in the compiler that can be [listed](Self::emit), in order.
    pub fn stages() -> impl Iterator<Item = &'static str> {
        Pass::NAMED.into_iter().map(|(name, _)| name)
    }

    /// Only reports.
    pub fn new() -> Self {
        Self::default()
    }

    /// Writes the image here.
    pub fn out(self, image: impl Into<PathBuf>) -> Self {
        Self { out: Some(image.into()), ..self }
    }

    calibration_methods!();

    /// Fits the weights to the assistant's tokens alone, in those calibration files that have records of `messages`.
    pub fn assistant_only(mut self, assistant_only: bool) -> Self {
        self.calibration.assistant_only = assistant_only;
        self
    }

    /// Gives the model as text at one of the [stages](Self::stages), in [`Compiled::listing`]. The text is for people, and
    /// may change from one release to the next.
    pub fn emit(self, stage: impl Into<String>) -> Self {
        Self { emit: Some(stage.into()), ..self }
    }

    fn pass(&self) -> Result<Option<Pass>> {
        let Some(stage) = &self.emit else { return Ok(None) };
        if self.out.is_some() {
            return Err(Error::refusal("the `emit` option writes no image; drop it, or the `out` option"));
        }
        let known = Pass::NAMED.into_iter().find(|(name, _)| same_word(name, stage));
        known.map(|(_, pass)| Some(pass)).ok_or_else(|| {
            let stages = Vec::from_iter(Self::stages()).join(", ");
            Error::refusal(format!("the `emit` option is `{stage}`; give one of {stages}"))
        })
    }
}

/// What an image holds. It prints as `millstream compile` does.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Compiled {
    /// The config's `model_type`.
    #[serde(rename = "family")]
    pub architecture: String,
    /// The one format of its weights, or `mixed`.
    pub precision: String,
    /// In the matrices of the main network.
    pub weights: u64,
    /// In those matrices, with their scales and padding.
    pub weight_bytes: u64,
    /// The one over the other.
    pub bits_per_weight: f64,
    /// How many rows of its `mxfp4` matrices differ from the checkpoint's. It is known only as they are written.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mxfp4_rounded_rows: Option<usize>,
    /// The length of the decode program.
    pub instructions: u32,
    programs: BTreeMap<&'static str, ProgramSize>,
    /// Positions that it has room for.
    pub context: usize,
    /// All that it takes of the machine's memory.
    pub dram_bytes: u64,
    /// The stage that was [asked for](Compile::emit). It is then all that is printed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub listing: Option<String>,
    #[serde(skip)]
    read_only_bytes: u64,
    #[serde(skip)]
    written: Option<PathBuf>,
}

#[derive(Clone, Debug, Serialize)]
struct ProgramSize {
    instructions: u32,
    max_rows: usize,
}

/// Compiles a hub name or a checkpoint's folder, or copies an image. Unless it writes, a bare `config.json` will do.
///
/// ```
/// use millstream::{Compile, Options, Precision};
///
/// # let config = "../../tests/models/llama/config.json";
/// let compiled = millstream::compile(config, &Compile::new(), &Options::new().precision(Precision::W4))?;
/// assert!(compiled.bits_per_weight < 5.0);
/// # Ok::<(), millstream::Error>(())
/// ```
pub fn compile(model: impl AsRef<Path>, request: &Compile, options: &Options) -> Result<Compiled> {
    let model = model.as_ref();
    let out = request.out.as_deref();
    let text = calibrate::if_asked(&request.calibration)?;
    let recipe = &options.recipe;
    options.run_parallel(|| {
        options.check_outputs(
            out.as_slice(),
            &Vec::from_iter(calibrate::files(&request.calibration).chain([model])),
        )?;
        if let Some(pass) = request.pass()?.filter(|_| text.is_none()) {
            let (_, graph, target) = recipe.graph(model)?;
            let (manifest, listing) = millstream_compiler::listing(&graph, &target, pass)?;
            return Ok(Compiled { listing: Some(listing), ..Compiled::new(&manifest, None) });
        }
        let (manifest, mxfp4_rounded_rows) = match (Source::find(model)?, out) {
            (_, None) if text.is_some() => {
                return Err(Error::refusal(
                    "the `calibrate` option changes only what is written; give the `out` option too",
                ));
            }
            (Source::Image(path), _) if text.is_none() => {
                let image = recipe.open(&path)?;
                out.map(|out| image.save(out)).transpose()?;
                return Ok(Compiled::new(image.manifest(), out));
            }
            (source, None) => {
                (millstream_compiler::compile(&source.checked_model()?, &recipe.options(0)?)?.manifest, None)
            }
            (source, Some(out)) => write_image(&source, text, out, options)?,
        };
        recipe.note_context(&manifest);
        Ok(Compiled { mxfp4_rounded_rows, ..Compiled::new(&manifest, out) })
    })
}

fn write_image(
    source: &Source,
    text: Option<&Calibrating>,
    out: &Path,
    options: &Options,
) -> Result<(Manifest, Option<usize>)> {
    files::check_folder(out)?;
    let target = options.recipe.options(0)?;
    let place = source.checkpoint(&target)?;
    let (written, provenance) = match text {
        Some(text) => {
            let evaluator = options.recipe.cache()?.evaluator(&place)?;
            let corpus = evaluator.calibration_corpus(text, 0)?;
            if text.assistant_only && !corpus.has_replies() {
                return Err(Error::refusal(
                    "the `assistant_only` option needs records of `messages` in which the assistant answers a user, and no \
                     calibration file has any; give conversations, or leave the option out",
                ));
            }
            let fits = evaluator.fits_for_maps(&corpus, 1)?;
            (evaluator.bundle.write_image(&target, Some(&fits), out)?, evaluator.bundle.provenance.clone())
        }
        None => {
            let bundle = bundle(&place)?;
            (bundle.write_image(&target, None, out)?, bundle.provenance)
        }
    };
    if let Ok(cache) = options.recipe.cache() {
        cache.remember_origin(&provenance, &place);
    }
    Ok(written)
}

impl Compiled {
    fn new(manifest: &Manifest, written: Option<&Path>) -> Self {
        let programs = manifest.programs.iter().map(|program| {
            (
                program.kind.name(),
                ProgramSize { instructions: program.entry.instructions, max_rows: program.max_rows },
            )
        });
        Self {
            architecture: manifest.architecture.clone(),
            precision: manifest.precision.name.clone(),
            weights: manifest.weights,
            weight_bytes: manifest.weight_bytes,
            bits_per_weight: manifest.bits_per_weight(),
            mxfp4_rounded_rows: None,
            instructions: manifest
                .program(ProgramKind::Decode)
                .map_or(0, |program| program.entry.instructions),
            programs: programs.collect(),
            context: manifest.context,
            dram_bytes: manifest.dram.total_bytes,
            listing: None,
            read_only_bytes: manifest.dram.read_only_bytes,
            written: written.map(Path::to_owned),
        }
    }
}

impl fmt::Display for Compiled {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        if let Some(listing) = &self.listing {
            return out.write_str(listing.trim_end());
        }
        writeln!(
            out,
            "{} at {} precision: {} weights in {} ({:.3} bits each)",
            printable(&self.architecture),
            printable(&self.precision),
            self.weights,
            DecimalBytes(self.weight_bytes),
            self.bits_per_weight
        )?;
        if let Some(rows) = self.mxfp4_rounded_rows {
            writeln!(out, "Rows that mxfp4 does not hold exactly: {rows}")?;
        }
        write!(
            out,
            "DRAM: {} read-only and {} for a context of {}",
            DecimalBytes(self.read_only_bytes),
            DecimalBytes(self.dram_bytes - self.read_only_bytes),
            self.context
        )?;
        for name in ProgramKind::ALL.map(ProgramKind::name) {
            if let Some(ProgramSize { instructions, max_rows }) = self.programs.get(name) {
                let noun = if *max_rows == 1 { "token" } else { "tokens" };
                write!(out, "\n{name:>8}: {instructions} instructions for up to {max_rows} {noun}")?;
            }
        }
        self.written.iter().try_for_each(|image| write!(out, "\nWrote {}", image.display()))
    }
}
