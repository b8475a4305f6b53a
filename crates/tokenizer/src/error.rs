//! What can go wrong, each with its remedy.

use millstream_io::{ErrorKind, Failure};

/// Why text could not be prepared or a token chosen. Each message is complete without its source.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message documents its variant")]
pub enum Error {
    #[error(transparent)]
    Input(#[from] millstream_io::Error),

    #[error("{file}: {problem}")]
    File { file: String, problem: String },

    #[error("the checkpoint has neither tokenizer.json nor tiktoken.model; copy one from the original model")]
    NoTokenizer,

    #[error(
        "the checkpoint has no chat template; use --raw to continue plain text, or choose an instruct model"
    )]
    NoTemplate,

    /// The template called `raise_exception`, so the messages are at fault.
    #[error("the chat template refuses these messages: {reason}")]
    Refused { reason: String },

    #[error("the chat template in {file} failed: {problem}; mend it, or use --raw to do without it")]
    Template { file: &'static str, problem: String },

    #[error("the message {problem}")]
    Message { problem: String },

    #[error("the chat template has no variable {name:?} that can be set; leave it out")]
    Variable { name: String },

    #[error("{setting} is {value}; it must be {range}")]
    Sampling { setting: &'static str, value: f32, range: &'static str },

    #[error("cannot choose a token: {problem}; check the weights, or try a higher --precision")]
    Logits { problem: String },
}

pub(crate) fn in_file(file: &str, problem: impl Into<String>) -> Error {
    Error::File { file: file.to_owned(), problem: problem.into() }
}

/// For a value of the wrong kind.
pub(crate) fn bad_field(file: &str, field: &str, expected: &str) -> Error {
    in_file(file, format!("{field} must be {expected}; mend it, or download the file again"))
}

impl Failure for Error {
    fn kind(&self) -> ErrorKind {
        ErrorKind::Input
    }
}
