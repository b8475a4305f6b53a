//! What commands print on stdout.

use std::fmt::Display;
use std::io::{ErrorKind, Write, stdout};
use std::path::Path;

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

/// Prints at once. Returns whether anyone is still reading: a pipe that has been closed is no error.
pub fn print(text: impl Display) -> Result<bool> {
    let mut out = stdout().lock();
    match out.write_all(text.to_string().as_bytes()).and_then(|()| out.flush()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(false),
        result => result.map(|()| true).map_err(Error::io("write", Path::new("standard output"))),
    }
}
