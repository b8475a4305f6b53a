//! Why a program has no timing.

use millstream_io::{Cancelled, ErrorKind, Failure};
use millstream_isa::Fault;

use crate::simulator::STUCK_CYCLES;

/// Why a program has no timing.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum TimingError {
    /// A device would stop it.
    #[error("the device would stop at {0}")]
    Fault(#[from] Fault),
    /// Nothing worked for millions of cycles.
    #[error(
        "the simulated machine made no progress at instruction {0} for {STUCK_CYCLES} cycles; check its memory's rates"
    )]
    Stuck(usize),
    /// A count has reached [`u64::MAX`], where every sum here stops.
    #[error(
        "the count of {0} does not fit in 64 bits, so there is no result; time less work, or check the machine's rates"
    )]
    Overflow(&'static str),
    /// The observer ended the simulation.
    #[error("{}", Cancelled)]
    Cancelled,
}

impl TimingError {
    /// Refuses a count whose sum has saturated.
    pub fn check_count(what: &'static str, count: u64) -> Result<u64, Self> {
        if count == u64::MAX { Err(Self::Overflow(what)) } else { Ok(count) }
    }
}

impl From<Cancelled> for TimingError {
    fn from(_: Cancelled) -> Self {
        Self::Cancelled
    }
}

impl Failure for TimingError {
    fn kind(&self) -> ErrorKind {
        match self {
            Self::Fault(_) | Self::Stuck(_) => ErrorKind::Input,
            Self::Overflow(_) => ErrorKind::Untrusted,
            Self::Cancelled => ErrorKind::Cancelled,
        }
    }
}
