//! What commands print on stdout.

use std::fmt::Display;
use std::io::{ErrorKind, IsTerminal, Write, stdout};
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};

use clap::Args;
use millstream_runtime::Error;
use serde_json::Value;

pub type Result<T = ()> = std::result::Result<T, Error>;

#[derive(Args)]
pub struct Output {
    /// Print one JSON object instead of text
    #[arg(long)]
    pub json: bool,
}

impl Output {
    /// Prints a command's result in the form that was asked for.
    pub fn report(&self, json: &Value, text: impl Display) -> Result {
        if self.json { print(format_args!("{json}\n")) } else { print(format_args!("{text}\n")) }.map(drop)
    }
}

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
