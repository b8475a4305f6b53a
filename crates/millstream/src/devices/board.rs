//! The board as a device to choose: its flag, where its files are, and its progress.

use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use millstream_board::{Board, DEFAULT_TIMEOUT, Linux, PAGE_BYTES, Platform};
use millstream_isa::Machine;
use millstream_runtime::{Progress, Result};

use super::kind::{DeviceFlag, DeviceKind};

#[derive(Args, Default)]
pub struct BoardFlags {
    /// Board: reset the core if one program takes longer than this; board-rtl counts simulated time [default: 60]
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    timeout: Option<Duration>,
}

fn seconds(text: &str) -> std::result::Result<Duration, &'static str> {
    let time = text.trim().parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    time.filter(|time| !time.is_zero()).ok_or("expected a positive number of seconds, such as 120 or 0.5")
}

/// `MILLSTREAM_SYSROOT` names a folder whose `sys`, `dev` and `proc` are used in place of the system's.
pub fn real_platform() -> Result<Box<dyn Platform>> {
    let root = std::env::var_os("MILLSTREAM_SYSROOT").filter(|root| !root.is_empty());
    Ok(Box::new(Linux::open(&root.map_or_else(|| "/".into(), PathBuf::from))?))
}

impl BoardFlags {
    pub fn given(&self) -> DeviceFlag {
        ("--timeout", self.timeout.is_some(), &[DeviceKind::Board, DeviceKind::BoardRtl])
    }

    pub fn start(
        &self,
        platform: Box<dyn Platform>,
        machine: &Machine,
        image: &[u8],
        writable_bytes: u64,
    ) -> Result<Board> {
        let pages = (image.len() as u64).saturating_add(writable_bytes).div_ceil(PAGE_BYTES as u64);
        let mut progress = Progress::new("Loading the board", pages);
        let mut board = Board::new(platform, machine, image, writable_bytes, &mut || progress.advance(1))?;
        board.timeout = self.timeout.unwrap_or(DEFAULT_TIMEOUT);
        Ok(board)
    }
}
