//! What the cache holds. Its folder may be shared, so only names that Millstream gives are listed or removed.

use std::collections::BTreeMap;
use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use millstream_image::Image;
use millstream_io::files;
use serde::Serialize;

use super::{ImageCache, LABEL, PREFIX};
use crate::{Error, Result};

const KEY_DIGITS: usize = 32;
/// An entry is shown by this much of its key.
const ID_DIGITS: usize = 12;
/// What follows a key in the cache's own folder, and the kind of entry that it belongs to.
const SUFFIXES: [(&str, &str); 4] =
    [("image", "image"), ("lock", "image"), ("fits", "fits"), ("text", "text")];
const BUILD_SUFFIXES: [(&str, &str); 3] = [("so", "rtl"), ("lock", "rtl"), ("work", "rtl")];
const BUILD_PREFIXES: [&str; 2] = ["ms_core-", "ms_board-"];
const MAX_LABEL_BYTES: u64 = 1 << 16;

/// The files of one piece of kept work.
#[derive(Serialize)]
pub struct CacheEntry {
    /// The start of its key.
    pub id: String,
    /// One of [`Self::KINDS`].
    pub kind: &'static str,
    /// In all its files.
    pub bytes: u64,
    /// What it was made from.
    pub about: String,
    #[serde(skip)]
    paths: Vec<PathBuf>,
}

impl ImageCache {
    /// Everything in it, the largest first.
    pub fn entries(&self) -> Result<Vec<CacheEntry>> {
        let mut entries = BTreeMap::new();
        for (folder, suffixes) in [(self.folder.clone(), &SUFFIXES[..]), (self.builds(), &BUILD_SUFFIXES)] {
            for path in children(&folder).map_err(Error::io("list", &folder))? {
                let name = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
                let Some((stem, key, kind)) = recognise(&name, suffixes) else { continue };
                let entry = entries.entry((stem.to_owned(), kind)).or_insert_with(|| CacheEntry {
                    id: key.chars().take(ID_DIGITS).collect(),
                    kind,
                    bytes: 0,
                    about: describe(&folder, stem, key, kind)
                        .unwrap_or_else(|| "unfinished or damaged".to_owned()),
                    paths: Vec::new(),
                });
                entry.bytes += size(&path);
                entry.paths.push(path);
            }
        }
        let mut entries: Vec<CacheEntry> = entries.into_values().collect();
        entries.sort_by_key(|entry| std::cmp::Reverse(entry.bytes));
        Ok(entries)
    }
}

impl CacheEntry {
    /// Every kind.
    pub const KINDS: [&str; 5] = ["image", "fits", "text", "rtl", "partial"];

    /// Deletes its files. A command that has an image open keeps its mapping.
    pub fn remove(&self) -> Result {
        self.paths.iter().try_for_each(|path| {
            let is_folder = path.symlink_metadata().is_ok_and(|metadata| metadata.is_dir());
            let removed = if is_folder { fs::remove_dir_all(path) } else { fs::remove_file(path) };
            unless_missing(removed).map_err(Error::io("remove", path))
        })
    }
}

/// The stem, the key in it and the kind of a name like `millstream-KEY.image`, `ms_core-KEY.so` or `ms_core-KEY.work-RANDOM`.
fn recognise<'a>(
    name: &'a str,
    suffixes: &[(&str, &'static str)],
) -> Option<(&'a str, &'a str, &'static str)> {
    if let Some(id) = files::partial_id(name) {
        return Some((id, id, "partial"));
    }
    let (stem, suffix) = name.split_once('.')?;
    let suffix = if suffix.starts_with("work-") { "work" } else { suffix };
    let &(_, kind) = suffixes.iter().find(|(known, _)| *known == suffix)?;
    let key = match kind {
        "rtl" => BUILD_PREFIXES.iter().find_map(|top| stem.strip_prefix(top))?.trim_end_matches("-traced"),
        _ => stem.strip_prefix(PREFIX)?,
    };
    (key.len() == KEY_DIGITS && key.bytes().all(|digit| digit.is_ascii_hexdigit()))
        .then_some((stem, key, kind))
}

fn describe(folder: &Path, stem: &str, key: &str, kind: &str) -> Option<String> {
    let path = folder.join(format!("{stem}.{kind}"));
    match kind {
        "image" => Image::summary(&path),
        "rtl" => path.with_extension("so").exists().then(|| stem.replace(&format!("-{key}"), "")),
        _ => files::read_text(&path.join(LABEL), MAX_LABEL_BYTES).ok(),
    }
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
