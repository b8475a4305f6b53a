//! Standard output, which progress must not write over.

use std::fmt::Display;
use std::io::{ErrorKind, IsTerminal, Write, stdout};
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::{Error, Result};

static WITHIN_LINE: AtomicBool = AtomicBool::new(false);

/// Whether a terminal shows a line that [`print`] has not ended.
pub fn is_within_line() -> bool {
    WITHIN_LINE.load(Ordering::Relaxed) && stdout().is_terminal()
}

/// Prints at once. Returns whether anyone is still reading: a pipe that has been closed is no error.
pub fn print(text: impl Display) -> Result<bool> {
    let (mut out, text) = (stdout().lock(), text.to_string());
    text.chars().next_back().inspect(|&last| WITHIN_LINE.store(last != '\n', Ordering::Relaxed));
    match out.write_all(text.as_bytes()).and_then(|()| out.flush()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(false),
        result => result.map(|()| true).map_err(Error::io("write", Path::new("standard output"))),
    }
}
