//! One repository's folders in the standard cache, and what they hold.
//!
//! ```text
//! models--OWNER--NAME/blobs/ETAG              contents
//!                     snapshots/COMMIT/FILE   a link to its blob
//!                     .no_exist/COMMIT/FILE   empty: the commit has no such file
//!                     refs/REVISION           a commit
//! .locks/models--OWNER--NAME/ETAG.lock
//!                            ETAG.size        the blob's size on the hub; ours alone, so kept where Python does not look
//!                            COMMIT.files     the commit's files, one to a line; ours alone too
//!                            COMMIT/FILE      the header of a GGUF file, likewise
//! ```

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use super::files::is_safetensors;
use super::name::{is_commit, is_plain_path};
use crate::checkpoint::header;
use crate::gguf::parts;

/// The hub name of a snapshot in a cache, as `owner/name@commit`, or of a GGUF file in one, as `owner/name:FILE@commit`.
pub fn snapshot_name(path: &Path) -> Option<String> {
    path.ancestors().find_map(|snapshot| {
        let mut parts = snapshot.iter().rev().map(|part| part.to_str());
        let commit = parts.next()?.filter(|commit| is_commit(commit))?;
        parts.next()?.filter(|&folder| folder == "snapshots")?;
        let repo = parts.next()??.strip_prefix("models--")?.replace("--", "/");
        match path.strip_prefix(snapshot).ok()?.to_str()? {
            "" => Some(format!("{repo}@{commit}")),
            file => parts::has_extension(file).then(|| format!("{repo}:{file}@{commit}")),
        }
    })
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

    pub fn headers(&self, commit: &str) -> PathBuf {
        self.locks.join(commit)
    }

    pub fn listing_record(&self, commit: &str) -> PathBuf {
        self.locks.join(format!("{commit}.files"))
    }

    /// All of a commit's files, if the hub has been asked for them.
    pub fn listing(&self, commit: &str) -> Option<Vec<String>> {
        let text = fs::read_to_string(self.listing_record(commit)).ok()?;
        Some(text.lines().filter(|file| is_plain_path(file)).map(str::to_owned).collect())
    }

    /// Those of a commit's files that are in its snapshot, or one folder down.
    pub fn present(&self, commit: &str) -> Vec<String> {
        let names = |folder: &Path| {
            let entries = folder.read_dir().into_iter().flatten().flatten();
            Vec::from_iter(entries.filter_map(|entry| entry.file_name().into_string().ok()))
        };
        let snapshot = self.snapshot(commit);
        let mut files = names(&snapshot);
        for folder in files.clone() {
            files.extend(names(&snapshot.join(&folder)).iter().map(|name| format!("{folder}/{name}")));
        }
        files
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
    if is_safetensors(file) {
        return header::is_whole(path);
    }
    if parts::has_extension(file) {
        return parts::is_whole(path);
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
