//! Measurements that are saved as they are made, so that a run can be stopped and resumed.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::Serialize;
use serde::de::DeserializeOwned;
use xxhash_rust::xxh3::xxh3_128;

use crate::shell::Result;

/// Lists of measurements by key.
pub struct Journal<T> {
    path: PathBuf,
    entries: BTreeMap<String, Vec<T>>,
}

impl<T: Serialize + DeserializeOwned> Journal<T> {
    /// The one in `folder` whose measurements were made under exactly these `conditions`.
    pub fn open(folder: &Path, name: &str, conditions: &[&[u8]]) -> Result<Self> {
        let path = folder.join(format!("{name}-{:032x}.json", xxh3_128(&conditions.join(&0))));
        let entries =
            if path.exists() { serde_json::from_slice(&std::fs::read(&path)?)? } else { BTreeMap::new() };
        Ok(Self { path, entries })
    }

    pub fn get(&self, key: &str) -> &[T] {
        self.entries.get(key).map_or(&[], Vec::as_slice)
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    pub fn add(&mut self, key: &str, entry: T) -> Result {
        self.entries.entry(key.to_owned()).or_default().push(entry);
        self.save()
    }

    pub fn forget(&mut self, key: &str) -> Result {
        self.entries.remove(key);
        self.save()
    }

    fn save(&self) -> Result {
        let partial = self.path.with_extension("partial");
        std::fs::write(&partial, serde_json::to_vec_pretty(&self.entries)?)?;
        Ok(std::fs::rename(partial, &self.path)?)
    }
}

#[test]
fn a_journal_resumes_only_under_the_same_conditions() -> Result {
    let folder = tempfile::tempdir()?;
    let open = |binary: &[u8]| Journal::<u32>::open(folder.path(), "rounds", &[binary, b"2 threads"]);
    open(b"one")?.add("cell", 1)?;
    open(b"one")?.add("cell", 2)?;
    assert_eq!(open(b"one")?.get("cell"), [1, 2]);
    assert!(open(b"one")?.get("other cell").is_empty());
    assert!(open(b"two")?.get("cell").is_empty());
    open(b"one")?.forget("cell")?;
    assert!(open(b"one")?.get("cell").is_empty());
    Ok(())
}
