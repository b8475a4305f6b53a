//! Token ids that a user gives.

use std::path::{Path, PathBuf};

use millstream_io::{json, whole_number};

use crate::{Error, Result};

/// Token ids, from a `Vec` or a file. Errors about those of a file name it.
#[derive(Clone, Debug)]
pub struct TokenIds {
    ids: Vec<u32>,
    file: Option<PathBuf>,
}

impl<T: Into<Vec<u32>>> From<T> for TokenIds {
    fn from(ids: T) -> Self {
        Self { ids: ids.into(), file: None }
    }
}

impl TokenIds {
    /// Reads a JSON array.
    pub fn read(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let ids =
            Self { ids: json::read_numbers(path, "a token id", whole_number)?, file: Some(path.to_owned()) };
        ids.check_not_empty().map(|()| ids)
    }

    /// 100, 101 and so on, for a run whose tokens do not matter.
    pub(super) fn counted(count: usize, vocabulary: usize) -> Vec<u32> {
        (100..).take(count).map(|id| (id % vocabulary) as u32).collect()
    }

    pub(super) fn len(&self) -> usize {
        self.ids.len()
    }

    pub(super) fn file(&self) -> Option<&Path> {
        self.file.as_deref()
    }

    pub(super) fn refusal(&self, problem: impl std::fmt::Display) -> Error {
        match &self.file {
            Some(path) => Error::file(path, problem),
            None => Error::refusal(format!("the `ids` option: {problem}")),
        }
    }

    pub(super) fn check_not_empty(&self) -> Result {
        if self.ids.is_empty() {
            return Err(self.refusal("the array is empty; give token ids, such as [1, 504, 30]"));
        }
        Ok(())
    }

    /// The ids, unless a model with this vocabulary lacks one.
    pub(super) fn within(&self, vocabulary: usize) -> Result<&[u32]> {
        match self.ids.iter().enumerate().find(|&(_, &id)| id as usize >= vocabulary) {
            Some((entry, id)) => {
                Err(self
                    .refusal(format!("entry {entry} is {id}, but this model's ids are below {vocabulary}")))
            }
            None => Ok(&self.ids),
        }
    }
}
