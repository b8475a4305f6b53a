//! Writes to the standard cache, as other processes may be doing too.

use std::fs::{self, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};

use super::patience::pause;
use crate::hub::Error;
use crate::hub::cache::RepoCache;

const LOCK_POLL: std::time::Duration = std::time::Duration::from_millis(20);

impl RepoCache {
    pub(super) fn blob(&self, etag: &str) -> PathBuf {
        self.folder.join("blobs").join(etag)
    }

    pub(super) fn set_commit(&self, revision: &str, commit: &str) -> Result<(), Error> {
        if self.commit_of(revision).as_deref() == Some(commit) {
            return Ok(());
        }
        let _lock = self.lock("refs", || {})?;
        self.replace(&self.reference(revision), "refs", commit)
    }

    pub(super) fn remember_listing(&self, commit: &str, files: &[String]) -> Result<(), Error> {
        let _lock = self.lock(commit, || {})?;
        self.replace(&self.listing_record(commit), commit, files.join("\n"))
    }

    pub(super) fn remember_header(&self, commit: &str, file: &str, header: &[u8]) -> Result<(), Error> {
        let _lock = self.lock(commit, || {})?;
        self.replace(&self.headers(commit).join(file), commit, header)
    }

    /// Best effort: a read-only cache still works, at the cost of asking again next time.
    pub(super) fn remember_absent(&self, commit: &str, file: &str) {
        let marker = self.absence_marker(commit, file);
        if create_parent(&marker).is_ok() {
            let _ = File::create(marker);
        }
    }

    /// Excludes other processes, Python's included, until the file is dropped or this process dies.
    pub(super) fn lock(&self, name: &str, on_wait: impl FnOnce()) -> Result<File, Error> {
        let path = self.locks.join(format!("{name}.lock"));
        create_parent(&path)?;
        let file = File::options().create(true).append(true).open(&path).map_err(at(&path))?;
        let mut on_wait = Some(on_wait);
        loop {
            match file.try_lock() {
                Ok(()) => return Ok(file),
                Err(TryLockError::Error(source)) => return Err(at(&path)(source)),
                Err(TryLockError::WouldBlock) => {
                    if let Some(announce) = on_wait.take() {
                        announce();
                    }
                    pause(LOCK_POLL)?;
                }
            }
        }
    }

    /// Makes a checked blob appear in a snapshot, in place of whatever is there. The caller holds the blob's lock.
    pub(super) fn link(&self, commit: &str, file: &str, etag: &str) -> Result<(), Error> {
        let blob = self.blob(etag);
        let size = blob.metadata().map_err(at(&blob))?.len();
        self.replace(&self.size_record(etag), etag, size.to_string())?;

        let path = self.snapshot(commit).join(file);
        // Relative, so that the cache can be moved or mounted elsewhere.
        let target = format!("{}blobs/{etag}", "../".repeat(file.split('/').count() + 1));
        if path.read_link().is_ok_and(|present| present == Path::new(&target)) {
            return Ok(());
        }
        create_parent(&path)?;
        if path.symlink_metadata().is_ok() {
            fs::remove_file(&path).map_err(at(&path))?;
        }
        symlink(&target, &path)
            .or_else(|_| fs::hard_link(&blob, &path))
            .or_else(|_| fs::rename(&blob, &path))
            .map_err(at(&path))
    }

    /// Writes a small file all at once, under the named lock.
    fn replace(&self, path: &Path, lock: &str, text: impl AsRef<[u8]>) -> Result<(), Error> {
        // Staged among the locks: Python takes every file under `refs` for a revision.
        let staged = self.locks.join(format!("{lock}.incomplete"));
        create_parent(path)?;
        fs::write(&staged, text).and_then(|()| fs::rename(&staged, path)).map_err(at(path))
    }
}

pub(super) fn create_parent(path: &Path) -> Result<(), Error> {
    path.parent().map_or(Ok(()), |parent| fs::create_dir_all(parent).map_err(at(parent)))
}

/// For `map_err` on an operation on `path`.
pub(super) fn at(path: &Path) -> impl Fn(io::Error) -> Error {
    move |source| Error::Cache { path: path.to_owned(), source }
}

#[cfg(unix)]
fn symlink(target: &str, path: &Path) -> io::Result<()> {
    std::os::unix::fs::symlink(target, path)
}

#[cfg(not(unix))]
fn symlink(_target: &str, _path: &Path) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}
