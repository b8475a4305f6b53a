//! A file that cannot be read.

use std::fmt::Display;
use std::path::Path;

/// The message names the file, the cause and the remedy.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Error(String);

impl Error {
    pub(crate) fn new(path: &Path, problem: impl Display) -> Self {
        Self(format!("{}: {problem}", path.display()))
    }

    pub(crate) fn io(path: &Path) -> impl Fn(std::io::Error) -> Self {
        move |cause| {
            Self(format!("cannot read {}: {cause}; check the path and its permissions", path.display()))
        }
    }
}
