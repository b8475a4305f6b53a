//! Why some work, or some design, has no profile.

use millstream_compiler::CompileError;
use millstream_cost_model::{DramModelError, TimingError};
use millstream_image::{MAX_CONTEXT, ProgramKind};
use millstream_io::{Cancelled, ErrorKind, Failure};
use millstream_isa::machine::MachineError;

/// Why some work has no profile.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "the messages are the documentation")]
pub enum ProfileError {
    #[error(
        "{needed} positions are needed, but the context is {context}; ask for fewer, or raise the `context` option"
    )]
    Context { needed: usize, context: usize },
    #[error("{needed} positions are needed, but a cache has at most {MAX_CONTEXT}; ask for fewer")]
    PositionLimit { needed: usize },
    #[error("the model has no {} program for {rows} tokens on this machine; raise `scratchpad.bytes`", .kind.name())]
    NoProgram { kind: ProgramKind, rows: usize },
    #[error("cannot write the trace: {0}")]
    Trace(#[from] std::io::Error),
    #[error(
        "the models of DRAM that know addresses serve one engine alone; use the `memory` option fast with `{0}`"
    )]
    SharedMemory(&'static str),
    #[error(transparent)]
    Dram(#[from] DramModelError),
    #[error("while trying {settings}: {source}")]
    Change { settings: String, source: Box<DesignError> },
    #[error(transparent)]
    Timing(#[from] TimingError),
}

impl From<Cancelled> for ProfileError {
    fn from(cancelled: Cancelled) -> Self {
        Self::Timing(cancelled.into())
    }
}

impl Failure for ProfileError {
    fn kind(&self) -> ErrorKind {
        match self {
            Self::Context { .. } | Self::PositionLimit { .. } => ErrorKind::ContextFull,
            Self::NoProgram { .. } | Self::SharedMemory(_) => ErrorKind::Input,
            Self::Trace(_) => ErrorKind::Io,
            Self::Dram(error) => error.kind(),
            Self::Change { source, .. } => source.kind(),
            Self::Timing(error) => error.kind(),
        }
    }
}

/// Why a model has no profile on some design.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "the messages are the documentation")]
pub enum DesignError {
    #[error(transparent)]
    Machine(#[from] MachineError),
    #[error(transparent)]
    Compile(#[from] CompileError),
    #[error(transparent)]
    Profile(#[from] ProfileError),
}

impl DesignError {
    /// Whether it tells of the design, so that others are still worth a try. A bug or a cancellation does not.
    pub(crate) fn is_of_design(&self) -> bool {
        matches!(self.kind(), ErrorKind::Input | ErrorKind::ContextFull | ErrorKind::Untrusted)
    }
}

impl Failure for DesignError {
    fn kind(&self) -> ErrorKind {
        match self {
            Self::Machine(error) => error.kind(),
            Self::Compile(error) => error.kind(),
            Self::Profile(error) => error.kind(),
        }
    }
}
