//! Joins a plan, its packed weights and what the host needs into an image, in one sequential pass.

use std::io::Write;
use std::ops::Range;
use std::path::Path;

use memmap2::MmapMut;
use millstream_graph::{Model, Param, Weights};
use millstream_image::{Description, Element, Embedding, Image, Manifest, Provenance, Writer};
use millstream_io::{Progress, check_cancelled, files, note};
use millstream_isa::version_needed;
use millstream_quantize::{Fits, Fitted};

use crate::fitted::TunedWeights;
use crate::token_row::TokenRow;
use crate::{LinkError, Options, PackError, Plan, compile};

/// Embedding elements that are converted at once.
const BATCH_ELEMENTS: usize = 1 << 20;

/// A model with everything that an image of it holds.
pub struct Bundle {
    /// Its graph.
    pub model: Model,
    /// Its numbers.
    pub weights: Box<dyn Weights + Send>,
    /// The type that holds each element of the embedding table, and of the tables that are looked up beside it, exactly.
    pub embedding_element: Element,
    /// The tokenizer, the chat template and the generation settings, by name.
    pub text_files: Vec<(String, Vec<u8>)>,
    /// Where it came from.
    pub provenance: Provenance,
}

impl Bundle {
    /// A model that takes and gives token ids only, and came from nowhere in particular.
    pub fn new(model: Model, weights: impl Weights + Send + 'static) -> Self {
        Self {
            model,
            weights: Box::new(weights),
            embedding_element: Element::F32,
            text_files: Vec::new(),
            provenance: Provenance::default(),
        }
    }

    /// Compiles the model to a file at `path`, and returns its manifest and what [`Linker::write`] does. With `fits`, matrices are calibrated.
    pub fn write_image(
        &self,
        options: &Options,
        fits: Option<&Fits>,
        path: &Path,
    ) -> Result<(Manifest, Option<usize>), LinkError> {
        let linker = Linker::new(self, options, fits)?;
        let mut rounded_rows = None;
        files::write_with(path, |out| linker.write(out, path).map(|rows| rounded_rows = rows))?;
        Ok((linker.description.manifest, rounded_rows))
    }

    /// Compiles an image that is never saved.
    pub fn image_in_memory(&self, options: &Options, fits: Option<&Fits>) -> Result<Image, LinkError> {
        let linker = Linker::new(self, options, fits)?;
        let name = Path::new(self.provenance.checkpoint.as_deref().unwrap_or("the model"));
        let no_room = millstream_io::Error::io("hold the image of", name);
        let mut memory = MmapMut::map_anon(linker.file_bytes() as usize).map_err(&no_room)?;
        #[cfg(target_os = "linux")]
        let _ = memory.advise(memmap2::Advice::HugePage);
        linker.write(&mut &mut memory[..], name)?;
        Ok(Image::mapped(memory.make_read_only().map_err(&no_room)?.into(), name)?)
    }
}

/// An image that is planned and not yet written.
pub struct Linker<'a> {
    bundle: &'a Bundle,
    plan: Plan,
    fitted: Option<Box<dyn Fitted + 'a>>,
    description: Description,
}

impl<'a> Linker<'a> {
    /// Compiles the model and, with `fits`, calibrates its matrices. Without, a tuned map brings those of its image.
    pub fn new(bundle: &'a Bundle, options: &Options, fits: Option<&'a Fits>) -> Result<Self, LinkError> {
        let model = &bundle.model;
        let is_narrow =
            |bank| options.precision.bands(&model[bank]).iter().any(|(_, format)| format.has_group_scales());
        if fits.is_some() && !model.main_banks().any(is_narrow) {
            note("Every matrix is w16, which calibration leaves as it is");
            return Self::new(
                bundle,
                &Options { precision: options.precision.formats(), ..options.clone() },
                None,
            );
        }
        let plan = compile(model, &Options { calibrated: fits.is_some(), ..options.clone() })?;
        let tuned_image = options.precision.tuned.as_ref().filter(|_| fits.is_none());
        let tuned = tuned_image.map(|image| TunedWeights::open(image, bundle, &plan)).transpose()?;
        let fingerprints = fits
            .map(|fits| fits.text().fingerprints.as_slice())
            .or(tuned.as_ref().map(TunedWeights::fingerprints));
        let description = Description {
            manifest: plan.manifest.clone(),
            isa_version: plan.programs.iter().map(|program| version_needed(program)).fold(1, u32::max),
            embedding: Embedding {
                rows: model.vocabulary(),
                cols: TokenRow::of(&plan.model).width,
                element: bundle.embedding_element,
            },
            text_files: bundle
                .text_files
                .iter()
                .map(|(name, bytes)| (name.clone(), bytes.len() as u64))
                .collect(),
            provenance: Provenance {
                calibration: fingerprints.map(|fingerprints| plan.calibration(fingerprints, tuned_image)),
                ..bundle.provenance.clone()
            },
        };
        let fitted = match fits {
            Some(fits) => Some(Box::new(fits.fit(&*bundle.weights, &options.precision)?) as Box<dyn Fitted>),
            None => tuned.map(|tuned| Box::new(tuned) as Box<dyn Fitted>),
        };
        Ok(Self { bundle, plan, fitted, description })
    }

    /// What the image will say of its model.
    pub fn manifest(&self) -> &Manifest {
        &self.description.manifest
    }

    /// The length of its file.
    pub fn file_bytes(&self) -> u64 {
        self.description.file_bytes()
    }

    /// Packs the weights into `out`, which errors call `path`. Gives what [`Plan::write_image`] does.
    pub fn write(&self, out: &mut dyn Write, path: &Path) -> Result<Option<usize>, LinkError> {
        self.fill(out).map_err(|error| match error {
            PackError::Weights(error) => error.into(),
            PackError::Write(cause) => millstream_io::Error::io("write", path)(cause).into(),
        })
    }

    fn fill(&self, out: &mut dyn Write) -> Result<Option<usize>, PackError> {
        let weights = Streamed(&*self.bundle.weights);
        let progress = Progress::new("Compiling", self.file_bytes());
        let mut out = Writer::new(Watched { out, progress }, &self.description)?;
        let rounded_rows = self.plan.write_image(&weights, self.fitted.as_deref(), &mut out)?;

        let token_row = TokenRow::of(&self.plan.model);
        let vocabulary = self.plan.model.vocabulary();
        let batch_rows = BATCH_ELEMENTS.div_ceil(token_row.width);
        for first in (0..vocabulary).step_by(batch_rows) {
            let values = token_row.read(&weights, first..vocabulary.min(first + batch_rows))?;
            out.write_all(&self.description.embedding.encode(&values))?;
        }
        self.bundle.text_files.iter().try_for_each(|(_, bytes)| out.write_all(bytes))?;
        out.finish()?;
        Ok(rounded_rows)
    }
}

/// Gives back each parameter's pages once its last row is read, so the checkpoint is never resident as a whole.
struct Streamed<'a>(&'a dyn Weights);

impl Weights for Streamed<'_> {
    fn read_rows(
        &self,
        param: &Param,
        rows: Range<usize>,
        out: &mut [f32],
    ) -> Result<(), millstream_graph::Error> {
        check_cancelled()?;
        self.0.read_rows(param, rows.clone(), out)?;
        if rows.end == param.rows {
            self.0.release(param);
        }
        Ok(())
    }
}

/// Counts what is written as progress.
struct Watched<'a> {
    out: &'a mut dyn Write,
    progress: Progress,
}

impl Write for Watched<'_> {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        self.out.write(bytes).inspect(|&count| self.progress.advance(count as u64))
    }

    fn flush(&mut self) -> std::io::Result<()> {
        self.out.flush()
    }
}
