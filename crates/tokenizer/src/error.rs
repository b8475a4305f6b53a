//! What can go wrong, each with its remedy.

use std::path::PathBuf;

use millstream_io::{ErrorKind, Failure};

use crate::MessageError;

/// Why text could not be prepared. Each message is complete without its source.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message documents its variant")]
pub enum Error {
    #[error(transparent)]
    Input(#[from] millstream_io::Error),

    #[error("tokenizer.json: {problem}: {source}; download it again")]
    TokenizerJson { problem: &'static str, source: Box<dyn std::error::Error + Send + Sync> },

    #[error("the added tokens cannot be searched for: {0}; list fewer in tokenizer_config.json")]
    AddedTokens(#[source] aho_corasick::BuildError),

    #[error(
        "a message has the control token {token:?}, which this tokenizer cannot spell as text; remove it"
    )]
    ControlToken { token: String },

    #[error("the checkpoint has neither tokenizer.json nor tiktoken.model; copy one from the original model")]
    NoTokenizer,

    #[error(
        "the checkpoint has no chat template; continue plain text with the `raw` option, or choose an instruct model"
    )]
    NoTemplate,

    /// The template called `raise_exception`, so the messages are at fault.
    #[error("the chat template refuses these messages: {reason}")]
    Refused { reason: String },

    #[error("the chat template in {file} failed: {problem}; mend it, or do without it by the `raw` option")]
    Template { file: &'static str, problem: String },

    #[error("the message {0}")]
    Message(#[from] MessageError),

    #[error("message {number} {source}")]
    ListedMessage { number: usize, source: MessageError },

    #[error("there is no list of messages; write an array like [{example}]")]
    NoMessages { example: &'static str },

    #[error("{path}: {source}")]
    MessagesFile { path: PathBuf, source: Box<Error> },

    #[error("the chat template has no variable {name:?} that can be set; leave it out")]
    Variable { name: String },
}

pub(crate) fn in_file(file: &str, problem: impl Into<String>) -> Error {
    millstream_io::Error::file(file.as_ref(), problem.into()).into()
}

/// For a value of the wrong kind.
pub(crate) fn bad_field(file: &str, field: &str, expected: &str) -> Error {
    in_file(file, format!("{field} must be {expected}; mend it, or download the file again"))
}

impl Failure for Error {
    fn kind(&self) -> ErrorKind {
        match self {
            Self::Input(error) => error.kind(),
            _ => ErrorKind::Input,
        }
    }
}
