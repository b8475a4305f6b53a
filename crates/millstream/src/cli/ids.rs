//! Files of token ids.

use std::path::{Path, PathBuf};

use millstream_image::Image;
use millstream_io::{json, whole_number};
use millstream_runtime::Session;

use crate::{Error, Result};

/// 100, 101 and so on, for a run whose tokens do not matter.
pub fn counted(image: &Image, count: usize) -> Vec<u32> {
    (100..).take(count).map(|id| (id % image.vocabulary()) as u32).collect()
}

pub struct Ids {
    path: PathBuf,
    pub ids: Vec<u32>,
}

impl Ids {
    /// Reads a JSON array of at least one id.
    pub fn read(path: &Path) -> Result<Self> {
        let ids = json::read_numbers(path, "a token id", whole_number)?;
        if ids.is_empty() {
            return Err(Error::file(path, "the array is empty; give token ids, such as [1, 504, 30]"));
        }
        Ok(Self { path: path.to_owned(), ids })
    }

    /// Refuses ids that a model does not have.
    pub fn check(&self, session: &Session) -> Result {
        let vocabulary = session.image().vocabulary();
        match self.ids.iter().enumerate().find(|&(_, &id)| id as usize >= vocabulary) {
            Some((entry, id)) => Err(Error::file(
                &self.path,
                format!("entry {entry} is {id}, but this model's ids are below {vocabulary}"),
            )),
            None => Ok(()),
        }
    }
}
