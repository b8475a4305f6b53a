//! Why a graph cannot be used.

use millstream_io::{Cancelled, ErrorKind, Failure};

pub(crate) type Result<T> = std::result::Result<T, Error>;

/// Why a graph cannot be read, built or evaluated.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "the messages are the documentation")]
pub enum Error {
    #[error("invalid graph: {place}: {rule}")]
    Invalid { place: String, rule: &'static str },
    #[error("invalid graph: line {line}: {problem}")]
    Syntax { line: usize, problem: String },
    #[error("token {id} is outside the vocabulary of {vocabulary}")]
    UnknownToken { id: u32, vocabulary: usize },
    #[error("{tokens} tokens exceed the model's context of {context}")]
    ContextFull { tokens: usize, context: usize },
    /// The source of the weights could not give them.
    #[error(transparent)]
    Weights(Box<dyn Failure>),
    #[error(transparent)]
    Cancelled(#[from] Cancelled),
}

impl Failure for Error {
    fn kind(&self) -> ErrorKind {
        match self {
            Self::Invalid { .. } | Self::Syntax { .. } | Self::UnknownToken { .. } => ErrorKind::Input,
            Self::ContextFull { .. } => ErrorKind::ContextFull,
            Self::Weights(error) => error.kind(),
            Self::Cancelled(error) => error.kind(),
        }
    }
}
