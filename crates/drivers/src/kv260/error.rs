//! Why a board cannot be used, or has stopped.

use std::io;
use std::path::PathBuf;
use std::time::Duration;

use millstream_io::{ErrorKind, Failure};
use millstream_isa::{DeviceError, LINE_BYTES};

use crate::kv260::registers::*;

const REBUILD: &str = "build the firmware again from this release with fpga/kv260/build.sh";

/// A machine's key whose value in the bitstream is not the one that was asked for.
#[derive(Debug)]
pub(crate) struct DifferingKey {
    pub(crate) key: &'static str,
    pub(crate) built: u64,
    pub(crate) asked: u64,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum BoardError {
    #[error(
        "there is no board: {class} has no device named `{name}`. On a KV260, load the firmware with `sudo ./setup.sh`; \
         elsewhere, the `device` option board-rtl simulates one"
    )]
    Absent { class: PathBuf, name: &'static str },
    #[error("another process holds {0}; wait for it, or end it")]
    Taken(PathBuf),
    #[error("{0} is a plain file, too short to hold the registers; check MILLSTREAM_SYSROOT")]
    ShortFile(PathBuf),
    #[error("cannot {action} {path}: {source}; {}", remedy(source))]
    System { action: &'static str, path: PathBuf, source: io::Error },
    #[error("the board has no register at {0:#x}")]
    NoRegister(usize),
    #[error(
        "the model needs {pages} huge pages of 2 MiB, and {free} are free; run `sudo ./setup.sh {pages}`, or lower the \
         `context` option or the `precision` option"
    )]
    TooFewPages { pages: usize, free: usize },
    #[error("{0} belongs to another user, who could change the core's memory; remove it")]
    ForeignPages(PathBuf),
    #[error(
        "cannot pin the huge pages, so Linux could move them under the core: {source}; {}",
        pinning_remedy(source)
    )]
    Unpinned { source: io::Error },
    #[error("cannot give up root: {0}; check SUDO_UID and SUDO_GID")]
    StillRoot(#[source] io::Error),
    #[error(
        "the interrupt does not reach Linux, so every program would take a tenth of a second; load the firmware with \
         `sudo ./setup.sh`, whose overlay names the interrupt"
    )]
    NoInterrupt,
    #[error(
        "the core copied wrong bytes, the first at offset {0}; if the next check says the same, build the firmware for slower \
         clocks"
    )]
    WrongCopy(usize),
    #[error("{0} hides physical addresses; the board needs root, so use sudo")]
    HiddenAddresses(PathBuf),
    #[error("{0} does not give whole pages of 2 MiB; mount hugetlbfs there with `sudo ./setup.sh`")]
    BrokenPages(PathBuf),
    #[error("a huge page lies at {0:#x}, where the board has no DDR")]
    PageBeyondDdr(u64),
    #[error(
        "the FPGA does not hold Millstream: its identity register reads {0:#010x}; load the firmware with `sudo ./setup.sh`"
    )]
    OtherDesign(u32),
    #[error(
        "the bitstream's register layout is version {0}, and this program's is {LAYOUT_VERSION}; {REBUILD}"
    )]
    OtherLayout(u32),
    #[error("the bitstream's machine is not one that this program knows; {REBUILD}")]
    UnknownMachine,
    #[error("the bitstream does not match the image: {}", differences(.0))]
    OtherMachine(Vec<DifferingKey>),
    #[error(
        "the board does not finish its reset: a memory port has not answered, or the ports' clock is off; reboot, and run \
         `sudo ./setup.sh`"
    )]
    StuckInReset,
    #[error(
        "the program had not ended after {0:?}, so the core has been reset; if it needs longer, raise the `timeout` option"
    )]
    Timeout(Duration),
    #[error("the board stopped with error {code}: {}; the core has been reset", bridge_cause(*code, port, *response, *line))]
    Bridge { code: u8, port: &'static str, response: u8, line: u32 },
    #[error("the board reports the unknown fault {0}")]
    UnknownFault(u32),
}

fn remedy(cause: &io::Error) -> &'static str {
    match cause.kind() {
        io::ErrorKind::PermissionDenied => "the board needs root, so use sudo",
        _ => "prepare the board with `sudo ./setup.sh`",
    }
}

fn pinning_remedy(cause: &io::Error) -> &'static str {
    match cause.kind() {
        io::ErrorKind::OutOfMemory => {
            "pinning moves them out of the CMA area, so boot with cma=64M, or free some memory"
        }
        _ => "the kernel must allow root to use io_uring, so see `sysctl kernel.io_uring_disabled`",
    }
}

fn differences(keys: &[DifferingKey]) -> String {
    let (differences, settings): (Vec<_>, Vec<_>) = keys
        .iter()
        .map(|DifferingKey { key, built, asked }| {
            (
                format!("`{key}` is {built} on the board and {asked} in the image"),
                format!("the `set` option {key}={built}"),
            )
        })
        .unzip();
    format!(
        "{}. Compile the model for the board's machine, or with {}",
        differences.join("; "),
        settings.join(" ")
    )
}

fn bridge_cause(code: u8, port: &str, response: u8, line: u32) -> String {
    let response = ["OKAY", "EXOKAY", "SLVERR", "DECERR"][usize::from(response) % 4];
    let access = if matches!(code, ERROR_BUS_READ | ERROR_UNMAPPED_READ) { "read" } else { "write" };
    match code {
        ERROR_BUS_READ | ERROR_BUS_WRITE => format!("port {port} answered a {access} with {response}"),
        ERROR_UNMAPPED_READ | ERROR_UNMAPPED_WRITE => {
            format!(
                "a {access} of DRAM address {:#x} met an unmapped page",
                u64::from(line) * LINE_BYTES as u64
            )
        }
        _ => "its cause is unknown".to_owned(),
    }
}

impl Failure for BoardError {
    fn kind(&self) -> ErrorKind {
        ErrorKind::Device
    }
}

impl From<BoardError> for DeviceError {
    fn from(error: BoardError) -> Self {
        Self::specific(error)
    }
}
