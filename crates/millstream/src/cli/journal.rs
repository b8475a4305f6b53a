//! A sweep's results, as they come: a file for each shard, with a line of JSON for each result.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use millstream_design_space::{Point, Recheck};
use millstream_io::files;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{Error, Result};

/// The version of a sweep's files that this release writes.
pub const SWEEP_VERSION: u64 = 1;
const MAX_JOURNAL_BYTES: u64 = 1 << 30;
const PREFIX: &str = "journal-";
const SUFFIX: &str = ".jsonl";

/// Every line but the first, which says what sweep the file belongs to.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Line {
    Point(Box<Point>),
    Recheck(Recheck),
}

pub struct Journal {
    folder: PathBuf,
    heading: Value,
    points: usize,
    path: PathBuf,
    file: Mutex<Appender<File>>,
}

/// Adds lines until one fails. That one may be torn, which the next run mends only if it is the last.
struct Appender<W> {
    out: W,
    failure: Option<ErrorKind>,
}

impl<W: Write> Appender<W> {
    fn append(&mut self, line: &str) -> std::io::Result<()> {
        self.failure.map_or(Ok(()), Err)?;
        self.out
            .write_all(format!("{line}\n").as_bytes())
            .inspect_err(|error| self.failure = Some(error.kind()))
    }
}

impl Journal {
    /// Opens one shard's file, unless the folder holds another sweep, or `results` that are no sweep's.
    pub fn open(
        folder: &Path,
        shard: &str,
        description: Value,
        points: usize,
        results: &[PathBuf],
    ) -> Result<Self> {
        std::fs::create_dir_all(folder).map_err(Error::io("make the folder", folder))?;
        let (heading, path) = (
            json!({"version": SWEEP_VERSION, "sweep": description}),
            folder.join(format!("{PREFIX}{shard}{SUFFIX}")),
        );
        results.iter().try_for_each(|path| files::check_folder(path))?;
        let _turn = take_turn(folder)?;
        read(folder, &heading, points)?;
        if let (true, Some(foreign)) =
            (journals(folder)?.is_empty(), results.iter().find(|path| path.exists()))
        {
            return Err(Error::file(
                foreign,
                "the sweep would replace this file; move it, or give another folder",
            ));
        }
        if !path.exists() {
            files::write(&path, format!("{heading}\n").as_bytes())?;
        }
        let failed = Error::io("write", &path);
        let file = File::options().append(true).open(&path).map_err(&failed)?;
        if matches!(file.try_lock(), Err(std::fs::TryLockError::WouldBlock)) {
            return Err(Error::file(
                &path,
                "another run of this shard is writing it; wait for that, or give another --shard",
            ));
        }
        let whole = complete(&files::read(&path, MAX_JOURNAL_BYTES)?).len();
        file.set_len(whole as u64).map_err(&failed)?;
        drop(failed);
        let file = Mutex::new(Appender { out: file, failure: None });
        Ok(Self { folder: folder.to_owned(), heading, points, path, file })
    }

    pub fn description(&self) -> &Value {
        &self.heading["sweep"]
    }

    pub fn add(&self, line: &Line) -> Result {
        let mut file = self.file.lock().unwrap_or_else(PoisonError::into_inner);
        file.append(&json!(line).to_string()).map_err(Error::io("write", &self.path))
    }

    /// What every shard has so far. The points are in order.
    pub fn results(&self) -> Result<(Vec<Point>, Vec<Recheck>)> {
        read(&self.folder, &self.heading, self.points)
    }
}

/// Waits until no other shard is starting or merging, and keeps them out until the result is dropped.
pub fn take_turn(folder: &Path) -> Result<File> {
    let path = folder.join(".sweep.lock");
    let lock = File::create(&path).map_err(Error::io("write", &path))?;
    // Where locks do not work, a last run without --shard still merges everything.
    let _ = lock.lock();
    Ok(lock)
}

/// Without the line that a killed or running writer has only begun.
fn complete(bytes: &[u8]) -> &[u8] {
    &bytes[..bytes.iter().rposition(|&byte| byte == b'\n').map_or(0, |end| end + 1)]
}

fn journals(folder: &Path) -> Result<Vec<PathBuf>> {
    let paths = folder.read_dir().and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let mut paths: Vec<PathBuf> = paths.map_err(Error::io("read", folder))?;
    let is_journal = |name: &str| name.starts_with(PREFIX) && name.ends_with(SUFFIX);
    paths.retain(|path| path.file_name().and_then(|name| name.to_str()).is_some_and(is_journal));
    Ok(paths)
}

fn read(folder: &Path, heading: &Value, count: usize) -> Result<(Vec<Point>, Vec<Recheck>)> {
    let (mut points, mut rechecks) = (BTreeMap::new(), Vec::new());
    for path in journals(folder)? {
        let bytes = files::read(&path, MAX_JOURNAL_BYTES)?;
        let text = String::from_utf8_lossy(complete(&bytes));
        let mut lines = (1..)
            .zip(text.trim_start_matches('\u{feff}').lines())
            .filter(|(_, line)| !line.trim().is_empty());
        let damaged = |number: usize| {
            Error::file(
                &path,
                format!(
                    "line {number} is damaged; delete {}, and its work is done again",
                    if number == 1 { "the file" } else { "that line" }
                ),
            )
        };
        let found: Value =
            lines.next().and_then(|(_, line)| serde_json::from_str(line).ok()).ok_or_else(|| damaged(1))?;
        if found["version"] != heading["version"] {
            return Err(Error::file(
                &path,
                format!(
                    "`version` is {}, but this Millstream reads version {SWEEP_VERSION}; upgrade it",
                    found["version"]
                ),
            ));
        }
        if let Some((field, _)) = heading["sweep"]
            .as_object()
            .into_iter()
            .flatten()
            .find(|(field, ours)| found["sweep"][field] != **ours)
        {
            return Err(Error::file(
                &path,
                format!(
                    "it belongs to a sweep that differs in `{field}`; repeat that one's command, or give another folder"
                ),
            ));
        }
        for (number, line) in lines {
            match serde_json::from_str(line) {
                Ok(Line::Point(point)) if point.index < count => drop(points.insert(point.index, *point)),
                Ok(Line::Recheck(recheck)) => rechecks.push(recheck),
                _ => return Err(damaged(number)),
            }
        }
    }
    Ok((points.into_values().collect(), rechecks))
}

#[test]
fn nothing_follows_a_torn_line_even_if_room_is_made() {
    let (mut cramped, mut roomy) = ([0; 6], [0; 8]);
    let mut journal = Appender { out: &mut cramped[..], failure: None };
    assert!(journal.append("one").is_ok() && journal.append("two").is_err());
    journal.out = &mut roomy;
    assert!(journal.append("three").is_err());
    assert_eq!((complete(&cramped), roomy), (&b"one\n"[..], [0; 8]));
}
