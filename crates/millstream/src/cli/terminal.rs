//! Standard output, which progress must not write over.

use std::fmt::Display;
use std::io::{ErrorKind, IsTerminal, Write, stderr, stdout};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};

use clap::ArgMatches;

use crate::{Error, Result, is_standard_output};

/// The arguments that name a file to write.
const OUTPUTS: [&str; 4] = ["out", "per_token", "trace", "waveform"];

/// Whether one of those is standard output.
static IS_TAKEN: AtomicBool = AtomicBool::new(false);
static WITHIN_LINE: AtomicBool = AtomicBool::new(false);

/// If a command writes a file to standard output, what it would print goes to stderr instead.
pub fn make_way_for_outputs(arguments: &ArgMatches) -> Result {
    let outputs = OUTPUTS.iter().filter_map(|id| arguments.try_get_one::<PathBuf>(id).ok()?);
    let Some(output) = outputs.into_iter().find(|output| is_standard_output(output)) else {
        return Ok(());
    };
    if matches!(arguments.try_get_one("json"), Ok(Some(true))) {
        return Err(Error::file(
            output,
            "this is standard output, where --json prints; write to a file, or drop --json",
        ));
    }
    IS_TAKEN.store(true, Ordering::Relaxed);
    Ok(())
}

/// Whether a terminal shows a line that [`print`] has not ended.
pub fn is_within_line() -> bool {
    WITHIN_LINE.load(Ordering::Relaxed) && stdout().is_terminal()
}

/// Prints at once. Returns whether anyone is still reading: a pipe that has been closed is no error.
pub fn print(text: impl Display) -> Result<bool> {
    let text = text.to_string();
    let mut out: Box<dyn Write> =
        if IS_TAKEN.load(Ordering::Relaxed) { Box::new(stderr()) } else { Box::new(stdout().lock()) };
    text.chars().next_back().inspect(|&last| WITHIN_LINE.store(last != '\n', Ordering::Relaxed));
    match out.write_all(text.as_bytes()).and_then(|()| out.flush()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(false),
        result => result.map(|()| true).map_err(Error::io("write", Path::new("standard output"))),
    }
}
