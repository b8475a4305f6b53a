//! Why there is no measurement.

use std::path::PathBuf;

use millstream_io::{Cancelled, ErrorKind, Failure};

use crate::{Contract, Invalid, RecordError};

/// Why there is no measurement, or why one fails its contract.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "the messages are the documentation")]
pub enum Error {
    #[error("{contract} refuses this model {reasons}")]
    Refused { contract: String, reasons: String },
    #[error("{}", refusals.join("\n"))]
    SomeRefused { refusals: Vec<String> },
    #[error("the measurement cannot be trusted, so there is no verdict: {0}")]
    Untrusted(#[from] Invalid),
    #[error(
        "the `contract` option {name} is neither a file nor one of {}",
        Vec::from_iter(Contract::named().map(|contract| contract.name)).join(", ")
    )]
    UnknownContract { name: String },
    #[error("{contract}: it limits only routes, and this model has no experts; add another limit")]
    NoRoutes { contract: String },
    #[error("the `window` option is {length}, but this model allows from 2 to {most}")]
    Window { length: usize, most: usize },
    #[error("the `positions` option is {positions}, but must be from 1 to {most}")]
    Positions { positions: usize, most: usize },
    #[error(
        "a window of {window} tokens does not fit the context of {context}; lower the `window` option, or compile \
         with more for the `context` option"
    )]
    WindowBeyondContext { window: usize, context: usize },
    #[error("the `bits` option is {bits}, but must be above 0 and below the baseline's {most:.4}")]
    Bits { bits: f64, most: f64 },
    #[error("the `calibration_windows` option is {windows}, but must be from 1 to {most}")]
    CalibrationWindows { windows: usize, most: usize },
    #[error("the `margin` option is {margin}, but must be a share from 0 up to, but not, 1")]
    Margin { margin: f64 },
    #[error(
        "the image was not compiled from that checkpoint as it is now; name its own with the `baseline` option"
    )]
    OtherCheckpoint,
    #[error("{text}: line {line}: {source}")]
    Record { text: String, line: usize, source: RecordError },
    #[error(
        "{text}: the text has {tokens} tokens, but scoring {positions} positions in the second halves of windows of \
         {window} needs {needed}; give a longer text or lower the `positions` option"
    )]
    TooShortToScore { text: String, tokens: usize, positions: usize, window: usize, needed: usize },
    #[error(
        "{text}: the text has {tokens} tokens, but calibration needs at least {least}, and uses up to {most}; \
         give a longer text"
    )]
    TooShortToCalibrate { text: String, tokens: usize, least: usize, most: usize },
    #[error(
        "{text}: the records have {found} positions to score in {}, not {positions}; give more records or lower \
         the `positions` option",
        if *assistant_only { "the assistant's replies" } else { "the second halves of their windows" }
    )]
    TooFewToScore { text: String, found: usize, positions: usize, assistant_only: bool },
    #[error(
        "{text}: the `assistant_only` option needs records of `messages` in which the assistant answers a user, and \
         this text has none; give conversations, or leave the option out"
    )]
    NoReplies { text: String },
    #[error("{first} and {second} are the same text; give it once")]
    SameText { first: String, second: String },
    /// With a contract to be `judged`, this is a verdict that is withheld.
    #[error(
        "{first} and {second} share a passage; the calibration, selection and held-out texts must be disjoint"
    )]
    SharedPassage { first: String, second: String, judged: bool },
    #[error(
        "cannot keep the baseline's {bytes} bytes of logits in the cache ({source}); free some disk, or set \
         MILLSTREAM_CACHE"
    )]
    Recording { bytes: u64, source: std::io::Error },
    #[error("{path}: {source}; delete this file")]
    Journal { path: PathBuf, source: serde_json::Error },
    #[error(transparent)]
    Timing(Box<dyn Failure>),
    #[error(transparent)]
    Io(#[from] millstream_io::Error),
    #[error(transparent)]
    Graph(#[from] millstream_graph::Error),
    #[error(transparent)]
    Fit(#[from] millstream_quantize::Error),
    #[error("the image's precision map is damaged ({0}); compile the image again")]
    Map(#[from] millstream_quantize::MapError),
    #[error(transparent)]
    Image(#[from] millstream_image::Error),
    #[error(transparent)]
    ReadBack(#[from] millstream_compiler::ReadBackError),
    #[error(transparent)]
    Compile(#[from] millstream_compiler::CompileError),
    #[error(transparent)]
    Link(#[from] millstream_compiler::LinkError),
    #[error(transparent)]
    Text(#[from] millstream_tokenizer::Error),
    #[error(transparent)]
    Run(#[from] millstream_runtime::Error),
    #[error(transparent)]
    Machine(#[from] millstream_isa::machine::MachineError),
    #[error(transparent)]
    Device(#[from] millstream_isa::DeviceError),
    #[error(transparent)]
    Cancelled(#[from] Cancelled),
}

impl Failure for Error {
    fn kind(&self) -> ErrorKind {
        match self {
            Self::Refused { .. } | Self::SomeRefused { .. } => ErrorKind::CheckFailed,
            Self::Untrusted(_) | Self::SharedPassage { judged: true, .. } => ErrorKind::Untrusted,
            Self::UnknownContract { .. }
            | Self::NoRoutes { .. }
            | Self::Window { .. }
            | Self::Positions { .. }
            | Self::WindowBeyondContext { .. }
            | Self::Bits { .. }
            | Self::CalibrationWindows { .. }
            | Self::Margin { .. }
            | Self::OtherCheckpoint
            | Self::Record { .. }
            | Self::TooShortToScore { .. }
            | Self::TooShortToCalibrate { .. }
            | Self::TooFewToScore { .. }
            | Self::NoReplies { .. }
            | Self::SameText { .. }
            | Self::SharedPassage { judged: false, .. } => ErrorKind::Input,
            Self::Recording { .. } | Self::Journal { .. } => ErrorKind::Io,
            Self::Timing(error) => error.kind(),
            Self::Io(error) => error.kind(),
            Self::Graph(error) => error.kind(),
            Self::Fit(error) => error.kind(),
            Self::Map(error) => error.kind(),
            Self::Image(error) => error.kind(),
            Self::ReadBack(error) => error.kind(),
            Self::Compile(error) => error.kind(),
            Self::Link(error) => error.kind(),
            Self::Text(error) => error.kind(),
            Self::Run(error) => error.kind(),
            Self::Machine(error) => error.kind(),
            Self::Device(error) => error.kind(),
            Self::Cancelled(error) => error.kind(),
        }
    }
}
