//! The registers and the interrupt, through the kernel's generic UIO driver.

use std::fs::File;
use std::io::{ErrorKind, Read, Write};
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use memmap2::{MmapOptions, MmapRaw};

use super::failed;
use crate::kv260::Result;
use crate::kv260::error::BoardError;
use crate::kv260::registers::OFFSET_BITS;

pub(super) const CLASS: &str = "sys/class/uio";
/// That of the overlay's node.
const NAME: &str = "millstream";

pub(super) struct Uio {
    path: PathBuf,
    pub(super) file: File,
    registers: MmapRaw,
}

/// Some kernels add the node's address to its name.
fn is_ours(folder: &Path) -> bool {
    std::fs::read_to_string(folder.join("name")).is_ok_and(|name| name.trim().split('@').next() == Some(NAME))
}

impl Uio {
    pub(super) fn open(root: &Path) -> Result<Self> {
        let class = root.join(CLASS);
        let Some(found) =
            class.read_dir().into_iter().flatten().flatten().find(|entry| is_ours(&entry.path()))
        else {
            return Err(BoardError::Absent { class, name: NAME }.into());
        };
        let path = root.join("dev").join(found.file_name());
        let file = File::options().read(true).write(true).open(&path).map_err(failed("open", &path))?;
        // Using a mapping beyond the end of a plain file would kill the process.
        if file.metadata().is_ok_and(|found| found.is_file() && found.len() < 1 << OFFSET_BITS) {
            return Err(BoardError::ShortFile(path).into());
        }
        let registers =
            MmapOptions::new().len(1 << OFFSET_BITS).map_raw(&file).map_err(failed("map", &path))?;
        Ok(Self { path, file, registers })
    }

    fn register(&self, offset: usize) -> Result<*mut u32> {
        if offset >= self.registers.len() || !offset.is_multiple_of(4) {
            return Err(BoardError::NoRegister(offset).into());
        }
        Ok(self.registers.as_mut_ptr().wrapping_add(offset).cast())
    }

    pub(super) fn read(&self, offset: usize) -> Result<u32> {
        // SAFETY: the pointer is aligned and inside the mapping.
        self.register(offset).map(|register| unsafe { register.read_volatile() })
    }

    pub(super) fn write(&mut self, offset: usize, value: u32) -> Result {
        // SAFETY: the pointer is aligned and inside the mapping.
        self.register(offset).map(|register| unsafe { register.write_volatile(value) })
    }

    /// The kernel masks the interrupt each time that it comes. Writing 1 unmasks it, and a read takes its count.
    pub(super) fn await_interrupt(&mut self, most: Duration) -> Result<Duration> {
        let (started, failed) = (Instant::now(), failed("wait on", &self.path));
        self.file.write_all(&1u32.to_ne_bytes()).map_err(&failed)?;
        let mut request = libc::pollfd { fd: self.file.as_raw_fd(), events: libc::POLLIN, revents: 0 };
        let milliseconds = most.as_nanos().div_ceil(1_000_000).try_into().unwrap_or(libc::c_int::MAX);
        // SAFETY: there is one request, and it outlives the call.
        match unsafe { libc::poll(&mut request, 1, milliseconds) } {
            0 => {}
            1.. => self.file.read_exact(&mut [0; 4]).map_err(&failed)?,
            _ => match std::io::Error::last_os_error() {
                error if error.kind() == ErrorKind::Interrupted => {}
                error => return Err(failed(error)),
            },
        }
        Ok(started.elapsed())
    }
}
