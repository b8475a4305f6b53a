//! A file in memory, which notices when another process changes it.

use std::fs::{File, Metadata};
use std::ops::{Deref, Range};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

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
    /// The file is found again by name, so that a checkpoint of many shards holds no descriptors.
    absolute_path: PathBuf,
    metadata: Metadata,
    /// A copy over the file can keep its length and time, but hardly these too.
    tail: Vec<u8>,
    guard: Guard,
    _lock: Option<File>,
}

fn tail_of(bytes: &[u8]) -> impl Iterator<Item = u8> {
    // SAFETY: each pointer comes from a reference. The read is volatile because another process may have written.
    bytes.iter().rev().take(TAIL_BYTES).map(|byte| unsafe { std::ptr::read_volatile(byte) })
}

impl Watch {
    /// Renaming or removing a file, or renaming another over it, leaves the mapped one as it is.
    fn is_rewritten(&self) -> bool {
        let then = &self.metadata;
        self.absolute_path.metadata().is_ok_and(|now| {
            let is_same_file = (now.dev(), now.ino()) == (then.dev(), then.ino());
            is_same_file && (now.len() != then.len() || now.modified().ok() != then.modified().ok())
        })
    }
}

impl Mapped {
    /// Maps a whole file.
    pub fn open(path: &Path) -> Result<Self, Error> {
        Self::map(path, false)
    }

    /// The same, with a shared lock on the file to show that it is in use.
    pub fn open_locked(path: &Path) -> Result<Self, Error> {
        Self::map(path, true)
    }

    fn map(path: &Path, locks: bool) -> Result<Self, Error> {
        let unreadable = Error::io("read", path);
        let file = File::open(path).map_err(&unreadable)?;
        let is_locked = locks && file.try_lock_shared().is_ok();
        let metadata = file.metadata().map_err(&unreadable)?;
        // SAFETY: readers check every offset that they take from these bytes, the guard stands in for pages that
        // vanish, and `check` discards what was computed from a file that changed.
        let bytes = unsafe { Mmap::map(&file) }.map_err(Error::io("map", path))?;
        let guard = Guard::new(&bytes);
        let watch = Watch {
            path: path.to_owned(),
            absolute_path: std::path::absolute(path).map_err(&unreadable)?,
            metadata,
            tail: tail_of(&bytes).collect(),
            guard,
            _lock: is_locked.then_some(file),
        };
        Ok(Self { watch: Some(watch), bytes })
    }

    /// Fails if the file has been changed since it was mapped.
    pub fn check(&self) -> Result<(), Error> {
        let Some(watch) = &self.watch else { return Ok(()) };
        let has_its_tail = tail_of(&self.bytes).eq(watch.tail.iter().copied());
        if watch.is_rewritten() || !has_its_tail || watch.guard.has_fired() {
            return Err(Error::Changed { path: watch.path.clone() });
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
