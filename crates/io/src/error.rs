//! What kinds of failure there are, and those of files.

use std::fmt::Display;
use std::path::{Path, PathBuf};

/// What kind of failure an error is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A file, an option or a request cannot be used as it is.
    Input,
    /// There are more tokens than the context holds.
    ContextFull,
    /// The system refused to read or write a file, or a file changed while it was in use.
    Io,
    /// The hub could not be reached, or did not give what was asked for.
    Hub,
    /// A device could not be started, or stopped at a fault.
    Device,
    /// A check ran and failed.
    CheckFailed,
    /// The numbers that came out cannot be right, so there is no result.
    Untrusted,
    /// The observer asked for the work to end.
    Cancelled,
    /// Millstream has a bug.
    Internal,
}

/// An error of any Millstream crate.
///
/// Its message names the cause and the remedy. It calls an option "the `context` option", and never by a flag:
/// the command line respells that where it prints the message.
pub trait Failure: std::error::Error + Send + Sync + 'static {
    /// What kind of failure it is.
    fn kind(&self) -> ErrorKind;
}

impl std::error::Error for Box<dyn Failure> {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        (**self).source()
    }
}

/// A file that cannot be read or written, or whose contents cannot be used.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "the messages are the documentation")]
pub enum Error {
    #[error("cannot {action} {path}: {source}{}", remedy(source))]
    Io { action: &'static str, path: PathBuf, source: std::io::Error },
    #[error("{path}: {problem}")]
    File { path: PathBuf, problem: String },
    #[error(
        "{path} was changed while it was in use; start again, and replace such a file by renaming a new one over it (`mv`, not `cp`)"
    )]
    Changed { path: PathBuf },
}

fn remedy(cause: &std::io::Error) -> &'static str {
    use std::io::ErrorKind::{FileTooLarge, NotFound, PermissionDenied, QuotaExceeded, StorageFull};
    match cause.kind() {
        NotFound | PermissionDenied => "; check the path and its permissions",
        StorageFull | QuotaExceeded => "; free some space, or choose another place",
        FileTooLarge => "; raise the limit that `ulimit -f` shows, or choose another file system",
        _ => "",
    }
}

impl Error {
    /// Something wrong with a file's contents. The problem should end with the remedy.
    pub fn file(path: &Path, problem: impl Display) -> Self {
        Self::File { path: path.to_owned(), problem: problem.to_string() }
    }

    /// For `map_err`: the failure to `read` or `write` a path.
    pub fn io(action: &'static str, path: &Path) -> impl Fn(std::io::Error) -> Self {
        move |source| Self::Io { action, path: path.to_owned(), source }
    }
}

impl Failure for Error {
    fn kind(&self) -> ErrorKind {
        match self {
            Self::Io { source, .. }
                if source.get_ref().is_some_and(|cause| cause.is::<crate::Cancelled>()) =>
            {
                ErrorKind::Cancelled
            }
            Self::Io { .. } | Self::Changed { .. } => ErrorKind::Io,
            Self::File { .. } => ErrorKind::Input,
        }
    }
}
