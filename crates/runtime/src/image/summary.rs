//! Says what an image is without checking it, which would read all of it.

use std::fs::File;
use std::io::{BufReader, Seek, SeekFrom};
use std::path::Path;

use serde::Deserialize;

use super::{Contents, HEADER_BYTES, Image};
use crate::{Error, Result};

impl Image {
    pub(crate) fn summary(path: &Path) -> Option<String> {
        let mut file = File::open(path).ok().filter(|_| Self::is_image(path))?;
        file.seek(SeekFrom::Start(HEADER_BYTES as u64)).ok()?;
        let mut json = serde_json::Deserializer::from_reader(BufReader::new(file));
        let Contents { checkpoint, manifest, .. } = Contents::deserialize(&mut json).ok()?;
        Some(format!("{checkpoint}, {}, context {}", manifest.precision, manifest.context))
    }
}

/// The hub name with its commit, or else the whole path of the folder.
pub(crate) fn checkpoint_name(folder: &Path) -> Result<String> {
    let place = folder.canonicalize().map_err(Error::io("read", folder))?;
    Ok(millstream_hub::snapshot_name(&place).unwrap_or_else(|| place.display().to_string()))
}
