//! The board as a device to choose: its option, and where its files are.

use std::path::PathBuf;
use std::time::Duration;

use millstream_drivers::kv260::{Board, DEFAULT_TIMEOUT, Linux, Platform};
use millstream_isa::{DeviceError, Machine};

use super::kind::{Device, DeviceOption};
use crate::Result;

#[derive(Clone, Debug, Default)]
pub struct BoardOptions {
    pub timeout: Option<Duration>,
}

/// `MILLSTREAM_SYSROOT` names a folder whose `sys`, `dev` and `proc` are used in place of the system's.
pub fn system_root() -> PathBuf {
    std::env::var_os("MILLSTREAM_SYSROOT")
        .filter(|root| !root.is_empty())
        .map_or_else(|| "/".into(), PathBuf::from)
}

pub fn real_platform() -> std::result::Result<Box<dyn Platform>, DeviceError> {
    Ok(Box::new(Linux::open(&system_root())?))
}

impl BoardOptions {
    pub fn given(&self) -> DeviceOption {
        ("timeout", self.timeout.is_some(), &[Device::Board, Device::BoardRtl])
    }

    pub fn start(
        &self,
        platform: Box<dyn Platform>,
        machine: &Machine,
        read_only: &[u8],
        writable_bytes: u64,
    ) -> Result<Board> {
        let mut board = Board::new(platform, machine, read_only, writable_bytes)?;
        board.timeout = self.timeout.unwrap_or(DEFAULT_TIMEOUT);
        Ok(board)
    }
}
