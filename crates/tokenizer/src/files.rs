//! The files of a checkpoint that text needs, held as bytes.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::path::{Path, PathBuf};

use millstream_io::files::{check_size, decode_text, refuse_lfs_pointer, require_regular};
use millstream_io::names::{CONFIG, OPTIONAL, TOKENIZERS};
use millstream_io::{json, limits};
use serde_json::{Map, Value};

use crate::error::{Error, in_file};

/// Only old checkpoints have it, and it seldom adds to `tokenizer.json`.
pub(crate) const ADDED_TOKENS: &str = "added_tokens.json";

fn names() -> impl Iterator<Item = &'static str> {
    BTreeSet::from_iter([CONFIG, ADDED_TOKENS].into_iter().chain(TOKENIZERS).chain(OPTIONAL)).into_iter()
}

/// A checkpoint's tokenizer, template and configs, byte for byte. Any of them may be missing; each
/// is parsed by what needs it.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct TextFiles {
    blobs: BTreeMap<&'static str, Vec<u8>>,
}

impl TextFiles {
    /// Reads those of the files that `folder` has.
    pub fn read(folder: &Path) -> Result<Self, Error> {
        if !folder.is_dir() {
            return Err(in_file(
                &folder.display().to_string(),
                "is not a folder; name a checkpoint's folder",
            ));
        }
        let mut blobs = BTreeMap::new();
        for (name, path) in present(folder) {
            require_regular(&path)?;
            let bytes = millstream_io::files::read(&path, size_limit(name))?;
            refuse_lfs_pointer(&path, &bytes)?;
            blobs.insert(name, bytes);
        }
        Ok(Self { blobs })
    }

    /// The files that [`read`](Self::read) would read, in a fixed order, for cache keys.
    pub fn paths(folder: &Path) -> Vec<PathBuf> {
        present(folder).map(|(_, path)| path).collect()
    }

    /// Rebuilds the set from what [`iter`](Self::iter) gave.
    pub fn from_blobs<N, B>(named_blobs: impl IntoIterator<Item = (N, B)>) -> Result<Self, Error>
    where
        N: AsRef<str>,
        B: Into<Vec<u8>>,
    {
        let mut blobs = BTreeMap::new();
        for (name, bytes) in named_blobs {
            let (name, bytes) = (name.as_ref(), bytes.into());
            let Some(name) = names().find(|known| *known == name) else {
                return Err(in_file(name, format!("is not one of {}", Vec::from_iter(names()).join(", "))));
            };
            check_size(name.as_ref(), bytes.len() as u64, size_limit(name))?;
            refuse_lfs_pointer(name.as_ref(), &bytes)?;
            if blobs.insert(name, bytes).is_some() {
                return Err(in_file(name, "is given twice"));
            }
        }
        Ok(Self { blobs })
    }

    /// Each file's name and bytes, sorted by name.
    pub fn iter(&self) -> impl Iterator<Item = (&'static str, &[u8])> {
        self.blobs.iter().map(|(name, bytes)| (*name, bytes.as_slice()))
    }

    pub(crate) fn has(&self, name: &str) -> bool {
        self.blobs.contains_key(name)
    }

    pub(crate) fn text(&self, name: &str) -> Result<Option<Cow<'_, str>>, Error> {
        Ok(self.blobs.get(name).map(|bytes| decode_text(name.as_ref(), bytes)).transpose()?)
    }

    /// A JSON file's fields, without the null ones. A missing file has none.
    pub(crate) fn fields(&self, name: &str) -> Result<Map<String, Value>, Error> {
        let mut fields = self.fields_with_nulls(name)?;
        fields.retain(|_, value| !value.is_null());
        Ok(fields)
    }

    pub(crate) fn fields_with_nulls(&self, name: &str) -> Result<Map<String, Value>, Error> {
        let Some(bytes) = self.blobs.get(name) else { return Ok(Map::new()) };
        Ok(json::parse_object(name.as_ref(), bytes)?)
    }
}

impl fmt::Debug for TextFiles {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.debug_map().entries(self.iter().map(|(name, bytes)| (name, bytes.len()))).finish()
    }
}

/// Broken links count, so that they are reported and not taken for absent files.
fn present(folder: &Path) -> impl Iterator<Item = (&'static str, PathBuf)> {
    names().map(|name| (name, folder.join(name))).filter(|(_, path)| path.symlink_metadata().is_ok())
}

fn size_limit(name: &str) -> u64 {
    if TOKENIZERS.contains(&name) { limits::CATALOGUE_BYTES } else { limits::CONFIG_BYTES }
}
