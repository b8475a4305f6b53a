//! A text as it is given: plain, or JSON records.

use std::borrow::Cow;
use std::path::Path;

use millstream_io::{files, limits};

use super::records::{self, Document};
use crate::{Encoder, Error, Result};

/// A named text, not yet tokenized.
#[derive(Clone, Debug)]
pub struct Text<'a> {
    pub(super) name: String,
    pub(super) contents: Cow<'a, str>,
}

impl<'a> Text<'a> {
    /// The name and the start of the contents tell records from plain text, as a file's do.
    pub fn new(name: impl Into<String>, contents: &'a str) -> Self {
        Self { name: name.into(), contents: contents.into() }
    }

    /// A file's.
    pub fn read(path: &Path) -> Result<Self> {
        let contents = files::read_text(path, limits::TEXT_BYTES)?;
        files::refuse_lfs_pointer(path, contents.as_bytes())?;
        Ok(Self { name: path.display().to_string(), contents: contents.into() })
    }

    /// Each file's.
    pub fn read_all(paths: &[impl AsRef<Path>]) -> Result<Vec<Self>> {
        paths.iter().map(|path| Self::read(path.as_ref())).collect()
    }

    /// `None` for plain text.
    pub(super) fn documents(&self, encoder: &Encoder, assistant_only: bool) -> Result<Option<Vec<Document>>> {
        let is_json = records::is_json(Path::new(&self.name), &self.contents);
        let documents = is_json.then(|| records::read(self, encoder, assistant_only)).transpose()?;
        if assistant_only && documents.as_ref().is_none_or(Vec::is_empty) {
            return Err(Error::NoReplies { text: self.name.clone() });
        }
        Ok(documents)
    }
}
