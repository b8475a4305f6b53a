//! What the cache holds, and how it is cleared. Its folder may be shared, so only this user's files with names that
//! Millstream gives are listed or removed.

use std::collections::BTreeMap;
use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use millstream_io::files;
use serde::Serialize;

use super::{ImageCache, PREFIX, origins, user};
use crate::{Error, Result};

const KEY_DIGITS: usize = 32;
/// An entry is shown by this much of its key.
const ID_DIGITS: usize = 12;
const BUILD_PREFIXES: [&str; 2] = ["ms_core-", "ms_board-"];
const MAX_LABEL_BYTES: u64 = 1 << 16;

/// The files of one piece of kept work.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct CacheEntry {
    /// The start of its key.
    pub id: String,
    /// `image`, `fits`, `text`, `rtl` or `partial`.
    pub kind: &'static str,
    /// In all its files.
    pub bytes: u64,
    /// What it was made from.
    pub about: String,
    #[serde(skip)]
    paths: Vec<PathBuf>,
    #[serde(skip)]
    last_used: SystemTime,
}

/// What a file's name says of it.
struct Name<'a> {
    /// Is the same for all the files of an entry.
    stem: &'a str,
    key: &'a str,
    /// `None` for a lock in the cache's own folder, which any kind may have.
    kind: Option<&'static str>,
}

impl ImageCache {
    /// Everything in it, the largest first.
    pub fn entries(&self) -> Result<Vec<CacheEntry>> {
        let mut entries = BTreeMap::new();
        for (folder, holds_builds) in [(self.folder.clone(), false), (self.builds(), true)] {
            for path in children(&folder).map_err(Error::io("list", &folder))? {
                let file_name = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
                let Some(name) = recognise(&file_name, holds_builds) else { continue };
                let Some(metadata) = path.symlink_metadata().ok().filter(|metadata| metadata.uid() == user())
                else {
                    continue;
                };
                let entry = entries.entry(name.stem.to_owned()).or_insert_with(|| CacheEntry {
                    id: name.key.chars().take(ID_DIGITS).collect(),
                    kind: "partial",
                    bytes: 0,
                    about: describe(&folder, &name, holds_builds)
                        .unwrap_or_else(|| "unfinished, or an older version's".to_owned()),
                    paths: Vec::new(),
                    last_used: SystemTime::UNIX_EPOCH,
                });
                entry.kind = name.kind.unwrap_or(entry.kind);
                entry.bytes += size(&path);
                entry.last_used = entry.last_used.max(metadata.modified().unwrap_or(SystemTime::UNIX_EPOCH));
                entry.paths.push(path);
            }
        }
        let mut entries: Vec<CacheEntry> = entries.into_values().collect();
        entries.sort_by_key(|entry| std::cmp::Reverse(entry.bytes));
        Ok(entries)
    }

    /// Removes the entries that were used longest ago until the rest fit `budget`, or are all in use. Work goes on
    /// whether or not that succeeds.
    pub(super) fn evict(&self, budget: u64) {
        let mut entries = self.entries().unwrap_or_default();
        entries.sort_by_key(|entry| entry.last_used);
        let mut total: u64 = entries.iter().map(|entry| entry.bytes).sum();
        for entry in entries {
            if total > budget && entry.remove().unwrap_or(false) {
                total -= entry.bytes;
            }
        }
    }

    /// Forgets where the checkpoints of saved images are.
    pub fn forget_origins(&self) -> Result {
        for path in children(&self.folder).map_err(Error::io("list", &self.folder))? {
            let stem = path.file_stem().unwrap_or_default().to_string_lossy();
            if path.extension().is_some_and(|suffix| suffix == origins::SUFFIX)
                && stem.strip_prefix(PREFIX).is_some_and(is_key)
                && path.symlink_metadata().is_ok_and(|metadata| metadata.uid() == user())
            {
                unless_missing(fs::remove_file(&path)).map_err(Error::io("remove", &path))?;
            }
        }
        Ok(())
    }
}

impl CacheEntry {
    pub(crate) const KINDS: [&str; 5] = ["image", "fits", "text", "rtl", "partial"];

    /// Deletes its files, unless some process holds a lock on one of them. Returns whether it did.
    pub(crate) fn remove(&self) -> Result<bool> {
        let mut held = Vec::new();
        for path in self.paths.iter().filter(|path| path.is_file()) {
            // NFS locks only files that are open for writing, which a loaded library cannot always be.
            let Ok(file) = File::options().write(true).open(path).or_else(|_| File::open(path)) else {
                continue;
            };
            if let Err(TryLockError::WouldBlock) = file.try_lock() {
                return Ok(false);
            }
            held.push(file);
        }
        // The lock goes last, since whoever waits for it starts to make the entry again as soon as it has gone.
        let mut paths = Vec::from_iter(&self.paths);
        paths.sort_by_key(|path| path.extension().is_some_and(|suffix| suffix == "lock"));
        for path in paths {
            let is_folder = path.symlink_metadata().is_ok_and(|metadata| metadata.is_dir());
            let removed = if is_folder { fs::remove_dir_all(path) } else { fs::remove_file(path) };
            unless_missing(removed).map_err(Error::io("remove", path))?;
        }
        Ok(true)
    }
}

fn is_key(text: &str) -> bool {
    text.len() == KEY_DIGITS && text.bytes().all(|digit| digit.is_ascii_hexdigit())
}

/// Reads a name like `millstream-KEY.image`, `ms_core-KEY.so` or `ms_core-KEY.work-RANDOM`.
fn recognise(name: &str, is_build: bool) -> Option<Name<'_>> {
    if let Some(id) = files::partial_id(name) {
        return Some(Name { stem: id, key: id, kind: Some("partial") });
    }
    let (stem, suffix) = name.split_once('.')?;
    let (key, kind) = if is_build {
        (
            BUILD_PREFIXES.iter().find_map(|top| stem.strip_prefix(top))?.trim_end_matches("-traced"),
            Some("rtl"),
        )
    } else if suffix == "lock" {
        (stem.strip_prefix(PREFIX)?, None)
    } else {
        (
            stem.strip_prefix(PREFIX)?,
            Some(["image", "fits", "text"].into_iter().find(|&kind| kind == suffix)?),
        )
    };
    is_key(key).then_some(Name { stem, key, kind })
}

fn describe(folder: &Path, name: &Name, is_build: bool) -> Option<String> {
    let file = |suffix| folder.join(name.stem).with_extension(suffix);
    if is_build {
        return file("so").exists().then(|| name.stem.replace(&format!("-{}", name.key), ""));
    }
    files::read_text(&file("lock"), MAX_LABEL_BYTES).ok().filter(|label| !label.is_empty())
}

fn children(folder: &Path) -> io::Result<Vec<PathBuf>> {
    unless_missing(fs::read_dir(folder).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect()))
}

/// Another command may remove a file at any time.
fn unless_missing<T: Default>(result: io::Result<T>) -> io::Result<T> {
    result.or_else(|error| if error.kind() == ErrorKind::NotFound { Ok(T::default()) } else { Err(error) })
}

fn size(path: &Path) -> u64 {
    match path.symlink_metadata() {
        Ok(metadata) if metadata.is_dir() => {
            children(path).unwrap_or_default().iter().map(|child| size(child)).sum()
        }
        metadata => metadata.map_or(0, |metadata| metadata.len()),
    }
}
