//! One repository's folders in the standard cache.
//!
//! ```text
//! models--OWNER--NAME/blobs/ETAG              contents
//!                     snapshots/COMMIT/FILE   a link to its blob
//!                     .no_exist/COMMIT/FILE   empty: the commit has no such file
//!                     refs/REVISION           a commit
//! .locks/models--OWNER--NAME/ETAG.lock
//! ```

use std::fs::{self, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};

use crate::hub::error::{Error, at};
use crate::hub::name::is_commit;

/// The hub name, as `owner/name@commit`, of a folder that is a snapshot in a cache.
pub fn snapshot_name(folder: &Path) -> Option<String> {
    let mut parts = folder.iter().rev().map(|part| part.to_str());
    let (commit, snapshots, repo) =
        (parts.next()??, parts.next()??, parts.next()??.strip_prefix("models--")?);
    (is_commit(commit) && snapshots == "snapshots").then(|| format!("{}@{commit}", repo.replace("--", "/")))
}

pub(crate) struct RepoCache {
    folder: PathBuf,
    locks: PathBuf,
}

impl RepoCache {
    pub fn new(cache: &Path, repo: &str) -> Self {
        let name = format!("models--{}", repo.replace('/', "--"));
        Self { folder: cache.join(&name), locks: cache.join(".locks").join(name) }
    }

    pub fn snapshot(&self, commit: &str) -> PathBuf {
        self.folder.join("snapshots").join(commit)
    }

    pub fn blob(&self, etag: &str) -> PathBuf {
        self.folder.join("blobs").join(etag)
    }

    pub fn commit_of(&self, revision: &str) -> Option<String> {
        if is_commit(revision) {
            return Some(revision.to_owned());
        }
        let text = fs::read_to_string(self.folder.join("refs").join(revision)).ok()?;
        is_commit(text.trim()).then(|| text.trim().to_owned())
    }

    pub fn set_commit(&self, revision: &str, commit: &str) -> Result<(), Error> {
        if self.commit_of(revision).as_deref() == Some(commit) {
            return Ok(());
        }
        let _lock = self.lock("refs", || {})?;
        // Staged among the locks: Python takes every file under `refs` for a revision.
        let staged = self.locks.join("refs.incomplete");
        let path = self.folder.join("refs").join(revision);
        create_parent(&path)?;
        fs::write(&staged, commit).and_then(|()| fs::rename(&staged, &path)).map_err(at(&path))
    }

    /// False for a link whose blob was deleted.
    pub fn has(&self, commit: &str, file: &str) -> bool {
        self.snapshot(commit).join(file).is_file()
    }

    pub fn is_known_absent(&self, commit: &str, file: &str) -> bool {
        self.absence_marker(commit, file).is_file()
    }

    /// Best effort: a read-only cache still works, at the cost of asking again next time.
    pub fn remember_absent(&self, commit: &str, file: &str) {
        let marker = self.absence_marker(commit, file);
        if create_parent(&marker).is_ok() {
            let _ = File::create(marker);
        }
    }

    fn absence_marker(&self, commit: &str, file: &str) -> PathBuf {
        self.folder.join(".no_exist").join(commit).join(file)
    }

    /// Excludes other processes, Python's included, until the file is dropped or this process dies.
    pub fn lock(&self, name: &str, on_wait: impl FnOnce()) -> Result<File, Error> {
        let path = self.locks.join(format!("{name}.lock"));
        create_parent(&path)?;
        let file = File::options().create(true).append(true).open(&path).map_err(at(&path))?;
        match file.try_lock() {
            Ok(()) => {}
            Err(TryLockError::WouldBlock) => {
                on_wait();
                file.lock().map_err(at(&path))?;
            }
            Err(TryLockError::Error(cause)) => return Err(at(&path)(cause)),
        }
        Ok(file)
    }

    /// Makes a finished blob appear in a snapshot. The caller holds the blob's lock.
    pub fn link(&self, commit: &str, file: &str, etag: &str) -> Result<(), Error> {
        if self.has(commit, file) {
            return Ok(());
        }
        let path = self.snapshot(commit).join(file);
        create_parent(&path)?;
        if path.is_symlink() {
            fs::remove_file(&path).map_err(at(&path))?;
        }
        // Relative, so that the cache can be moved or mounted elsewhere.
        let target = format!("{}blobs/{etag}", "../".repeat(file.split('/').count() + 1));
        symlink(&target, &path)
            .or_else(|_| fs::hard_link(self.blob(etag), &path))
            .or_else(|_| fs::rename(self.blob(etag), &path))
            .map_err(at(&path))
    }
}

pub(crate) fn create_parent(path: &Path) -> Result<(), Error> {
    path.parent().map_or(Ok(()), |parent| fs::create_dir_all(parent).map_err(at(parent)))
}

#[cfg(unix)]
fn symlink(target: &str, path: &Path) -> io::Result<()> {
    std::os::unix::fs::symlink(target, path)
}

#[cfg(not(unix))]
fn symlink(_target: &str, _path: &Path) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}
