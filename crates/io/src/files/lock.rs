//! Locks that tell other processes that an entry of the cache is in use.

use std::fs::File;
use std::io;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::time::{Duration, SystemTime};

use super::destination::is_same;
use crate::{check_cancelled, note};

const POLL: Duration = Duration::from_millis(20);
/// A wait of so many polls is announced.
const LONG_WAIT: usize = 100;

/// A lock on a file of its own, held until it is dropped. The file's time says when it was last taken.
///
/// Whoever holds it alone may remove the file. Where locks do not work, it protects nothing.
#[derive(Debug)]
pub struct Lock(#[expect(dead_code, reason = "closing the file releases the lock")] File);

impl Lock {
    /// Waits until nobody holds it alone. A wait that is cancelled fails as interrupted.
    pub fn shared(path: &Path) -> io::Result<Self> {
        Self::take(path, File::try_lock_shared)
    }

    /// Waits until nobody else holds it.
    pub fn exclusive(path: &Path) -> io::Result<Self> {
        Self::take(path, File::try_lock)
    }

    fn take(path: &Path, try_lock: fn(&File) -> Result<(), std::fs::TryLockError>) -> io::Result<Self> {
        loop {
            let file =
                File::options().read(true).write(true).create(true).truncate(false).mode(0o600).open(path)?;
            let mut polls = 0;
            while let Err(std::fs::TryLockError::WouldBlock) = try_lock(&file) {
                check_cancelled()
                    .map_err(|cancelled| io::Error::new(io::ErrorKind::Interrupted, cancelled))?;
                polls += 1;
                if polls == LONG_WAIT {
                    note(format_args!("Waiting for another process, which holds {}", path.display()));
                }
                std::thread::sleep(POLL);
            }
            // The last holder may have removed the file, and a lock on that one would keep nobody out.
            let held = file.metadata()?;
            if path.metadata().is_ok_and(|named| is_same(&named, &held)) {
                let _ = file.set_modified(SystemTime::now());
                return Ok(Self(file));
            }
        }
    }
}
