//! Everything that can go wrong, worded for the person who has to fix it.

use std::path::PathBuf;

use millstream_io::{ErrorKind, Failure};

pub(crate) type Result<T> = std::result::Result<T, Error>;

/// Why a config, a checkpoint or a graph cannot be used.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message shows what its fields mean")]
pub enum Error {
    /// A file is too large, or is not the text that it should be.
    #[error(transparent)]
    Input(#[from] millstream_io::Error),

    /// The operating system refused a read.
    #[error("cannot read {path}: {cause}; check the path and its permissions")]
    Io { path: PathBuf, cause: std::io::Error },

    /// A file or folder is not what a checkpoint needs.
    #[error("{path}: {problem}")]
    File { path: PathBuf, problem: String },

    /// A field of the config has a value that cannot be right, or that is not implemented.
    #[error("{path}: `{field}` {problem}")]
    Field { path: PathBuf, field: String, problem: String },

    /// The config sets options that change the computation and are not implemented.
    #[error("{path}: Millstream does not implement `{}`; use a model without these options", fields.join("`, `"))]
    Unsupported { path: PathBuf, fields: Vec<String> },

    /// No family has this `model_type`.
    #[error("{path}: `model_type` is \"{family}\", which is not supported; use one of {}", supported.join(", "))]
    UnknownFamily { path: PathBuf, family: String, supported: Vec<&'static str> },

    /// The weights have been quantized already.
    #[error(
        "{path}: the checkpoint is pre-quantized ({evidence}); \
         use the original in bf16, f16 or f32, which Millstream quantizes itself"
    )]
    Quantized { path: PathBuf, evidence: String },

    /// The config calls for a tensor that no file holds.
    #[error("{path}: tensor `{tensor}` is missing; check that config.json belongs to these weights")]
    MissingTensor { path: PathBuf, tensor: String },

    /// A tensor is there, but cannot be used.
    #[error("{path}: tensor `{tensor}` {problem}")]
    Tensor { path: PathBuf, tensor: String, problem: String },

    /// A graph breaks the shape rules of its operators.
    #[error(transparent)]
    Graph(#[from] millstream_graph::Error),

    /// A caller asked for something outside the model.
    #[error("{0}")]
    Request(String),
}

impl Error {
    pub(crate) fn file(path: impl Into<PathBuf>, problem: impl Into<String>) -> Self {
        Self::File { path: path.into(), problem: problem.into() }
    }

    pub(crate) fn io(path: impl Into<PathBuf>) -> impl FnOnce(std::io::Error) -> Self {
        move |cause| Self::Io { path: path.into(), cause }
    }
}

impl Failure for Error {
    fn kind(&self) -> ErrorKind {
        match self {
            Self::Input(error) => error.kind(),
            Self::Graph(error) => error.kind(),
            Self::Io { .. } => ErrorKind::Io,
            _ => ErrorKind::Input,
        }
    }
}
