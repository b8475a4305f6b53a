//! Says what an image is without checking it, which would read all of it.

use std::fs::File;
use std::io::{BufReader, Seek, SeekFrom};
use std::path::Path;

use serde::Deserialize;

use crate::image::HEADER_BYTES;
use crate::{Description, Image};

impl Image {
    /// The checkpoint, precision and context of the image at `path`.
    pub fn summary(path: &Path) -> Option<String> {
        let mut file = File::open(path).ok().filter(|_| Self::is_image(path))?;
        file.seek(SeekFrom::Start(HEADER_BYTES as u64)).ok()?;
        let mut json = serde_json::Deserializer::from_reader(BufReader::new(file));
        let Description { provenance, manifest, .. } = Description::deserialize(&mut json).ok()?;
        Some(format!("{}, {}, context {}", provenance.checkpoint, manifest.precision, manifest.context))
    }
}
