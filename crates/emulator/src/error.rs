//! Why an emulator cannot start.

use millstream_io::{ErrorKind, Failure};
use millstream_isa::DeviceError;
use millstream_isa::machine::MachineError;

use crate::{Kernels, MAX_THREADS};

#[derive(Debug, thiserror::Error)]
pub(crate) enum StartError {
    #[error(transparent)]
    Machine(MachineError),
    #[error(
        "cannot reserve {bytes} bytes for the emulated {memory}: {source}; lower the context, or choose a smaller machine"
    )]
    Reserve { bytes: u64, memory: &'static str, source: std::io::Error },
    #[error("this processor cannot run the {} kernels; use {}", .0.name(), Kernels::best().name())]
    Kernels(Kernels),
    #[error("threads must be from 1 to {MAX_THREADS}, not {0}")]
    ThreadCount(usize),
    #[error("cannot start {threads} threads: {source}; ask for fewer")]
    Spawn { threads: usize, source: std::io::Error },
}

impl Failure for StartError {
    fn kind(&self) -> ErrorKind {
        match self {
            Self::Machine(_) | Self::Kernels(_) | Self::ThreadCount(_) => ErrorKind::Input,
            Self::Reserve { .. } | Self::Spawn { .. } => ErrorKind::Device,
        }
    }
}

impl From<StartError> for DeviceError {
    fn from(error: StartError) -> Self {
        Self::specific(error)
    }
}
