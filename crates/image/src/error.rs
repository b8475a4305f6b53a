//! Why an image or a program cannot be opened.

use std::path::PathBuf;

use millstream_io::{ErrorKind, Failure};

pub(crate) type Result<T = ()> = std::result::Result<T, Error>;

/// Why an image or a program cannot be opened.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "the messages are the documentation")]
pub enum Error {
    #[error("{path}: {problem}")]
    Unusable { path: PathBuf, problem: String },
    #[error("{path}: {source}")]
    Flawed { path: PathBuf, source: Flaw },
    #[error(transparent)]
    Io(#[from] millstream_io::Error),
    #[error(transparent)]
    Device(#[from] millstream_isa::DeviceError),
}

/// What is wrong with an image's bytes.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "the messages are the documentation")]
pub enum Flaw {
    #[error("this is not a Millstream image; make one with `millstream compile -o`")]
    NotAnImage,
    #[error("the image is truncated at {bytes} bytes; compile the image again")]
    Truncated { bytes: usize },
    #[error(
        "the image's {what} is version {found}, but this Millstream reads 1 to {newest}; upgrade it or compile the image again"
    )]
    Version { what: &'static str, found: u32, newest: u32 },
    #[error("the image is truncated or damaged: it has {found} of {stated} bytes; compile the image again")]
    Length { found: usize, stated: u64 },
    #[error("the image is damaged: its checksum does not match; compile the image again")]
    Checksum,
    #[error("the image's description is damaged ({0}); compile the image again")]
    Description(#[from] serde_json::Error),
    #[error("the image's description contradicts itself; compile the image again")]
    Contradiction,
    #[error(
        "the image needs the {what} `{name}`, which this Millstream lacks; upgrade it or compile the image again"
    )]
    Unknown { what: &'static str, name: String },
}

impl Failure for Error {
    fn kind(&self) -> ErrorKind {
        match self {
            Self::Unusable { .. } | Self::Flawed { .. } | Self::Device(_) => ErrorKind::Input,
            Self::Io(error) => error.kind(),
        }
    }
}
