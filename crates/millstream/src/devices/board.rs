//! The board as a device to choose: its option, and where its files are.

use std::path::PathBuf;
use std::time::Duration;

use millstream_drivers::kv260::{Board, DEFAULT_TIMEOUT, Linux, Platform};
use millstream_isa::Machine;

use super::kind::{Device, DeviceOption};
use crate::Result;

#[derive(Clone, Debug, Default)]
pub struct BoardOptions {
    pub timeout: Option<Duration>,
}

/// `MILLSTREAM_SYSROOT` names a folder whose `sys`, `dev` and `proc` are used in place of the system's.
pub fn real_platform() -> Result<Box<dyn Platform>> {
    let root = std::env::var_os("MILLSTREAM_SYSROOT").filter(|root| !root.is_empty());
    Ok(Box::new(Linux::open(&root.map_or_else(|| "/".into(), PathBuf::from))?))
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
