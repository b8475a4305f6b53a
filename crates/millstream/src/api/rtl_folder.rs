//! A folder that RTL is written to. It may hold a user's own files too, and none of those is replaced or removed.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Component, Path, PathBuf};

use millstream_io::files;
use millstream_io::limits::CONFIG_BYTES;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_128;

use crate::{Error, Result};

const RECORD: &str = "millstream-rtl.json";
const VERSION: u32 = 1;
/// No export writes a longer file.
const MOST_FILE_BYTES: u64 = 1 << 30;

#[derive(Serialize, Deserialize)]
struct Record {
    version: u32,
    /// The checksum of each, by its path.
    files: BTreeMap<String, String>,
}

fn checksum(bytes: &[u8]) -> String {
    format!("{:032x}", xxh3_128(bytes))
}

/// `None` unless it is a plain file that can be read.
fn checksum_at(path: &Path) -> Option<String> {
    path.symlink_metadata().ok().filter(|found| found.is_file() && found.len() <= MOST_FILE_BYTES)?;
    Some(checksum(&fs::read(path).ok()?))
}

pub struct Folder {
    path: PathBuf,
    earlier: BTreeMap<String, String>,
}

impl Folder {
    /// Reads what an earlier export left. Nothing is made yet.
    pub fn open(path: &Path) -> Result<Self> {
        let above = path.parent().filter(|above| !above.as_os_str().is_empty());
        if above.is_some_and(|above| !above.is_dir()) {
            return Err(Error::file(path, "the folder above this does not exist; make it first"));
        }
        if path.symlink_metadata().is_ok() && !path.is_dir() {
            return Err(Error::file(path, "this is no folder; name a new or an empty one"));
        }
        let record = path.join(RECORD);
        if record.symlink_metadata().is_err() {
            return Ok(Self { path: path.to_owned(), earlier: BTreeMap::new() });
        }
        files::require_regular(&record)?;
        let stays_within =
            |name: &String| Path::new(name).components().all(|part| matches!(part, Component::Normal(_)));
        match serde_json::from_str(&files::read_text(&record, CONFIG_BYTES)?) {
            Ok(Record { version: VERSION, files }) if files.keys().all(stays_within) => {
                Ok(Self { path: path.to_owned(), earlier: files })
            }
            _ => Err(Error::file(
                &record,
                "this is no record that this release can read; name a new or an empty folder",
            )),
        }
    }

    /// No file appears until all are on the disk. An earlier export's other files go, unless they have been edited.
    pub fn write(&self, texts: &[(String, String)]) -> Result {
        let checksums = texts.iter().map(|(name, text)| (name.clone(), checksum(text.as_bytes())));
        let record = Record { version: VERSION, files: checksums.collect() };
        let mut changed = Vec::new();
        for (name, text) in texts {
            let path = self.path.join(name);
            let found = checksum_at(&path);
            // A file that is already right keeps its date, so that make builds nothing again.
            if found.as_ref() == record.files.get(name) {
                continue;
            }
            if path.symlink_metadata().is_ok()
                && (found.is_none() || found.as_ref() != self.earlier.get(name))
            {
                return Err(Error::file(
                    &path,
                    "no export left this as it is; move it away, or name another folder",
                ));
            }
            changed.push((path, text.as_bytes()));
        }
        for folder in changed.iter().filter_map(|(path, _)| path.parent()) {
            fs::create_dir_all(folder).map_err(Error::io("write", folder))?;
        }
        let record_text = format!("{:#}\n", serde_json::json!(record));
        changed.push((self.path.join(RECORD), record_text.as_bytes()));
        files::write_together(&Vec::from_iter(changed.iter().map(|(path, bytes)| (path.as_path(), *bytes))))?;

        for (name, written) in self.earlier.iter().filter(|(name, _)| !record.files.contains_key(*name)) {
            let path = self.path.join(name);
            if checksum_at(&path).as_ref() == Some(written) {
                fs::remove_file(&path).map_err(Error::io("remove", &path))?;
            }
        }
        Ok(())
    }
}
