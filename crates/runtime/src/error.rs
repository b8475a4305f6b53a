//! Why a compiled model could not be run.

use millstream_image::ProgramKind;
use millstream_io::{Cancelled, ErrorKind, Failure};

/// Why a compiled model could not be run.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "the messages are the documentation")]
pub enum Error {
    #[error(
        "the context is full: {needed} positions are needed and there are {context}; shorten the text or raise the `context` option"
    )]
    ContextFull { needed: usize, context: usize },
    #[error(
        "the context is full: a text of {bytes} bytes needs far more than the {context} positions that there are; shorten it or raise the `context` option"
    )]
    FarTooLong { bytes: usize, context: usize },
    #[error("token id {id} is outside the model's vocabulary of {vocabulary}")]
    UnknownToken { id: u32, vocabulary: usize },
    #[error("the prompt has no tokens; give the model something to continue")]
    EmptyPrompt,
    #[error("the image has no {} program for {tokens} tokens", kind.name())]
    NoProgram { kind: ProgramKind, tokens: usize },
    #[error(transparent)]
    Text(#[from] millstream_tokenizer::Error),
    #[error(transparent)]
    Device(#[from] millstream_isa::DeviceError),
    #[error(transparent)]
    Io(#[from] millstream_io::Error),
    #[error(transparent)]
    Cancelled(#[from] Cancelled),
}

impl Failure for Error {
    fn kind(&self) -> ErrorKind {
        match self {
            Self::ContextFull { .. } | Self::FarTooLong { .. } => ErrorKind::ContextFull,
            Self::UnknownToken { .. } | Self::EmptyPrompt | Self::NoProgram { .. } => ErrorKind::Input,
            Self::Text(error) => error.kind(),
            Self::Device(error) => error.kind(),
            Self::Io(error) => error.kind(),
            Self::Cancelled(error) => error.kind(),
        }
    }
}
