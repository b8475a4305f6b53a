//! An image's weights, as a checkpoint.

mod folder;

use std::fmt;
use std::io::Write;
use std::path::{Path, PathBuf};

use indicatif::DecimalBytes;
use millstream_compiler::ImageWeights;
use millstream_image::Image;
use millstream_import::Checkpoint;
use millstream_io::names::{CONFIG, TOKENIZERS};
use millstream_io::{Progress, files, note};
use millstream_quantize::Precision;
use millstream_tokenizer::TextFiles;
use serde::Serialize;

use self::folder::Folder;
use crate::recipe::precision_of;
use crate::source::{Source, bundle};
use crate::{Error, Options, Result};

/// The size of most shards on the hub.
const SHARD_BYTES: u64 = 5_000_000_000;

/// Where [`export`] writes.
#[derive(Clone, Debug)]
#[must_use]
pub struct Export {
    out: PathBuf,
    baseline: Option<PathBuf>,
}

impl Export {
    /// Writes to this folder, which must be new or empty, or hold only an earlier export.
    pub fn new(out: impl Into<PathBuf>) -> Self {
        Self { out: out.into(), baseline: None }
    }

    /// The image's checkpoint, unless the image was compiled on this computer and the checkpoint has not moved.
    pub fn baseline(self, model: impl Into<PathBuf>) -> Self {
        Self { baseline: Some(model.into()), ..self }
    }

    fn run(&self, path: &Path, options: &Options) -> Result<Exported> {
        if !matches!(Source::find(path)?, Source::Image(_)) {
            return Err(Error::file(
                path,
                "this is no image; `compile` or `tune` it to one, and export that",
            ));
        }
        let image = options.recipe.open(path)?;
        let mut folder = Folder::claim(&self.out)?;
        let place = match &self.baseline {
            Some(name) => Source::find(name)?,
            None => Source::of_image(
                &image,
                path,
                options.recipe.cache.as_ref(),
                "name it with the `baseline` option",
            )?,
        }
        .weights()?;
        if files::is_same_file(&place.join(CONFIG), &self.out.join(CONFIG)) {
            return Err(Error::file(
                &self.out,
                "this is the image's own checkpoint; write to another folder",
            ));
        }
        let (bundle, checkpoint) = (bundle(&place)?, Checkpoint::open(&place)?);
        if !image.provenance().has_checkpoint_of(&bundle.provenance) {
            let problem = format!(
                "it was not compiled from the weights that are now in {}; name its checkpoint with the `baseline` option",
                place.display()
            );
            return Err(Error::file(path, problem));
        }
        let weights = ImageWeights::new(&image, &bundle)?;
        let plain = checkpoint.plain_files(weights.model(), &weights, SHARD_BYTES)?;
        note_what_stays_behind(&image, &precision_of(image.manifest(), path)?);

        for (name, bytes) in
            TextFiles::from_blobs(image.text_files())?.iter().filter(|(name, _)| *name != CONFIG)
        {
            folder.add(name, |mut out, path| out.write_all(bytes).map_err(Error::io("write", path)))?;
        }
        let mut progress = Progress::new("Exporting", plain.iter().map(|file| file.bytes()).sum());
        for file in &plain {
            folder.add(&file.name, |out, path| Ok(file.write(out, path, &mut progress)?))?;
        }
        image.check_unchanged()?;
        let written = folder.commit()?;
        Ok(Exported {
            folder: self.out.clone(),
            bytes: written.values().sum(),
            files: written.into_keys().collect(),
        })
    }
}

fn note_what_stays_behind(image: &Image, precision: &Precision) {
    let usual = Precision::uniform(precision.weights);
    for (is_narrow, what) in
        [(precision.cache != usual.cache, "KV cache"), (precision.state != usual.state, "recurrent state")]
    {
        if is_narrow {
            note(format_args!(
                "A checkpoint cannot carry this image's narrow {what}, so its logits will lack that rounding"
            ));
        }
    }
    if image.text_files().all(|(name, _)| !TOKENIZERS.contains(&name)) {
        note("This image has no tokenizer, so the checkpoint has none");
    }
}

/// A checkpoint that has been written. It prints as `millstream export` does.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Exported {
    /// Where it is.
    #[serde(serialize_with = "super::lossy_path")]
    pub folder: PathBuf,
    /// The names of its files.
    pub files: Vec<String>,
    /// In all of them.
    pub bytes: u64,
}

impl fmt::Display for Exported {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(
            out,
            "Wrote {} in {} files to {}",
            DecimalBytes(self.bytes),
            self.files.len(),
            self.folder.display()
        )
    }
}

/// Writes the weights that a device computes with, dequantized to f32, as a checkpoint that transformers loads.
pub fn export(image: impl AsRef<Path>, request: &Export, options: &Options) -> Result<Exported> {
    options.run(|| request.run(image.as_ref(), options))
}
