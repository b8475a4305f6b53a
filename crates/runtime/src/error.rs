//! Everything that can go wrong between a model's name and its text.

use std::path::{Path, PathBuf};

/// A failure, worded for the person who has to fix it.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "the messages are the documentation")]
pub enum Error {
    #[error("cannot {action} {path}: {cause}")]
    Io { action: &'static str, path: PathBuf, cause: std::io::Error },
    #[error("{path}: {problem}")]
    File { path: PathBuf, problem: String },
    #[error(
        "the context is full: {needed} positions are needed and there are {context}; shorten the text or raise --context"
    )]
    ContextFull { needed: usize, context: usize },
    #[error(
        "the context is full: a text of {bytes} bytes needs far more than the {context} positions that there are; shorten it or raise --context"
    )]
    FarTooLong { bytes: usize, context: usize },
    #[error("token id {id} is outside the model's vocabulary of {vocabulary}")]
    UnknownToken { id: u32, vocabulary: usize },
    #[error("the prompt has no tokens; give the model something to continue")]
    EmptyPrompt,
    #[error("{0}")]
    Request(String),
    /// A check ran and failed.
    #[error("{0}")]
    CheckFailed(String),
    #[error("the measurement cannot be trusted, so there is no verdict: {0}")]
    Untrusted(String),
    #[error(transparent)]
    Input(#[from] millstream_input::Error),
    #[error(transparent)]
    Hub(#[from] millstream_hub::Error),
    #[error(transparent)]
    Model(#[from] millstream_model::Error),
    #[error(transparent)]
    Compile(#[from] millstream_compiler::CompileError),
    #[error(transparent)]
    Text(#[from] millstream_text::Error),
    #[error(transparent)]
    Device(#[from] millstream_isa::DeviceError),
}

impl Error {
    /// Whether there were more tokens than the context holds.
    pub fn is_context_full(&self) -> bool {
        matches!(self, Self::ContextFull { .. } | Self::FarTooLong { .. })
    }

    /// Something wrong with a file's contents. The problem should end with the remedy.
    pub fn file(path: &Path, problem: impl std::fmt::Display) -> Self {
        Self::File { path: path.to_owned(), problem: problem.to_string() }
    }

    /// For `map_err`: the failure to `read` or `write` a path.
    pub fn io(action: &'static str, path: &Path) -> impl Fn(std::io::Error) -> Self {
        move |cause| Self::Io { action, path: path.to_owned(), cause }
    }
}
