//! Why an image or a program cannot be opened.

use std::path::PathBuf;

use millstream_io::{ErrorKind, Failure};

pub(crate) type Result<T = ()> = std::result::Result<T, Error>;

/// Why an image or a program cannot be opened.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "the messages are the documentation")]
pub enum Error {
    #[error("{path}: {problem}")]
    Unusable { path: PathBuf, problem: String },
    #[error(transparent)]
    Io(#[from] millstream_io::Error),
    #[error(transparent)]
    Device(#[from] millstream_isa::DeviceError),
}

impl Error {
    pub(crate) fn file(path: &std::path::Path, problem: impl std::fmt::Display) -> Self {
        Self::Unusable { path: path.to_owned(), problem: problem.to_string() }
    }
}

impl Failure for Error {
    fn kind(&self) -> ErrorKind {
        match self {
            Self::Unusable { .. } | Self::Device(_) => ErrorKind::Input,
            Self::Io(error) => error.kind(),
        }
    }
}
