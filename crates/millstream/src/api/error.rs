//! The library's one error.

use std::fmt;

use millstream_runtime::Error as Cause;

/// What the library's functions return.
pub type Result<T> = std::result::Result<T, Error>;

/// A failure. Its message names the cause and the remedy, and calls an option by the command line's flag for it.
pub struct Error(Box<Cause>);

impl Error {
    /// Whether there were more tokens than the context holds.
    pub fn is_context_full(&self) -> bool {
        self.0.is_context_full()
    }

    pub(super) fn new(cause: impl Into<Cause>) -> Self {
        Self(Box::new(cause.into()))
    }

    pub(super) fn refusal(problem: impl fmt::Display) -> Self {
        Self::new(Cause::Request(problem.to_string()))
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

impl std::error::Error for Error {}
