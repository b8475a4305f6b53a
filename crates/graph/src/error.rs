//! Why a graph cannot be used.

use millstream_io::{Cancelled, ErrorKind, Failure};

pub(crate) type Result<T> = std::result::Result<T, Error>;

/// Why a graph cannot be built or evaluated.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "the messages are the documentation")]
pub enum Error {
    #[error("invalid graph: {0}")]
    Invalid(String),
    #[error("token {id} is outside the vocabulary of {vocabulary}")]
    UnknownToken { id: u32, vocabulary: usize },
    /// A caller gave rows that the graph does not take.
    #[error("{0}")]
    Inputs(String),
    /// The source of the weights could not give them.
    #[error(transparent)]
    Weights(Box<dyn Failure>),
    #[error(transparent)]
    Cancelled(#[from] Cancelled),
}

impl Failure for Error {
    fn kind(&self) -> ErrorKind {
        match self {
            Self::Invalid(_) | Self::UnknownToken { .. } | Self::Inputs(_) => ErrorKind::Input,
            Self::Weights(error) => error.kind(),
            Self::Cancelled(error) => error.kind(),
        }
    }
}
