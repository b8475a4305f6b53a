//! Memory that the core can reach: huge pages, which are never swapped, and their physical addresses.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;

use memmap2::{MmapMut, MmapOptions};

use super::failed;
use crate::kv260::error::BoardError;
use crate::kv260::{PAGE_BYTES, Result};

pub(super) const MOUNT: &str = "dev/hugepages";
pub(super) const PAGE_MAP: &str = "proc/self/pagemap";
pub(super) const FREE_PAGES: &str = "sys/kernel/mm/hugepages/hugepages-2048kB/free_hugepages";
pub(super) const PRESENT: u64 = 1 << 63;
const FRAME: u64 = (1 << 55) - 1;

pub(super) struct HugePages(pub(super) MmapMut);

/// The size of the pages that the page map describes.
pub(super) fn small_page_bytes() -> usize {
    // SAFETY: it only reads a constant of the system.
    unsafe { libc::sysconf(libc::_SC_PAGESIZE) as usize }
}

impl HugePages {
    pub(super) fn map(root: &Path, pages: usize) -> Result<Self> {
        let (mount, count) = (root.join(MOUNT), root.join(FREE_PAGES));
        let free = std::fs::read_to_string(&count).map_err(failed("read", &count))?;
        let free: usize =
            free.trim().parse().map_err(std::io::Error::other).map_err(failed("read", &count))?;
        if free < pages {
            return Err(BoardError::TooFewPages { pages, free }.into());
        }
        // The file has no name, so its pages go back to the pool however the process ends.
        let file = tempfile::tempfile_in(&mount).map_err(failed("make a file in", &mount))?;
        file.set_len((pages * PAGE_BYTES) as u64).map_err(failed("take huge pages from", &mount))?;
        // SAFETY: no other process can open the file. The core writes to it only during a run, when no borrow of the
        // mapping is alive.
        let mapping = unsafe { MmapOptions::new().populate().map_mut(&file) };
        mapping.map(Self).map_err(failed("take huge pages from", &mount))
    }

    /// Checks that each page is really in one piece, since the core would otherwise write to others' memory.
    pub(super) fn physical_addresses(&self, root: &Path) -> Result<Vec<u64>> {
        let (path, small) = (root.join(PAGE_MAP), small_page_bytes());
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
                return Err(BoardError::BrokenPages(root.join(MOUNT)).into());
            }
            Ok(address)
        };
        self.0.chunks(PAGE_BYTES).map(locate).collect()
    }
}
