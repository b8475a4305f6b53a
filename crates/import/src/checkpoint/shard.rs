//! One mapped safetensors file.

use std::ops::Range;
use std::path::{Path, PathBuf};

use millstream_io::files::{Mapped, refuse_lfs_pointer, require_regular};

use super::header::Header;
use crate::error::{Error, Result};

#[derive(Debug)]
pub(super) struct Shard {
    pub path: PathBuf,
    map: Mapped,
    data_start: usize,
}

impl Shard {
    /// Maps a file and reads its header. Each tensor's bytes lie within [`Self::data`].
    pub fn open(path: &Path) -> Result<(Self, Header)> {
        require_regular(path)?;
        let map = Mapped::open(path)?;
        refuse_lfs_pointer(path, &map)?;
        let header = Header::parse(&map, map.len() as u64)
            .map_err(|fault| Error::file(path, format!("{fault}; delete it and download it again")))?;
        Ok((Self { path: path.to_owned(), map, data_start: header.data_start }, header))
    }

    /// The bytes after the header.
    pub fn data(&self) -> &[u8] {
        &self.map[self.data_start..]
    }

    /// Drops the pages that hold these bytes of [`Self::data`].
    pub fn release(&self, bytes: Range<usize>) {
        self.map.release(self.data_start + bytes.start..self.data_start + bytes.end);
    }

    /// Fails if the file has been changed since it was opened. Whatever was read from it is then worthless.
    pub fn check_unchanged(&self) -> Result<()> {
        Ok(self.map.check()?)
    }
}
