//! Memory that the core can reach: huge pages that are pinned, and their physical addresses.
//!
//! They belong to a file with a name, and so outlive a process that is killed while the core writes to them. That file's
//! lock is the board's, which `setup.sh` takes too.

use std::fs::{File, TryLockError};
use std::io;
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use memmap2::{MmapMut, MmapOptions};

use super::failed;
use super::pin::Pin;
use crate::kv260::error::BoardError;
use crate::kv260::{PAGE_BYTES, Result};

pub(super) const MOUNT: &str = "dev/hugepages";
pub(super) const FILE: &str = "dev/hugepages/millstream";
pub(super) const PAGE_MAP: &str = "proc/self/pagemap";
pub(super) const FREE_PAGES: &str = "sys/kernel/mm/hugepages/hugepages-2048kB/free_hugepages";
pub(super) const PRESENT: u64 = 1 << 63;
const FRAME: u64 = (1 << 55) - 1;

pub(super) struct HugePages {
    root: PathBuf,
    taken: Option<(Pin, MmapMut)>,
    file: File,
}

/// The size of the pages that the page map describes.
pub(super) fn small_page_bytes() -> usize {
    // SAFETY: it only reads a constant of the system.
    unsafe { libc::sysconf(libc::_SC_PAGESIZE) as usize }
}

impl HugePages {
    pub(super) fn lock(root: &Path) -> Result<Self> {
        let (path, mut options) = (root.join(FILE), File::options());
        options.read(true).write(true).create(true).mode(0o600).custom_flags(libc::O_NOFOLLOW);
        let file = options.open(&path).map_err(failed("open", &path))?;
        // SAFETY: it only reads the process's own credentials.
        if file.metadata().map_err(failed("read", &path))?.uid() != unsafe { libc::geteuid() } {
            return Err(BoardError::ForeignPages(path).into());
        }
        match file.try_lock() {
            Ok(()) => Ok(Self { root: root.to_owned(), taken: None, file }),
            Err(TryLockError::WouldBlock) => Err(BoardError::Taken(path).into()),
            Err(TryLockError::Error(error)) => Err(failed("lock", &path)(error)),
        }
    }

    pub(super) fn memory(&mut self) -> &mut [u8] {
        self.taken.as_mut().map_or(&mut [], |(_, mapping)| mapping)
    }

    /// The open file serves for this, so it needs no privilege.
    pub(super) fn release(&mut self) -> Result {
        self.taken = None;
        self.file.set_len(0).map_err(failed("empty", &self.root.join(FILE)))
    }

    /// Gives their physical addresses. Pinning can move a page, so it comes first.
    pub(super) fn take(
        &mut self,
        pages: usize,
        pin: impl FnOnce(&mut [u8]) -> io::Result<Pin>,
    ) -> Result<Vec<u64>> {
        self.release()?;
        let (mount, count) = (self.root.join(MOUNT), self.root.join(FREE_PAGES));
        let free = std::fs::read_to_string(&count).map_err(failed("read", &count))?;
        let free: usize = free.trim().parse().map_err(io::Error::other).map_err(failed("read", &count))?;
        if free < pages {
            return Err(BoardError::TooFewPages { pages, free }.into());
        }
        self.file.set_len((pages * PAGE_BYTES) as u64).map_err(failed("take huge pages from", &mount))?;
        // SAFETY: only its owner can open the file, and the lock keeps other processes away. The core writes to it only
        // during a run, when no borrow of the mapping is alive.
        let mapping = unsafe { MmapOptions::new().populate().map_mut(&self.file) };
        let mut mapping = mapping.map_err(failed("take huge pages from", &mount))?;
        self.taken = Some((pin(&mut mapping).map_err(|source| BoardError::Unpinned { source })?, mapping));
        self.physical_addresses()
    }

    /// Checks that each page is really in one piece, since the core would otherwise write to others' memory.
    fn physical_addresses(&mut self) -> Result<Vec<u64>> {
        let (path, mount, small) = (self.root.join(PAGE_MAP), self.root.join(MOUNT), small_page_bytes());
        let file = File::open(&path).map_err(failed("read", &path))?;
        let mut entries = vec![0; 8 * (PAGE_BYTES / small)];
        let locate = |page: &[u8]| {
            let offset = 8 * (page.as_ptr() as usize / small) as u64;
            file.read_exact_at(&mut entries, offset).map_err(failed("read", &path))?;
            let frames =
                entries.as_chunks().0.iter().map(|&entry| u64::from_ne_bytes(entry) & (PRESENT | FRAME));
            let first = frames.clone().next().unwrap_or_default();
            if first == PRESENT {
                return Err(BoardError::HiddenAddresses(path.clone()).into());
            }
            let address = (first & FRAME).saturating_mul(small as u64);
            let whole =
                first & PRESENT != 0 && frames.zip(first..).all(|(found, expected)| found == expected);
            if !whole || !address.is_multiple_of(PAGE_BYTES as u64) {
                return Err(BoardError::BrokenPages(mount.clone()).into());
            }
            Ok(address)
        };
        self.memory().chunks(PAGE_BYTES).map(locate).collect()
    }
}
