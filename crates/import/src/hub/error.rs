//! What can go wrong, each with its remedy.

use std::io;
use std::path::{Path, PathBuf};

use millstream_io::{ErrorKind, Failure};

/// Why a checkpoint could not be fetched. Each message is complete without its source.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message documents its variant")]
pub enum Error {
    #[error(transparent)]
    Input(#[from] millstream_io::Error),

    #[error("{name:?} is not a hub name; write owner/name or owner/name@revision")]
    Name { name: String },

    #[error("{variable} {problem}")]
    Setting { variable: String, problem: String },

    #[error(
        "the hub does not offer {repo} (HTTP {status}); check the spelling, and if the model is \
         private, set HF_TOKEN to a valid token that can read it"
    )]
    NotFound { repo: String, status: u16 },

    #[error("{repo} has no revision {revision}; name a branch, a tag or a commit, or leave it out")]
    Revision { repo: String, revision: String },

    #[error(
        "{repo} is gated; accept its terms at https://huggingface.co/{repo}, then set HF_TOKEN to a \
         token of that account"
    )]
    Gated { repo: String },

    #[error("{repo} has no config.json; choose a model in the transformers format, not GGUF or an adapter")]
    NoConfig { repo: String },

    #[error(
        "{repo} has neither model.safetensors nor model.safetensors.index.json; choose a model with \
         safetensors weights, or convert this one and pass its folder"
    )]
    NoSafetensors { repo: String },

    #[error("{}: {problem}; try another revision, or delete the file to fetch it again", path.display())]
    Index { path: PathBuf, problem: String },

    #[error(
        "TRANSFORMERS_OFFLINE or HF_HUB_OFFLINE is set, and {missing} of {repo} is not in {}; go online once by unsetting it, \
         or pass a checkpoint folder",
        cache.display()
    )]
    Offline { repo: String, missing: String, cache: PathBuf },

    #[error(
        "cannot fetch {file} from {endpoint}: {cause}; check the network, HTTPS_PROXY, SSL_CERT_FILE and \
         HF_ENDPOINT and run again, or pass a checkpoint folder"
    )]
    Unreachable { endpoint: String, file: String, cause: String },

    #[error(
        "cannot fetch {file}: {problem}; run again, and if that fails too, check HF_ENDPOINT and any proxy"
    )]
    BadReply { file: String, problem: String },

    #[error("{}: {cause}; check the disk's space and permissions, or set HF_HUB_CACHE", path.display())]
    Cache { path: PathBuf, cause: io::Error },
}

/// For `map_err` on an operation on `path`.
pub(crate) fn at(path: &Path) -> impl Fn(io::Error) -> Error {
    move |cause| Error::Cache { path: path.to_owned(), cause }
}

pub(crate) fn bad_reply(file: &str, problem: impl Into<String>) -> Error {
    Error::BadReply { file: file.to_owned(), problem: problem.into() }
}

impl Failure for Error {
    fn kind(&self) -> ErrorKind {
        ErrorKind::Hub
    }
}
