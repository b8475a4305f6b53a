//! One repository's folders in the standard cache, and what they hold.
//!
//! ```text
//! models--OWNER--NAME/blobs/ETAG              contents
//!                     snapshots/COMMIT/FILE   a link to its blob
//!                     .no_exist/COMMIT/FILE   empty: the commit has no such file
//!                     refs/REVISION           a commit
//! .locks/models--OWNER--NAME/ETAG.lock
//!                            ETAG.size        the blob's size on the hub; ours alone, so kept where Python does not look
//! ```

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use super::files::is_weights;
use super::name::is_commit;
use crate::checkpoint::header;

/// The hub name, as `owner/name@commit`, of a folder that is a snapshot in a cache.
pub fn snapshot_name(folder: &Path) -> Option<String> {
    let mut parts = folder.iter().rev().map(|part| part.to_str());
    let commit = parts.next()??;
    let snapshots = parts.next()??;
    let repo = parts.next()??.strip_prefix("models--")?;
    (is_commit(commit) && snapshots == "snapshots").then(|| format!("{}@{commit}", repo.replace("--", "/")))
}

/// What the cache knows of one file of a commit.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Condition {
    Sound,
    /// Its size was not recorded, and it does not look whole.
    Doubtful,
    /// It has not the size that it came with, or its blob is gone.
    Damaged,
    /// The commit has no such file.
    Absent,
    Unknown,
}

pub(super) struct RepoCache {
    pub folder: PathBuf,
    pub locks: PathBuf,
}

impl RepoCache {
    pub fn new(cache: &Path, repo: &str) -> Self {
        let name = format!("models--{}", repo.replace('/', "--"));
        Self { folder: cache.join(&name), locks: cache.join(".locks").join(name) }
    }

    pub fn snapshot(&self, commit: &str) -> PathBuf {
        self.folder.join("snapshots").join(commit)
    }

    pub fn reference(&self, revision: &str) -> PathBuf {
        self.folder.join("refs").join(revision)
    }

    pub fn absence_marker(&self, commit: &str, file: &str) -> PathBuf {
        self.folder.join(".no_exist").join(commit).join(file)
    }

    pub fn size_record(&self, etag: &str) -> PathBuf {
        self.locks.join(format!("{etag}.size"))
    }

    pub fn commit_of(&self, revision: &str) -> Option<String> {
        if is_commit(revision) {
            return Some(revision.to_owned());
        }
        let text = fs::read_to_string(self.reference(revision)).ok()?;
        is_commit(text.trim()).then(|| text.trim().to_owned())
    }

    pub fn condition(&self, commit: &str, file: &str) -> Condition {
        let path = self.snapshot(commit).join(file);
        match path.metadata().ok().filter(fs::Metadata::is_file) {
            Some(found) => match self.recorded_size(&path) {
                Some(size) if size == found.len() => Condition::Sound,
                Some(_) => Condition::Damaged,
                None if looks_whole(&path, file) => Condition::Sound,
                None => Condition::Doubtful,
            },
            None if path.is_symlink() => Condition::Damaged,
            None if self.absence_marker(commit, file).is_file() => Condition::Absent,
            None => Condition::Unknown,
        }
    }

    fn recorded_size(&self, link: &Path) -> Option<u64> {
        let blob = link.read_link().ok()?;
        fs::read_to_string(self.size_record(blob.file_name().and_then(OsStr::to_str)?)).ok()?.parse().ok()
    }
}

/// Judges a file that another program downloaded, without reading all of a large one.
fn looks_whole(path: &Path, file: &str) -> bool {
    const TAIL_BYTES: u64 = 64;
    if is_weights(file) {
        return header::is_whole(path);
    }
    if !file.ends_with(".json") {
        // Nothing else shows where a template or a list of ranks ends. The answer matters only if the hub can be asked.
        #[cfg(feature = "hub")]
        return !super::remote::contradicts_its_etag(path);
        #[cfg(not(feature = "hub"))]
        return true;
    }
    let mut tail = Vec::new();
    let read = File::open(path).and_then(|mut opened| {
        opened.seek(SeekFrom::Start(opened.metadata()?.len().saturating_sub(TAIL_BYTES)))?;
        opened.read_to_end(&mut tail)
    });
    read.is_ok() && tail.trim_ascii_end().ends_with(b"}")
}
