//! Compiles a checkpoint into an image file, in one sequential pass.

use std::io::Write;
use std::ops::Range;
use std::path::Path;

use memmap2::MmapMut;
use millstream_compiler::{Manifest, Options, PackError, Plan, compile};
use millstream_isa::ISA_VERSION;
use millstream_model::{Checkpoint, Param, Weights};
use millstream_quant::Fitted;
use millstream_text::TextFiles;
use xxhash_rust::xxh3::Xxh3;

use super::{CHECKSUM_BYTES, Contents, Embedding, HEADER_BYTES, IMAGE_VERSION, Image, MAGIC};
use crate::origin::checkpoint_name;
use crate::{Error, Fits, Progress, Result, files, note};

/// Embedding elements that are converted at once.
const BATCH_ELEMENTS: usize = 1 << 20;

/// Gives back each parameter's pages once its last row is read, so the checkpoint is never resident as a whole.
struct Streamed<'a>(&'a Checkpoint);

impl Weights for Streamed<'_> {
    fn read_rows(
        &self,
        param: &Param,
        rows: Range<usize>,
        out: &mut [f32],
    ) -> std::result::Result<(), millstream_model::Error> {
        self.0.read_rows(param, rows.clone(), out)?;
        if rows.end == param.rows {
            self.0.release(param);
        }
        Ok(())
    }
}

struct Checksummed<'a> {
    out: &'a mut dyn Write,
    hash: Xxh3,
    progress: Progress,
}

impl Write for Checksummed<'_> {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        let count = self.out.write(bytes)?;
        self.hash.update(&bytes[..count]);
        self.progress.advance(count as u64);
        Ok(count)
    }

    fn flush(&mut self) -> std::io::Result<()> {
        self.out.flush()
    }
}

/// An image that is planned and not yet written.
struct Draft<'a> {
    checkpoint: Checkpoint,
    table: Param,
    text_files: TextFiles,
    plan: Plan,
    fits: Option<&'a Fits>,
    contents: Contents,
    /// The header and the description.
    start: Vec<u8>,
    file_bytes: u64,
}

impl<'a> Draft<'a> {
    fn new(folder: &Path, options: &Options, fits: Option<&'a Fits>) -> Result<Self> {
        let checkpoint = Checkpoint::open(folder)?;
        let (model, text_files) = (checkpoint.model()?, TextFiles::read(folder)?);
        let plan = compile(&model, options)?;
        let formats =
            |bank| Vec::from_iter(options.precision.bands(&model[bank]).into_iter().map(|band| band.1));
        let is_narrow = |bank| formats(bank).iter().any(|format| format.has_group_scales());
        if fits.is_some() && !model.main_banks().any(is_narrow) {
            note("Every matrix is w16, which calibration leaves as it is");
        }
        if let Some(fits) = fits {
            fits.prepare(&formats)?;
        }
        let table = model.embedding;
        let contents = Contents {
            manifest: plan.manifest.clone(),
            embedding: Embedding::new(table.rows, table.cols, checkpoint.element_type(&table)),
            text_files: text_files
                .iter()
                .map(|(name, bytes)| (name.to_owned(), bytes.len() as u64))
                .collect(),
            checkpoint: checkpoint_name(folder)?,
            config_digest: checkpoint.config().digest(),
            weights_digest: checkpoint.weights_digest(),
            calibrated: fits.is_some(),
        };
        let metadata = serde_json::to_vec(&contents).map_err(|error| Error::file(folder, error))?;
        let ends = contents.section_ends(metadata.len() as u64);
        let file_bytes = ends[ends.len() - 1] + CHECKSUM_BYTES as u64;
        let mut start =
            [&MAGIC[..], &IMAGE_VERSION.to_le_bytes(), &ISA_VERSION.to_le_bytes(), &file_bytes.to_le_bytes()]
                .concat();
        start.extend((metadata.len() as u64).to_le_bytes());
        debug_assert_eq!(start.len(), HEADER_BYTES);
        start.extend(metadata);
        start.resize(ends[0] as usize, 0);
        Ok(Self { checkpoint, table, text_files, plan, fits, contents, start, file_bytes })
    }

    fn write(&self, out: &mut dyn Write, path: &Path) -> Result {
        self.fill(out).map_err(|error| match error {
            PackError::Weights(error) => error.into(),
            PackError::Write(cause) => Error::io("write", path)(cause),
        })
    }

    fn fill(&self, out: &mut dyn Write) -> std::result::Result<(), PackError> {
        let (weights, table) = (Streamed(&self.checkpoint), &self.table);
        let mut out =
            Checksummed { out, hash: Xxh3::new(), progress: Progress::new("Compiling", self.file_bytes) };
        out.write_all(&self.start)?;
        self.plan.write_image(&weights, self.fits.map(|fits| fits as &dyn Fitted), &mut out)?;
        let batch_rows = BATCH_ELEMENTS.div_ceil(table.cols);
        for first in (0..table.rows).step_by(batch_rows) {
            let rows = first..table.rows.min(first + batch_rows);
            let mut values = vec![0.0; rows.len() * table.cols];
            weights.read_rows(table, rows, &mut values)?;
            out.write_all(&self.contents.embedding.encode(&values))?;
        }
        self.text_files.iter().try_for_each(|(_, bytes)| out.write_all(bytes))?;
        Ok(out.out.write_all(&out.hash.digest128().to_le_bytes())?)
    }
}

impl Image {
    /// Compiles the checkpoint in `folder` to a file at `path`, and returns its manifest. With `fits`, matrices are
    /// calibrated.
    pub fn create(folder: &Path, options: &Options, fits: Option<&Fits>, path: &Path) -> Result<Manifest> {
        let draft = Draft::new(folder, options, fits)?;
        files::write_with(path, |out| draft.write(out, path))?;
        Ok(draft.contents.manifest)
    }

    /// Compiles an image that is never saved.
    pub fn in_memory(folder: &Path, options: &Options, fits: Option<&Fits>) -> Result<Self> {
        let draft = Draft::new(folder, options, fits)?;
        let no_room = Error::io("hold the image of", folder);
        let mut memory = MmapMut::map_anon(draft.file_bytes as usize).map_err(&no_room)?;
        #[cfg(target_os = "linux")]
        let _ = memory.advise(memmap2::Advice::HugePage);
        draft.write(&mut &mut memory[..], folder)?;
        Self::mapped(memory.make_read_only().map_err(&no_room)?, folder)
    }
}
