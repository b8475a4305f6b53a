//! A sweep's results, as they come: a file for each shard, with a line of JSON for each result.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{File, TryLockError};
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use millstream_io::{Error, files};
use serde_json::{Value, json};

use super::point::{Outcome, Recheck};
use super::schema::{Heading, Line, Record, SWEEP_VERSION};
use super::{Shard, Sweep, SweepError};

const MAX_JOURNAL_BYTES: u64 = 1 << 30;
const PREFIX: &str = "journal-";
const SUFFIX: &str = ".jsonl";

/// The journals in a folder, which must all be of one sweep.
pub(super) struct Journals<'a> {
    sweep: &'a Sweep,
    folder: &'a Path,
    /// Of the code that is running.
    stamp: &'a str,
    heading: Heading,
}

/// What journals hold.
#[derive(Default)]
pub(super) struct Records {
    pub(super) points: BTreeMap<usize, Outcome>,
    pub(super) rechecks: Vec<Recheck>,
    /// Points with a result that other code made. Those results are never used.
    pub(super) stale: BTreeSet<usize>,
}

/// One shard's journal, which no other run can write to meanwhile.
pub(super) struct Writer<'a> {
    journals: &'a Journals<'a>,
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

impl Writer<'_> {
    pub(super) fn add(&self, record: Record) -> Result<(), Error> {
        let line = json!(Line::new(record, self.journals.sweep, self.journals.stamp)).to_string();
        let mut file = self.file.lock().unwrap_or_else(PoisonError::into_inner);
        file.append(&line).map_err(Error::io("write", &self.path))
    }
}

impl<'a> Journals<'a> {
    pub(super) fn new(sweep: &'a Sweep, folder: &'a Path, stamp: &'a str) -> Self {
        Self { sweep, folder, stamp, heading: Heading::of(sweep) }
    }

    pub(super) fn description(&self) -> &Value {
        &self.heading.sweep
    }

    /// What every shard has so far.
    pub(super) fn read(&self) -> Result<Records, SweepError> {
        let mut records = Records::default();
        for path in journals(self.folder)? {
            self.read_file(&path, &mut records)?;
        }
        Ok(records)
    }

    /// Opens a shard's journal, in the current version and without stale or torn lines. No other run may be opening one.
    pub(super) fn writer(&'a self, shard: Shard) -> Result<Writer<'a>, SweepError> {
        let path = self.folder.join(format!("{PREFIX}{}-of-{}{SUFFIX}", shard.own, shard.count));
        let mut text = format!("{}\n", json!(self.heading));
        let mut is_sound = false;
        if path.exists() {
            drop(open_alone(&path)?);
            text += &self.read_file(&path, &mut Records::default())?;
            is_sound = files::read(&path, MAX_JOURNAL_BYTES)? == text.as_bytes();
        }
        if !is_sound {
            files::write(&path, text.as_bytes())?;
        }
        let file = Mutex::new(Appender { out: open_alone(&path)?, failure: None });
        Ok(Writer { journals: self, path, file })
    }

    /// Adds one journal's results to the others, and gives the lines of those that are fresh.
    fn read_file(&self, path: &Path, records: &mut Records) -> Result<String, SweepError> {
        let bytes = files::read(path, MAX_JOURNAL_BYTES)?;
        let text = String::from_utf8_lossy(complete(&bytes));
        let mut lines = (1..)
            .zip(text.trim_start_matches('\u{feff}').lines())
            .filter(|(_, line)| !line.trim().is_empty());
        self.check_heading(path, lines.next().map_or("", |(_, line)| line))?;
        let mut fresh = String::new();
        for (number, text) in lines {
            let damaged = || SweepError::DamagedLine { path: path.to_owned(), line: number };
            let line =
                serde_json::from_str::<Line>(text).ok().filter(|line| line.index() < self.sweep.count());
            let line = line.ok_or_else(damaged)?;
            if line.stamp() != Some(self.stamp) {
                records.stale.insert(line.index());
                continue;
            }
            match line.into_record().ok_or_else(damaged)? {
                Record::Point(index, outcome) => drop(records.points.insert(index, outcome)),
                Record::Recheck(recheck) => records.rechecks.push(recheck),
            }
            fresh.extend([text, "\n"]);
        }
        Ok(fresh)
    }

    fn check_heading(&self, path: &Path, line: &str) -> Result<(), SweepError> {
        let damaged = || SweepError::DamagedHeading(path.to_owned());
        let found: Heading = serde_json::from_str(line).map_err(|_| damaged())?;
        if found.version > SWEEP_VERSION {
            return Err(SweepError::LaterVersion { path: path.to_owned(), version: found.version });
        }
        let theirs = found.into_current().ok_or_else(damaged)?;
        let mut fields = self.description().as_object().into_iter().flatten();
        match fields.find(|(field, ours)| theirs[field] != **ours) {
            Some((field, _)) => Err(SweepError::OtherSweep { path: path.to_owned(), field: field.clone() }),
            None => Ok(()),
        }
    }
}

/// For appending. Where locks do not work, nobody is kept out.
fn open_alone(path: &Path) -> Result<File, SweepError> {
    let file = File::options().append(true).open(path).map_err(Error::io("write", path))?;
    match file.try_lock() {
        Err(TryLockError::WouldBlock) => Err(SweepError::Busy(path.to_owned())),
        Ok(()) | Err(TryLockError::Error(_)) => Ok(file),
    }
}

/// Without the line that a killed or running writer has only begun.
fn complete(bytes: &[u8]) -> &[u8] {
    &bytes[..bytes.iter().rposition(|&byte| byte == b'\n').map_or(0, |end| end + 1)]
}

/// Those of every shard, in order.
pub(super) fn journals(folder: &Path) -> Result<Vec<PathBuf>, Error> {
    let paths = folder.read_dir().and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let mut paths: Vec<PathBuf> = paths.map_err(Error::io("read", folder))?;
    let is_journal = |name: &str| name.starts_with(PREFIX) && name.ends_with(SUFFIX);
    paths.retain(|path| path.file_name().and_then(|name| name.to_str()).is_some_and(is_journal));
    paths.sort();
    Ok(paths)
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
