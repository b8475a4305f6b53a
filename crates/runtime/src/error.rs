//! Why a compiled model could not be run.

use millstream_image::ProgramKind;
use millstream_io::{Cancelled, ErrorKind, Failure};

use crate::{Context, SettingError};

/// Why a compiled model could not be run.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "the messages are the documentation")]
pub enum Error {
    #[error(
        "the context is full: {needed} positions are needed and there are {}; {}",
        context.positions,
        context.remedy(*needed)
    )]
    ContextFull { needed: usize, context: Context },
    #[error(
        "the context is full: a text of {bytes} bytes needs more than the {} positions that there are; {}",
        context.positions,
        context.remedy(*about)
    )]
    FarTooLong { bytes: usize, about: usize, context: Context },
    #[error("token id {id} is outside the model's vocabulary of {vocabulary}")]
    UnknownToken { id: u32, vocabulary: usize },
    #[error("the prompt has no tokens; give the model something to continue")]
    EmptyPrompt,
    #[error("the image has no {} program for {tokens} tokens", kind.name())]
    NoProgram { kind: ProgramKind, tokens: usize },
    #[error("the `{}` option must {}", .0.setting, .0.requirement)]
    Setting(#[from] SettingError),
    #[error("{file}: {source}; mend it, or download the file again")]
    CheckpointSetting { file: &'static str, source: SettingError },
    #[error("there is no setting {name:?}; use a name of generation_config.json, such as top_p")]
    UnknownSetting { name: String },
    #[error("there are {count} stop strings; give at most {most}")]
    StopStringCount { count: usize, most: usize },
    #[error("a stop string has {bytes} bytes; it must have from 1 to {most}")]
    StopStringLength { bytes: usize, most: usize },
    #[error(
        "the prompt has {tokens} tokens, which leaves no room for a reply within a max_length of {max_length}; raise the `max_length` option"
    )]
    NoRoomForReply { tokens: usize, max_length: usize },
    #[error("cannot choose a token among {count} logits; there must be from 1 to {most}")]
    LogitCount { count: usize, most: usize },
    #[error(
        "cannot choose a token, since a logit is NaN; check the weights, or raise the `precision` option"
    )]
    NanLogit,
    #[error(
        "a logit for position {position} is not finite, though no layer overflows on the emulator; run `verify`"
    )]
    NotFinite { position: usize },
    /// What an [`Inspector`](crate::Inspector) found.
    #[error(transparent)]
    Inspected(Box<dyn Failure>),
    #[error(
        "cannot choose a token, since every logit is minus infinity; suppress fewer tokens, or check the weights"
    )]
    NoPossibleToken,
    #[error(transparent)]
    Text(#[from] millstream_tokenizer::Error),
    #[error(transparent)]
    Device(#[from] millstream_isa::DeviceError),
    #[error(transparent)]
    Io(#[from] millstream_io::Error),
    #[error(transparent)]
    Cancelled(#[from] Cancelled),
}

impl Failure for Error {
    fn kind(&self) -> ErrorKind {
        match self {
            Self::ContextFull { .. } | Self::FarTooLong { .. } => ErrorKind::ContextFull,
            Self::UnknownToken { .. } | Self::EmptyPrompt | Self::NoProgram { .. } => ErrorKind::Input,
            Self::Setting(_)
            | Self::CheckpointSetting { .. }
            | Self::UnknownSetting { .. }
            | Self::StopStringCount { .. }
            | Self::StopStringLength { .. }
            | Self::NoRoomForReply { .. }
            | Self::LogitCount { .. }
            | Self::NoPossibleToken => ErrorKind::Input,
            Self::NanLogit | Self::NotFinite { .. } => ErrorKind::Untrusted,
            Self::Inspected(error) => error.kind(),
            Self::Text(error) => error.kind(),
            Self::Device(error) => error.kind(),
            Self::Io(error) => error.kind(),
            Self::Cancelled(error) => error.kind(),
        }
    }
}
