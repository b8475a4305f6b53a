//! Where calibration keeps each piece of work as it is done, so that it resumes.

use std::fmt::Display;
use std::path::{Path, PathBuf};

use borsh::{BorshDeserialize, BorshSerialize};
use millstream_io::files;

use crate::Error;

/// A folder of the cache that belongs to one checkpoint and one text.
#[derive(Clone)]
pub(super) struct Folder(pub(super) PathBuf);

impl Folder {
    fn path(&self, name: impl Display) -> PathBuf {
        self.0.join(name.to_string())
    }

    pub(super) fn keep(&self, name: impl Display, value: &impl BorshSerialize) -> Result<(), Error> {
        let path = self.path(name);
        let bytes = borsh::to_vec(value).map_err(millstream_io::Error::io("write", Path::new(&path)))?;
        Ok(files::write_entry(&path, &[&bytes])?)
    }

    /// `None` if it is missing or damaged.
    pub(super) fn find<T: BorshDeserialize>(&self, name: impl Display) -> Option<T> {
        borsh::from_slice(&files::read_entry(&self.path(name))?).ok()
    }

    /// Something that has been kept.
    pub(super) fn get<T: BorshDeserialize>(&self, name: impl Display) -> Result<T, Error> {
        self.find(&name).ok_or_else(|| Error::Vanished { path: self.path(name) })
    }

    /// Frees the room of something that may be gone already.
    pub(super) fn discard(&self, name: impl Display) {
        let _ = std::fs::remove_file(self.path(name));
    }
}
