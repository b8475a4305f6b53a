//! The lines of a conversation, from a terminal or from a pipe.

use std::io::{BufRead, IsTerminal, Read, stdin};
use std::path::Path;

use rustyline::DefaultEditor;
use rustyline::error::ReadlineError;

use crate::{Error, Result};

/// As much as a file of messages may hold.
const LINE_MIB: usize = 8;
const INPUT: &str = "standard input";

pub enum Lines {
    Typed(Box<DefaultEditor>),
    Piped { number: usize },
}

impl Lines {
    pub fn open() -> Result<Self> {
        if stdin().is_terminal() {
            Ok(Self::Typed(Box::new(DefaultEditor::new().map_err(unreadable)?)))
        } else {
            Ok(Self::Piped { number: 0 })
        }
    }

    /// Whether someone is there to put a mistake right.
    pub fn are_typed(&self) -> bool {
        matches!(self, Self::Typed(_))
    }

    /// The next line without its end, until the input ends.
    pub fn read(&mut self) -> Result<Option<String>> {
        match self {
            Self::Typed(editor) => read_typed(editor),
            Self::Piped { number } => {
                *number += 1;
                read_piped(*number)
            }
        }
    }
}

fn read_typed(editor: &mut DefaultEditor) -> Result<Option<String>> {
    match editor.readline("> ") {
        Ok(line) => editor.add_history_entry(&line).map(|_| Some(line)).map_err(unreadable),
        Err(ReadlineError::Eof | ReadlineError::Interrupted) => Ok(None),
        Err(error) => Err(unreadable(error)),
    }
}

fn read_piped(number: usize) -> Result<Option<String>> {
    let refuse = |problem: String| Error::file(Path::new(INPUT), format_args!("line {number} {problem}"));
    let limit = LINE_MIB << 20;
    let mut bytes = Vec::new();
    let mut input = stdin().lock().take(limit as u64 + 1);
    if input.read_until(b'\n', &mut bytes).map_err(Error::io("read", Path::new(INPUT)))? == 0 {
        return Ok(None);
    }
    let line = bytes.strip_suffix(b"\n").unwrap_or(&bytes);
    if line.len() > limit {
        return Err(refuse(format!("is over the limit of {LINE_MIB} MiB; give one message on each line")));
    }
    let line =
        str::from_utf8(line).map_err(|_| refuse("is not UTF-8; convert the text to that".to_owned()))?;
    Ok(Some(line.strip_suffix('\r').unwrap_or(line).trim_start_matches('\u{feff}').to_owned()))
}

fn unreadable(error: ReadlineError) -> Error {
    Error::refusal(format!("cannot read from the terminal: {error}"))
}
