//! Why there is no measurement.

use std::fmt::Display;
use std::path::Path;

use millstream_io::{Cancelled, ErrorKind, Failure};

/// Why there is no measurement, or why one fails its contract.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "the messages are the documentation")]
pub enum Error {
    #[error("{0}")]
    Request(String),
    /// A check ran and failed.
    #[error("{0}")]
    CheckFailed(String),
    #[error("the measurement cannot be trusted, so there is no verdict: {0}")]
    Untrusted(String),
    #[error(transparent)]
    Io(#[from] millstream_io::Error),
    #[error(transparent)]
    Graph(#[from] millstream_graph::Error),
    #[error(transparent)]
    Fit(#[from] millstream_quantize::Error),
    #[error(transparent)]
    Compile(#[from] millstream_compiler::CompileError),
    #[error(transparent)]
    Link(#[from] millstream_compiler::LinkError),
    #[error(transparent)]
    Text(#[from] millstream_tokenizer::Error),
    #[error(transparent)]
    Run(#[from] millstream_runtime::Error),
    #[error(transparent)]
    Device(#[from] millstream_isa::DeviceError),
    #[error(transparent)]
    Cancelled(#[from] Cancelled),
}

impl Error {
    pub(crate) fn file(path: &Path, problem: impl Display) -> Self {
        millstream_io::Error::file(path, problem).into()
    }
}

impl Failure for Error {
    fn kind(&self) -> ErrorKind {
        match self {
            Self::Request(_) => ErrorKind::Input,
            Self::CheckFailed(_) => ErrorKind::CheckFailed,
            Self::Untrusted(_) => ErrorKind::Untrusted,
            Self::Io(error) => error.kind(),
            Self::Graph(error) => error.kind(),
            Self::Fit(error) => error.kind(),
            Self::Compile(error) => error.kind(),
            Self::Link(error) => error.kind(),
            Self::Text(error) => error.kind(),
            Self::Run(error) => error.kind(),
            Self::Device(error) => error.kind(),
            Self::Cancelled(error) => error.kind(),
        }
    }
}
