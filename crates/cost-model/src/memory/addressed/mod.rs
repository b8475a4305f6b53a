//! Models of DRAM that know addresses: banks, rows, refresh, and ports that compete in the controller.

mod banks;
mod chips;
mod controller;
#[cfg(feature = "dramsim3")]
mod dramsim3;
mod interconnect;
mod port;
mod scheduler;
mod wiring;

use millstream_io::{ErrorKind, Failure};

pub use self::chips::Dram;
use self::controller::Controller;
pub use self::interconnect::Interconnect;
pub use self::port::AddressedMemory;

/// A DRAM, and what schedules its commands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DramModel {
    /// Our own controller.
    Banked(Dram),
    /// DRAMsim3, which needs the cargo feature `dramsim3`.
    Dramsim3(Dram),
}

/// Why DRAMsim3 cannot be used.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "the messages are the documentation")]
pub enum DramModelError {
    #[error(
        "this build has no DRAMsim3; choose a `banked` memory, or install cmake and a C++ compiler, and build with the cargo \
         feature `dramsim3`"
    )]
    NotBuilt,
    #[error("cannot hand DRAMsim3 its configuration in a temporary folder: {0}")]
    Configuration(#[from] std::io::Error),
}

impl Failure for DramModelError {
    fn kind(&self) -> ErrorKind {
        match self {
            Self::NotBuilt => ErrorKind::Input,
            Self::Configuration(_) => ErrorKind::Io,
        }
    }
}

impl DramModel {
    /// The chips.
    pub fn dram(self) -> Dram {
        let (Self::Banked(dram) | Self::Dramsim3(dram)) = self;
        dram
    }

    fn controller(self) -> Result<Box<dyn Controller>, DramModelError> {
        match self {
            Self::Banked(dram) => Ok(Box::new(scheduler::Scheduler::new(dram.chips()))),
            #[cfg(feature = "dramsim3")]
            Self::Dramsim3(dram) => Ok(Box::new(dramsim3::Dramsim3::new(dram)?)),
            #[cfg(not(feature = "dramsim3"))]
            Self::Dramsim3(_) => Err(DramModelError::NotBuilt),
        }
    }
}
