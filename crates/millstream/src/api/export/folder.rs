//! The folder of an export, whose files appear together and replace nothing but an earlier export's.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use millstream_io::files::{self, Replacement};
use millstream_io::limits::CONFIG_BYTES;
use millstream_io::names::CONFIG;
use serde::{Deserialize, Serialize};

use crate::{Error, Result};

/// Tells an export from any other checkpoint, whose files have the same names.
const RECORD: &str = "millstream-export.json";
const VERSION: u32 = 1;

/// The length of each file, by its name.
pub type Lengths = BTreeMap<String, u64>;

#[derive(Serialize, Deserialize)]
struct Record {
    version: u32,
    #[serde(default)]
    files: Lengths,
}

pub struct Folder {
    path: PathBuf,
    is_new: bool,
    ready: Vec<(String, Replacement)>,
}

impl Folder {
    /// Makes the folder if need be, and removes it again unless it gets its files.
    pub fn claim(path: &Path) -> Result<Self> {
        let is_new = match fs::create_dir(path) {
            Ok(()) => true,
            Err(_) if path.is_dir() => false,
            Err(cause) if cause.kind() == ErrorKind::AlreadyExists => {
                return Err(Error::file(path, "this is no folder; name a new or an empty one"));
            }
            Err(cause) if cause.kind() == ErrorKind::NotFound => {
                return Err(Error::file(path, "the folder above this does not exist; make it first"));
            }
            Err(cause) => return Err(Error::io("write", path)(cause)),
        };
        let folder = Self { path: path.to_owned(), is_new, ready: Vec::new() };
        files::remove_abandoned(path);
        folder.earlier_files().map(|_| folder)
    }

    /// Refuses a folder that holds any but an export's own files, at the lengths that they were written with.
    fn earlier_files(&self) -> Result<Vec<PathBuf>> {
        let (recorded, failed) = (self.recorded()?, Error::io("read", &self.path));
        let mut earlier = Vec::new();
        for entry in fs::read_dir(&self.path).map_err(&failed)? {
            let entry = entry.map_err(&failed)?;
            let name = entry.file_name().to_string_lossy().into_owned();
            if name == RECORD || files::partial_id(&name).is_some() {
                continue;
            }
            let metadata = entry.metadata().map_err(&failed)?;
            if !metadata.is_file() || recorded.get(&name) != Some(&metadata.len()) {
                let problem = format!(
                    "this folder holds `{name}`, which no export left so; name a new or an empty folder"
                );
                return Err(Error::file(&self.path, problem));
            }
            earlier.push(entry.path());
        }
        Ok(earlier)
    }

    fn recorded(&self) -> Result<Lengths> {
        let path = self.path.join(RECORD);
        if path.symlink_metadata().is_err() {
            return Ok(Lengths::new());
        }
        files::require_regular(&path)?;
        let problem = match serde_json::from_str(&files::read_text(&path, CONFIG_BYTES)?) {
            Ok(Record { version: VERSION, files }) => return Ok(files),
            Ok(Record { version, .. }) => {
                format!("`version` is {version}, and this release knows only {VERSION}")
            }
            Err(cause) => format!("this is no record of an export ({cause})"),
        };
        Err(Error::file(&path, format!("{problem}; name a new or an empty folder")))
    }

    /// Writes a file, which has no name yet. `fill` is also told the path that it will have.
    pub fn add(&mut self, name: &str, fill: impl FnOnce(&File, &Path) -> Result) -> Result {
        let path = self.path.join(name);
        let replacement = Replacement::begin(&path)?;
        fill(replacement.file(), &path)?;
        replacement.sync()?;
        self.ready.push((name.to_owned(), replacement));
        Ok(())
    }

    /// The config goes first and comes last, so that a kill between the renames leaves nothing that loads.
    pub fn commit(mut self) -> Result<Lengths> {
        let length = |(name, file): &(String, Replacement)| Ok((name.clone(), file.file().metadata()?.len()));
        let lengths: std::io::Result<Lengths> = self.ready.iter().map(length).collect();
        let record = Record { version: VERSION, files: lengths.map_err(Error::io("write", &self.path))? };

        let mut earlier = self.earlier_files()?;
        earlier.sort_by_key(|path| !path.ends_with(CONFIG));
        earlier.iter().try_for_each(|path| fs::remove_file(path).map_err(Error::io("replace", path)))?;
        files::write(&self.path.join(RECORD), format!("{:#}\n", serde_json::json!(record)).as_bytes())?;
        self.ready.sort_by_key(|(name, _)| name == CONFIG);
        self.ready.drain(..).try_for_each(|(_, file)| file.commit())?;
        Ok(record.files)
    }
}

impl Drop for Folder {
    fn drop(&mut self) {
        self.ready.clear();
        if self.is_new {
            // This fails, as it should, if the folder has its files.
            let _ = fs::remove_dir(&self.path);
        }
    }
}
