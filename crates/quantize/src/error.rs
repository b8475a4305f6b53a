//! Why matrices could not be fitted.

use millstream_io::{Cancelled, ErrorKind, Failure};

/// Why matrices could not be fitted.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "the messages are the documentation")]
pub enum Error {
    #[error(transparent)]
    Graph(#[from] millstream_graph::Error),
    #[error(transparent)]
    Io(#[from] millstream_io::Error),
    #[error(transparent)]
    Cancelled(#[from] Cancelled),
}

impl Failure for Error {
    fn kind(&self) -> ErrorKind {
        match self {
            Self::Graph(error) => error.kind(),
            Self::Io(error) => error.kind(),
            Self::Cancelled(error) => error.kind(),
        }
    }
}
