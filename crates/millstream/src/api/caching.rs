//! The cache of compiled images and other kept work.

use std::fmt;
use std::path::PathBuf;

use indicatif::DecimalBytes;
use millstream_io::{note, same_word};
use serde::Serialize;

use super::Options;
pub use crate::cache::CacheEntry;
use crate::stderr::printable;
use crate::{Error, Result};

/// Entries of the cache. It prints as `millstream cache` does.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct CacheListing {
    /// Where the cache is.
    #[serde(serialize_with = "super::lossy_path")]
    pub folder: PathBuf,
    /// In all these entries.
    pub bytes: u64,
    /// The largest first.
    pub entries: Vec<CacheEntry>,
    #[serde(skip)]
    are_removed: bool,
}

/// What the options' cache holds.
pub fn list_cache(options: &Options) -> Result<CacheListing> {
    options.run(|| {
        let cache = options.recipe.cache()?;
        Ok(CacheListing::new(cache.folder().to_owned(), cache.entries()?, false))
    })
}

/// Removes the entries with these ids or kinds, or everything if none is named, and returns what has gone. Whatever a
/// running process uses stays.
pub fn clear_cache(wanted: &[impl AsRef<str>], options: &Options) -> Result<CacheListing> {
    options.run(|| {
        let cache = options.recipe.cache()?;
        let mut entries = cache.entries()?;
        let names =
            |entry: &CacheEntry, word: &str| same_word(&entry.id, word) || same_word(entry.kind, word);
        for word in wanted.iter().map(AsRef::as_ref) {
            let is_kind = CacheEntry::KINDS.iter().any(|kind| same_word(kind, word));
            if !is_kind && !entries.iter().any(|entry| names(entry, word)) {
                let problem =
                    format!("no entry has the id or kind `{word}`; `millstream cache list` shows them");
                return Err(Error::file(cache.folder(), problem));
            }
        }
        if wanted.is_empty() {
            cache.forget_origins()?;
        } else {
            entries.retain(|entry| wanted.iter().any(|word| names(entry, word.as_ref())));
        }
        let mut removed = Vec::new();
        for entry in entries {
            if entry.remove()? {
                removed.push(entry);
            } else {
                note(format_args!("The entry {} ({}) is in use, so it stays", entry.id, entry.kind));
            }
        }
        Ok(CacheListing::new(cache.folder().to_owned(), removed, true))
    })
}

impl CacheListing {
    fn new(folder: PathBuf, entries: Vec<CacheEntry>, are_removed: bool) -> Self {
        Self { folder, bytes: entries.iter().map(|entry| entry.bytes).sum(), entries, are_removed }
    }
}

impl fmt::Display for CacheListing {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        for CacheEntry { id, kind, bytes, about, .. } in self.entries.iter().filter(|_| !self.are_removed) {
            writeln!(
                out,
                "{:<12}  {kind:<7}{:>10}  {}",
                printable(id),
                DecimalBytes(*bytes).to_string(),
                printable(about)
            )?;
        }
        let noun = if self.entries.len() == 1 { "entry" } else { "entries" };
        let place = if self.are_removed { "removed from" } else { "in" };
        write!(
            out,
            "{} {noun}, {}, {place} {}",
            self.entries.len(),
            DecimalBytes(self.bytes),
            self.folder.display()
        )
    }
}
