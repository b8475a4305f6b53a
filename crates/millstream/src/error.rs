//! The library's one error.

use std::fmt;
use std::path::Path;

use millstream_io::{ErrorKind, Failure};

/// What the library's functions return.
pub type Result<T = ()> = std::result::Result<T, Error>;

/// A failure. Its message names the cause and the remedy, and [`kind`](Self::kind) tells programs what happened.
pub struct Error(Box<dyn Failure>);

/// A failure that the facade itself finds.
#[derive(Debug, thiserror::Error)]
#[error("{problem}")]
struct Found {
    kind: ErrorKind,
    problem: String,
}

impl Failure for Found {
    fn kind(&self) -> ErrorKind {
        self.kind
    }
}

impl Error {
    /// What kind of failure it is.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind()
    }

    /// Whether there were more tokens than the context holds.
    pub fn is_context_full(&self) -> bool {
        self.kind() == ErrorKind::ContextFull
    }

    pub(crate) fn new(kind: ErrorKind, problem: impl fmt::Display) -> Self {
        Found { kind, problem: problem.to_string() }.into()
    }

    /// An option or a request that cannot be followed. The problem should end with the remedy.
    pub(crate) fn refusal(problem: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Input, problem)
    }

    pub(crate) fn check_failed(problem: impl fmt::Display) -> Self {
        Self::new(ErrorKind::CheckFailed, problem)
    }

    pub(crate) fn untrusted(problem: impl fmt::Display) -> Self {
        let problem = format!("the measurement cannot be trusted, so there is no verdict: {problem}");
        Self::new(ErrorKind::Untrusted, problem)
    }

    /// Something wrong with a file's contents.
    pub(crate) fn file(path: &Path, problem: impl fmt::Display) -> Self {
        millstream_io::Error::file(path, problem).into()
    }

    /// For `map_err`: the failure to `read` or `write` a path.
    pub(crate) fn io(action: &'static str, path: &Path) -> impl Fn(std::io::Error) -> Self {
        move |cause| millstream_io::Error::io(action, path)(cause).into()
    }

    /// The inner crate's error, if it is of this type.
    pub(crate) fn into_failure(self) -> Box<dyn Failure> {
        self.0
    }

    pub(crate) fn downcast_ref<E: Failure>(&self) -> Option<&E> {
        (&*self.0 as &dyn std::error::Error).downcast_ref()
    }
}

#[doc(hidden)]
impl<E: Failure> From<E> for Error {
    fn from(cause: E) -> Self {
        Self(Box::new(cause))
    }
}

impl fmt::Display for Error {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(&self.0, out)
    }
}

/// The message again, since this is what `main` and `unwrap` print.
impl fmt::Debug for Error {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, out)
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        self.0.source()
    }
}
