//! Why a sweep cannot run, and why one that has run is no answer.

use std::path::PathBuf;

use millstream_io::{Cancelled, ErrorKind, Failure};

use super::MAX_POINTS;
use super::schema::SWEEP_VERSION;
use crate::DesignError;

/// A sweep that cannot run, or go on.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "the messages are the documentation")]
pub enum SweepError {
    #[error("a model is given twice; keep one")]
    RepeatedModel,
    #[error("`{0}` is varied twice; give all its values to the `vary` option at once")]
    VariedTwice(&'static str),
    #[error("`context` sets the position too; vary only one of them")]
    ContextAndPosition,
    #[error("the sweep has {0} points, but the limit is {MAX_POINTS}; vary fewer values")]
    TooManyPoints(usize),
    #[error(
        "the `shard` option is {0}, but must be I/N such as 2/8, with I at most N and N from 1 to {MAX_POINTS}"
    )]
    Shard(String),
    #[error("{0}: the sweep would replace this file; move it, or give another folder")]
    ForeignFile(PathBuf),
    #[error("{0}: another run of this shard is writing it; wait for that, or change the `shard` option")]
    Busy(PathBuf),
    #[error(
        "{path}: `version` is {version}, but this Millstream reads up to version {SWEEP_VERSION}; upgrade it"
    )]
    LaterVersion { path: PathBuf, version: u64 },
    #[error(
        "{path}: it belongs to a sweep that differs in `{field}`; repeat that one's command, or give another folder"
    )]
    OtherSweep { path: PathBuf, field: String },
    #[error("{0}: its first line is damaged; delete the file, and its work is done again")]
    DamagedHeading(PathBuf),
    #[error("{path}: line {line} is damaged; delete that line, and its work is done again")]
    DamagedLine { path: PathBuf, line: usize },
    #[error(transparent)]
    File(#[from] millstream_io::Error),
    #[error(transparent)]
    Point(#[from] DesignError),
    #[error(transparent)]
    Cancelled(#[from] Cancelled),
}

impl Failure for SweepError {
    fn kind(&self) -> ErrorKind {
        match self {
            Self::File(error) => error.kind(),
            Self::Point(error) => error.kind(),
            Self::Cancelled(error) => error.kind(),
            _ => ErrorKind::Input,
        }
    }
}

/// Why a sweep's results are no answer, though its files are written.
#[derive(Clone, Debug, thiserror::Error)]
#[allow(missing_docs, reason = "the messages are the documentation")]
pub enum Shortfall {
    #[error("no point of the sweep can work for {}, and {table} says why of each. The first: {reason}", models.join(" or "))]
    NeverWorks { models: Vec<String>, reason: String, table: PathBuf },
    #[error(
        "{count} of the sweep's points cannot be counted, and {table} says which. The first, of {model}: {reason}"
    )]
    Uncounted { count: usize, model: String, reason: String, table: PathBuf },
}

impl Failure for Shortfall {
    fn kind(&self) -> ErrorKind {
        match self {
            Self::NeverWorks { .. } => ErrorKind::Input,
            Self::Uncounted { .. } => ErrorKind::Untrusted,
        }
    }
}
