//! A file in memory, which notices when another process changes it.

use std::fs::File;
use std::ops::{Deref, Range};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use memmap2::Mmap;

use super::truncation::Guard;
use crate::Error;

/// So many of the last bytes are compared. An image's checksum is among them.
const TAIL_BYTES: usize = 64;

/// Bytes that are mapped from a file, or that were made in memory.
///
/// Another process may write into the file, or cut it short. The bytes are then anything, and reading them is still
/// harmless. So whatever is computed from them counts only once [`check`](Self::check) has passed.
#[derive(Debug)]
pub struct Mapped {
    /// Goes before the mapping that it guards.
    watch: Option<Watch>,
    bytes: Mmap,
}

#[derive(Debug)]
struct Watch {
    path: PathBuf,
    file: File,
    stamp: Stamp,
    guard: Guard,
}

/// Renaming or removing a file changes none of this. A copy over it can keep the time, but hardly the tail too.
#[derive(Debug, PartialEq, Eq)]
struct Stamp {
    length: u64,
    modified: SystemTime,
    tail: [u8; TAIL_BYTES],
}

impl Stamp {
    fn of(file: &File) -> std::io::Result<Self> {
        let metadata = file.metadata()?;
        let mut tail = [0; TAIL_BYTES];
        file.read_at(&mut tail, metadata.len().saturating_sub(TAIL_BYTES as u64))?;
        Ok(Self { length: metadata.len(), modified: metadata.modified()?, tail })
    }
}

impl Mapped {
    /// Maps a whole file, and holds a shared lock on it to show that it is in use.
    pub fn open(path: &Path) -> Result<Self, Error> {
        let file = File::open(path).map_err(Error::io("read", path))?;
        let _ = file.try_lock_shared();
        let stamp = Stamp::of(&file).map_err(Error::io("read", path))?;
        // SAFETY: readers check every offset that they take from these bytes, the guard stands in for pages that
        // vanish, and `check` discards what was computed from a file that changed.
        let bytes = unsafe { Mmap::map(&file) }.map_err(Error::io("map", path))?;
        let guard = Guard::new(&bytes);
        Ok(Self { watch: Some(Watch { path: path.to_owned(), file, stamp, guard }), bytes })
    }

    /// Fails if the file has been changed since it was mapped.
    pub fn check(&self) -> Result<(), Error> {
        let Some(Watch { path, file, stamp, guard }) = &self.watch else { return Ok(()) };
        if Stamp::of(file).map_err(Error::io("read", path))? != *stamp || guard.has_fired() {
            return Err(Error::Changed { path: path.clone() });
        }
        Ok(())
    }

    /// Asks for large pages, for bytes that are read many times.
    pub fn prefer_huge_pages(&self) {
        #[cfg(target_os = "linux")]
        let _ = self.bytes.advise(memmap2::Advice::HugePage);
    }

    /// Lets the system drop a file's pages from this process. They can still be read afterwards.
    pub fn release(&self, range: Range<usize>) {
        if self.watch.is_some() && range.end <= self.len() {
            // SAFETY: the mapping is shared and never written, so dropped pages come back from the file as they were.
            let _ = unsafe {
                self.bytes.unchecked_advise_range(
                    memmap2::UncheckedAdvice::DontNeed,
                    range.start,
                    range.len(),
                )
            };
        }
    }
}

/// Memory that no file backs.
impl From<Mmap> for Mapped {
    fn from(bytes: Mmap) -> Self {
        Self { watch: None, bytes }
    }
}

impl Deref for Mapped {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.bytes
    }
}
