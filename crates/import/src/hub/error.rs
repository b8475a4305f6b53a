//! What can go wrong, each with its remedy.

use std::io;
use std::path::PathBuf;

use millstream_io::{Cancelled, ErrorKind, Failure};

/// Why a checkpoint could not be fetched. Each message is complete without its source, and neither holds a secret.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message documents its variant")]
pub enum Error {
    #[error(transparent)]
    Input(#[from] millstream_io::Error),

    #[error(transparent)]
    Cancelled(#[from] Cancelled),

    #[error(
        "{name:?} is not a hub name; write owner/name or owner/name:QUANT, with perhaps @revision after it"
    )]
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

    #[error(
        "{repo} has no config.json; choose a model in the transformers format, not an adapter, or name one of its \
         GGUF files as in {repo}:Q4_K_M"
    )]
    NoConfig { repo: String },

    #[error("{repo} has {problem}")]
    Quant { repo: String, problem: String },

    #[error(
        "{repo} has neither model.safetensors nor model.safetensors.index.json; choose a model with \
         safetensors weights, or name a GGUF file as in {repo}:Q4_K_M, or convert this one and pass its folder"
    )]
    NoSafetensors { repo: String },

    #[error("{index}: `weight_map` names {shard:.200}, which {problem}; try another revision")]
    Shard { index: PathBuf, shard: String, problem: &'static str },

    #[error(
        "{variable} is set, and {file} of {repo} is not in {cache}, or is damaged; go online once by setting \
         HF_HUB_OFFLINE=0, or pass a checkpoint folder"
    )]
    Offline { variable: &'static str, repo: String, file: String, cache: PathBuf },

    #[error(
        "{file} of {repo} is not in {cache}, or is damaged, and this build cannot download; build with the `hub` \
         feature, or pass a checkpoint folder"
    )]
    NotCached { repo: String, file: String, cache: PathBuf },

    #[error(
        "cannot fetch {file} from {host}: {source}; check the network, HTTPS_PROXY, SSL_CERT_FILE and \
         HF_ENDPOINT and run again, or pass a checkpoint folder"
    )]
    Unreachable { host: String, file: String, source: io::Error },

    #[error("cannot fetch {file} from {host}: the server is busy (HTTP {status}); run again {}", when(*wait_seconds))]
    Busy { host: String, file: String, status: u16, wait_seconds: Option<u64> },

    #[error(
        "cannot fetch {file}: {problem}; run again, and if that fails too, check HF_ENDPOINT and any proxy"
    )]
    BadReply { file: String, problem: String },

    #[error("{path}: {source}; check the disk's space and permissions, or set HF_HUB_CACHE")]
    Cache { path: PathBuf, source: io::Error },
}

fn when(wait_seconds: Option<u64>) -> String {
    wait_seconds
        .filter(|&seconds| seconds > 0)
        .map_or("later".to_owned(), |seconds| format!("in {seconds} s"))
}

impl Failure for Error {
    fn kind(&self) -> ErrorKind {
        match self {
            Self::Input(error) => error.kind(),
            Self::Cancelled(error) => error.kind(),
            Self::Cache { .. } => ErrorKind::Io,
            _ => ErrorKind::Hub,
        }
    }
}
