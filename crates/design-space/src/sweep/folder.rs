//! Runs a sweep in its folder: resumes it, does one shard of it, and merges what all shards have.

use std::collections::HashSet;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::sync::{Mutex, PoisonError};

use millstream_io::files::{self, Lock};
use millstream_io::{Error, Progress, check_cancelled, note, whole_number};
use rayon::prelude::*;
use serde_json::{Value, json};

use super::journal::{Journals, Writer, journals};
use super::point::{Point, Recheck};
use super::schema::{Record, SWEEP_VERSION};
use super::{Findings, MAX_POINTS, Shortfall, Sweep, SweepError};
use crate::Report;

const PAGE_TITLE: &str = "Design space";
/// Each file of results, and what only a sweep's has at its start.
const RESULT_FILES: [(&str, &[&str]); 3] = [
    ("sweep.json", &["\"time_error\"", "\"area_error\""]),
    ("sweep.csv", &["index,model,", ",on_decode_front,"]),
    ("report.html", &["content=\"default-src 'none';", "<title>Design space"]),
];
const RECOGNISED_BYTES: u64 = 4096;

/// Every `count`th point of a sweep.
#[derive(Clone, Copy, Debug)]
pub struct Shard {
    pub(super) own: usize,
    pub(super) count: usize,
}

impl Shard {
    /// Every point.
    pub const WHOLE: Self = Self { own: 0, count: 1 };
}

/// `I/N`, where I counts from 0 or from 1: shard N is shard 0.
impl FromStr for Shard {
    type Err = SweepError;

    fn from_str(text: &str) -> Result<Self, SweepError> {
        let numbers =
            text.split_once('/').and_then(|(own, count)| whole_number::<usize>(own).zip(whole_number(count)));
        match numbers {
            Some((own, count @ 1..=MAX_POINTS)) if own <= count => Ok(Self { own: own % count, count }),
            _ => Err(SweepError::Shard(text.to_owned())),
        }
    }
}

/// What all shards have so far.
#[derive(Clone, Debug)]
pub struct Results {
    /// What `sweep.json` holds.
    pub json: Value,
    /// What `report.html` holds.
    pub html: String,
    /// The findings, for a terminal.
    pub text: String,
    /// Whether every point is done, and there is no shortfall.
    pub complete: bool,
    /// How many have figures.
    pub working_points: usize,
    /// Why they are no answer.
    pub shortfall: Option<Shortfall>,
}

/// The JSON, the table and the page.
pub fn result_files(folder: &Path) -> [PathBuf; 3] {
    RESULT_FILES.map(|(name, _)| folder.join(name))
}

/// Refuses to replace a file that no sweep wrote, or the results of one whose journals are gone.
fn check_results(folder: &Path) -> Result<(), SweepError> {
    let has_journals = !journals(folder)?.is_empty();
    for (name, marks) in RESULT_FILES {
        let path = folder.join(name);
        if path.exists() && !(has_journals && path.is_file() && starts_with_all(&path, marks)?) {
            return Err(SweepError::ForeignFile(path));
        }
        files::check_folder(&path)?;
    }
    Ok(())
}

fn starts_with_all(path: &Path, marks: &[&str]) -> Result<bool, Error> {
    let mut start = Vec::new();
    File::open(path)
        .and_then(|file| file.take(RECOGNISED_BYTES).read_to_end(&mut start))
        .map_err(Error::io("read", path))?;
    let start = String::from_utf8_lossy(&start);
    Ok(marks.iter().all(|mark| start.contains(mark)))
}

/// Waits until no other shard is starting or merging, and keeps them out until the result is dropped. Where locks do not
/// work, a last run of the whole sweep still merges everything.
fn take_turn(folder: &Path) -> Result<Lock, SweepError> {
    let path = folder.join(".sweep.lock");
    let lock = Lock::exclusive(&path);
    check_cancelled()?;
    Ok(lock.map_err(Error::io("write", &path))?)
}

/// Saves each result, and shows progress.
struct Keeper<'a> {
    writer: &'a Writer<'a>,
    progress: Mutex<Progress>,
}

impl<'a> Keeper<'a> {
    fn new(writer: &'a Writer<'a>, task: &str, total: usize) -> Self {
        Self { writer, progress: Mutex::new(Progress::new(task, total as u64)) }
    }

    fn keep(&self, record: Record) -> Result<(), SweepError> {
        self.writer.add(record)?;
        self.progress.lock().unwrap_or_else(PoisonError::into_inner).advance(1);
        Ok(check_cancelled()?)
    }
}

impl Sweep {
    /// Does what a folder lacks of a shard, and writes the results of all shards so far. The run that finds every point
    /// there also rechecks the fronts, for so many cycles in all.
    ///
    /// The `stamp` tells this compiler and cost model from any others, whose results are never used.
    pub fn run(
        &self,
        folder: &Path,
        shard: Shard,
        recheck_cycles: u64,
        stamp: &str,
    ) -> Result<Results, SweepError> {
        self.check()?;
        std::fs::create_dir_all(folder).map_err(Error::io("make the folder", folder))?;
        let journals = Journals::new(self, folder, stamp);

        let turn = take_turn(folder)?;
        let earlier = journals.read()?;
        check_results(folder)?;
        let writer = journals.writer(shard)?;
        drop(turn);

        let is_left = |index: &usize| !earlier.points.contains_key(index);
        let stale = earlier.stale.iter().filter(|index| is_left(index)).count();
        if stale > 0 {
            note(format_args!(
                "{stale} points were timed by another version of Millstream, so they are timed again"
            ));
        }
        let left = Vec::from_iter((shard.own..self.count()).step_by(shard.count).filter(is_left));
        let keeper = Keeper::new(&writer, "Sweeping", left.len());
        self.time(&left, &|index, outcome| keeper.keep(Record::Point(index, outcome)))?;
        drop(keeper);

        let _turn = take_turn(folder)?;
        let records = journals.read()?;
        let preset = self.preset();
        let points: Vec<Point> =
            records.points.par_iter().map(|(&index, outcome)| self.point(index, outcome, preset)).collect();
        let mut rechecks = records.rechecks;
        if points.len() == self.count() {
            let more = self.recheck_fronts(&points, &rechecks, recheck_cycles, &writer)?;
            rechecks.extend(more);
        }
        write_results(folder, &Findings::new(self, &points, &rechecks), journals.description(), stamp)
    }

    fn recheck_fronts(
        &self,
        points: &[Point],
        done: &[Recheck],
        cycles: u64,
        writer: &Writer,
    ) -> Result<Vec<Recheck>, SweepError> {
        let estimated = Findings::new(self, points, &[]);
        let done: HashSet<_> = done.iter().map(|done| (done.index, done.phase)).collect();
        let mut wanted = estimated.to_recheck(cycles);
        wanted.retain(|wanted| !done.contains(wanted));
        let keeper = Keeper::new(writer, "Rechecking the fronts", wanted.len());
        let recheck = |&(index, phase): &_| match self.recheck(index, phase) {
            Ok(recheck) => Some(keeper.keep(Record::Recheck(recheck)).map(|()| recheck)),
            Err(error) if error.is_of_design() => {
                note(format_args!("Cannot recheck {}: {error}", estimated.describe(index)));
                None
            }
            Err(error) => Some(Err(error.into())),
        };
        wanted.par_iter().rev().with_max_len(1).filter_map(recheck).collect()
    }
}

fn write_results(
    folder: &Path,
    findings: &Findings,
    description: &Value,
    stamp: &str,
) -> Result<Results, SweepError> {
    let [json_path, csv_path, page_path] = result_files(folder);
    let shortfall = findings.shortfall(&csv_path);
    let complete = findings.has_every_point() && shortfall.is_none();

    let mut json = json!(findings);
    json["version"] = SWEEP_VERSION.into();
    json["stamp"] = stamp.into();
    json["sweep"] = description.clone();
    json["complete"] = complete.into();
    let mut csv = Vec::new();
    findings.write_csv(&mut csv).map_err(Error::io("write", &csv_path))?;
    let models = findings.sweep.model_names().join(" and ");
    let mut page = Report::new(format!("{PAGE_TITLE} of {models:.200}"));
    page.sweep(findings)?;
    let html = page.finish();

    // A sweep can take hours, in which a file may have been put there.
    check_results(folder)?;
    files::write_together(&[
        (&page_path, html.as_bytes()),
        (&csv_path, &csv),
        (&json_path, format!("{json}\n").as_bytes()),
    ])?;
    findings.lowered_chunks().into_iter().for_each(note);
    let working_points = findings.points.iter().filter(|point| point.reason.is_none()).count();
    Ok(Results { json, html, text: findings.to_string(), complete, working_points, shortfall })
}
