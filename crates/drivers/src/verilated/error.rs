//! Why the RTL cannot be built, or its simulation cannot go on.

use std::io;
use std::path::PathBuf;
use std::process::ExitStatus;

use millstream_io::{ErrorKind, Failure};
use millstream_isa::DeviceError;
use millstream_isa::machine::{MachineError, UnsupportedKey};

use crate::verilated::INSTALL;

pub(crate) const MAKE_ROOM: &str =
    "free some space, or set MILLSTREAM_CACHE and TMPDIR to folders that have it";

#[derive(Debug, thiserror::Error)]
pub(crate) enum BuildError {
    #[error(transparent)]
    Machine(MachineError),
    #[error("the RTL cannot be built for this machine: {}", Vec::from_iter(.0.iter().map(ToString::to_string)).join("; "))]
    Keys(Vec<UnsupportedKey>),
    #[error(
        "the board top cannot be built for this machine: `sequencer.address_bits` is {bits}, but must be at most {most}"
    )]
    AddressBits { bits: u64, most: u64 },
    #[error("cannot read {path}: {source}; give a copy of the folder `rtl`")]
    Source { path: PathBuf, source: io::Error },
    #[error("cannot build the RTL in {folder}: {source}; {}", remedy(source))]
    Folder { folder: PathBuf, source: io::Error },
    #[error(
        "cannot use the RTL in {cache}; set TMPDIR to a folder that lets programs run, that no other user can change, and \
         whose path has no spaces or signs"
    )]
    NoWorkFolder { cache: PathBuf },
    #[error("cannot keep the RTL's build: {0}; or set MILLSTREAM_CACHE to a folder of your own")]
    Store(#[source] millstream_io::Error),
    #[error("`verilator` is not on the PATH; {INSTALL}")]
    NoVerilator,
    #[error("cannot run `verilator`: {0}")]
    Spawn(#[source] io::Error),
    #[error("Verilator ended with {status}: {explanation}")]
    Verilator { status: ExitStatus, explanation: String },
    #[error(
        "the RTL's build does not load: {source}; see that the disk of {cache} has room and lets programs run"
    )]
    Load { cache: PathBuf, source: libloading::Error },
}

fn remedy(cause: &io::Error) -> &'static str {
    match cause.kind() {
        io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => MAKE_ROOM,
        _ => "set MILLSTREAM_CACHE to a folder that can be written",
    }
}

impl Failure for BuildError {
    fn kind(&self) -> ErrorKind {
        match self {
            Self::Machine(_) | Self::Keys(_) | Self::AddressBits { .. } => ErrorKind::Input,
            Self::Source { .. } | Self::Folder { .. } | Self::Store(_) => ErrorKind::Io,
            _ => ErrorKind::Device,
        }
    }
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum SimulationError {
    #[error("cannot write {path}: {source}; free some space, or narrow the `waveform_cycles` option")]
    Waveform { path: PathBuf, source: io::Error },
    #[error("the RTL cannot go on: {0}")]
    Bug(#[from] HardwareBug),
}

/// A rule that the simulated hardware has broken.
#[derive(Debug, thiserror::Error)]
pub(crate) enum HardwareBug {
    #[error("the core stays busy after its reset")]
    StaysBusy,
    #[error("an assertion failed in cycle {0}")]
    Assertion(u64),
    #[error("it reports the unknown fault {0}")]
    UnknownFault(u8),
    #[error("a burst of {bytes} bytes at {address} is empty, too long or outside DRAM")]
    BadBurst { address: u64, bytes: u64 },
    #[error("the beats of the burst at {0} do not match its length")]
    BadBeats(u64),
    #[error("a write at {0} lies outside the writable part of DRAM")]
    StrayWrite(u64),
    #[error("a burst at {0:#x} strays outside the driver's pages")]
    StrayBurst(u64),
    #[error("a write was under way when the pages were given back")]
    LateWrite,
    #[error("an access to register {0:#x} was answered too early")]
    EarlyAnswer(usize),
    #[error("register {0:#x} does not answer")]
    NoAnswer(usize),
}

impl Failure for SimulationError {
    fn kind(&self) -> ErrorKind {
        match self {
            Self::Waveform { .. } => ErrorKind::Io,
            Self::Bug(_) => ErrorKind::Device,
        }
    }
}

impl From<BuildError> for DeviceError {
    fn from(error: BuildError) -> Self {
        Self::specific(error)
    }
}

impl From<SimulationError> for DeviceError {
    fn from(error: SimulationError) -> Self {
        Self::specific(error)
    }
}

impl From<HardwareBug> for DeviceError {
    fn from(bug: HardwareBug) -> Self {
        SimulationError::from(bug).into()
    }
}
