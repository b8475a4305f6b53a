//! Memory for a simulated DRAM.

use memmap2::{MmapMut, MmapOptions};
use millstream_io::{ErrorKind, Failure};
use millstream_isa::DeviceError;

#[derive(Debug, thiserror::Error)]
#[error("cannot reserve {bytes} bytes for the simulated DRAM: {source}; lower the context")]
struct NoRoom {
    bytes: u64,
    source: std::io::Error,
}

impl Failure for NoRoom {
    fn kind(&self) -> ErrorKind {
        ErrorKind::Device
    }
}

/// Zeros that take memory only as they are written.
pub(crate) fn zeros(bytes: u64) -> Result<MmapMut, DeviceError> {
    let mapping = MmapOptions::new().len(bytes as usize).no_reserve_swap().map_anon();
    mapping.map_err(|source| DeviceError::specific(NoRoom { bytes, source }))
}
