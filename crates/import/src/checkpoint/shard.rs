//! One mapped safetensors file.

use std::fs::File;
use std::ops::Range;
use std::path::{Path, PathBuf};

use memmap2::Mmap;
use millstream_io::files::{refuse_lfs_pointer, require_regular};

use super::header::Header;
use crate::error::{Error, Result};

#[derive(Debug)]
pub(super) struct Shard {
    pub path: PathBuf,
    map: Mmap,
    data_start: usize,
}

impl Shard {
    /// Maps a file and reads its header. Each tensor's bytes lie within [`Self::data`].
    pub fn open(path: &Path) -> Result<(Self, Header)> {
        require_regular(path)?;
        let file = File::open(path).map_err(millstream_io::Error::io("read", path))?;
        // SAFETY: the mapping is read-only, and `Checkpoint` requires that its files do not change.
        let map = unsafe { Mmap::map(&file) }.map_err(millstream_io::Error::io("read", path))?;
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
    #[cfg(unix)]
    pub fn release(&self, bytes: Range<usize>) {
        let (advice, start) = (memmap2::UncheckedAdvice::DontNeed, self.data_start + bytes.start);
        // SAFETY: the mapping is of a file and is never written, so a dropped page comes back the same.
        // A failure only leaves the pages resident.
        let _ = unsafe { self.map.unchecked_advise_range(advice, start, bytes.len()) };
    }

    /// Other systems trim a process's mapped pages by themselves.
    #[cfg(not(unix))]
    pub fn release(&self, _bytes: Range<usize>) {}
}
