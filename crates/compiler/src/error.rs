//! Why a model could not be compiled or packed.

use millstream_io::{ErrorKind, Failure};

use crate::{RaceError, TunedError};

/// A model that does not suit the machine or the options.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "the messages are the documentation")]
pub enum CompileError {
    #[error(
        "{operator} needs about {needed} bytes of scratchpad at once, even for one token, but `scratchpad.bytes` is \
         {available}; raise it or choose a larger machine"
    )]
    Scratchpad { operator: String, needed: u64, available: u64 },
    #[error(
        "the model needs {needed} bytes of DRAM ({image} of weights and programs, the rest for a context of \
         {context}), but `memory.bytes` is {available}; lower the precision or the context, or choose a larger machine"
    )]
    Dram { needed: u64, image: u64, context: usize, available: u64 },
    #[error(
        "{operator} needs a loop of {length} instructions, but `sequencer.loop_buffer_instructions` is {available}; raise it"
    )]
    LoopBuffer { operator: String, length: usize, available: u64 },
    #[error("{operator} has {found} {what}, but the instruction set allows at most {most}")]
    TooLarge { operator: String, what: &'static str, found: usize, most: u64 },
    #[error("{0}")]
    Options(String),
    /// The precision map says what cannot apply to the model.
    #[error(transparent)]
    Precision(millstream_quantize::MapError),
    #[error("the compiler made a faulty program, which is a bug in Millstream: {0}")]
    Internal(String),
}

impl From<RaceError> for CompileError {
    fn from(error: RaceError) -> Self {
        Self::Internal(error.to_string())
    }
}

/// A failure while writing the read-only part of DRAM.
#[derive(Debug, thiserror::Error)]
pub enum PackError {
    /// The weights could not be read.
    #[error(transparent)]
    Weights(#[from] millstream_graph::Error),
    /// The image could not be written.
    #[error(transparent)]
    Write(#[from] std::io::Error),
}

/// Why an image could not be made.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "the messages are the documentation")]
pub enum LinkError {
    #[error(transparent)]
    Compile(#[from] CompileError),
    #[error(transparent)]
    Fit(#[from] millstream_quantize::Error),
    #[error(transparent)]
    Tuned(#[from] TunedError),
    #[error(transparent)]
    Weights(#[from] millstream_graph::Error),
    #[error(transparent)]
    Image(#[from] millstream_image::Error),
    #[error(transparent)]
    Io(#[from] millstream_io::Error),
}

impl Failure for CompileError {
    fn kind(&self) -> ErrorKind {
        if let Self::Internal(_) = self { ErrorKind::Internal } else { ErrorKind::Input }
    }
}

impl Failure for PackError {
    fn kind(&self) -> ErrorKind {
        match self {
            Self::Weights(error) => error.kind(),
            Self::Write(_) => ErrorKind::Io,
        }
    }
}

impl Failure for LinkError {
    fn kind(&self) -> ErrorKind {
        match self {
            Self::Compile(error) => error.kind(),
            Self::Fit(error) => error.kind(),
            Self::Tuned(_) => ErrorKind::Input,
            Self::Weights(error) => error.kind(),
            Self::Image(error) => error.kind(),
            Self::Io(error) => error.kind(),
        }
    }
}
