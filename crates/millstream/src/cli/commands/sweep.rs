//! `millstream sweep`

use std::collections::HashSet;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use clap::Args;
use millstream_design_space::{Axis, Design, Engine, Findings, MAX_POINTS, Report, Setting};
use millstream_io::{Progress, files, note, whole_number};
use rayon::prelude::*;
use serde_json::json;

use crate::cli::choice::one_of;
use crate::cli::device_flags::Threads;
use crate::cli::flags::CompileFlags;
use crate::cli::journal::{Journal, Line, SWEEP_VERSION, take_turn};
use crate::cli::output::Output;
use crate::cli::timed::{POSITION, refuse_overruled, setting, settings};
use crate::{Error, Result};

const RECHECK_CYCLES: u64 = 400_000_000;

#[derive(Args)]
pub struct Sweep {
    /// Hub names, checkpoints' folders or bare config.json files
    #[arg(required = true, value_name = "MODEL")]
    models: Vec<PathBuf>,
    /// The values of a key of the machine, or of precision, recurrence, chunk, context, position or prefill; may be
    /// repeated. KEY+KEY=V1+W1,V2+W2 moves keys together
    #[arg(long, value_name = "KEY=V1,V2...")]
    vary: Vec<String>,
    /// The folder for the results. A sweep that it holds already is resumed
    #[arg(short, long, value_name = "DIR")]
    out: PathBuf,
    /// Do only every Nth point. I may count from 0 or from 1
    #[arg(long, value_name = "I/N", value_parser = shard)]
    shard: Option<(usize, usize)>,
    /// The position of each point's decode step [default: 16]
    #[arg(long, value_name = "P")]
    position: Option<usize>,
    /// The length of each point's prompt [default: 256, or as many as its context holds]
    #[arg(long, value_name = "N")]
    prefill: Option<NonZeroUsize>,
    /// The most tokens in a prefill chunk [default: as many as fit, up to 256]
    #[arg(long, value_name = "N")]
    chunk: Option<NonZeroUsize>,
    /// What counts the cycles
    #[arg(long, ignore_case = true, default_value = "analytic", value_parser = one_of(&Engine::ALL, Engine::name))]
    engine: Engine,
    /// The most cycles to simulate in rechecking the fronts, at some ten million a second on each thread [default: 4e8]
    #[arg(long, value_name = "N", value_parser = cycles)]
    recheck_cycles: Option<u64>,
    /// Seeds the routes of experts
    #[arg(long, value_name = "S", default_value_t = 0)]
    seed: u64,
    #[command(flatten)]
    compile: CompileFlags,
    #[command(flatten)]
    threads: Threads,
    #[command(flatten)]
    output: Output,
}

/// Shard N is shard 0.
fn shard(text: &str) -> std::result::Result<(usize, usize), String> {
    let numbers = text
        .split_once('/')
        .and_then(|(own, all)| Some((own.trim().parse().ok()?, all.trim().parse().ok()?)));
    let numbers: Option<(usize, usize)> =
        numbers.filter(|&(own, all)| (1..=MAX_POINTS).contains(&all) && own <= all);
    numbers
        .map(|(own, all)| (own % all, all))
        .ok_or(format!("expected I/N such as 2/8, with I at most N and N from 1 to {MAX_POINTS}"))
}

fn cycles(text: &str) -> std::result::Result<u64, &'static str> {
    whole_number(text).ok_or("expected a whole number, such as 5e9")
}

/// The results, the table and the page.
pub fn files_written(folder: &Path) -> [PathBuf; 3] {
    ["sweep.json", "sweep.csv", "report.html"].map(|name| folder.join(name))
}

impl Sweep {
    /// Refuses a flag that an axis or the engine would overrule.
    fn check_flags(&self, axes: &[Axis], fixed: &[Setting]) -> Result {
        refuse_overruled((fixed, "--set"), &self.compile, self.chunk)?;
        let is_given = |key: &&str| {
            let own = [
                ("position", self.position.is_some()),
                // Varying the context also moves the position to its end.
                ("context", self.position.is_some()),
                ("prefill", self.prefill.is_some()),
                ("chunk", self.chunk.is_some()),
            ];
            own.contains(&(key, true))
                || self.compile.gives(key)
                || fixed.iter().any(|setting| setting.key() == *key)
        };
        match axes.iter().flat_map(Axis::keys).find(is_given) {
            Some(key) => Err(Error::refusal(format!(
                "`{key}` is varied, so the flag that sets it would do nothing; drop one"
            ))),
            None if self.engine == Engine::Cycle && self.recheck_cycles.is_some() => Err(Error::refusal(
                "--engine cycle leaves nothing to recheck; drop --recheck-cycles".to_owned(),
            )),
            None => Ok(()),
        }
    }

    pub fn run(mut self) -> Result {
        let fixed = settings(&self.compile.take_settings(), "--set")?;
        let axis = |text: &String| {
            Axis::parse(text, &setting).map_err(|error| Error::refusal(format!("--vary {text}: {error}")))
        };
        let axes: Vec<Axis> = self.vary.iter().map(axis).collect::<Result<_>>()?;
        self.check_flags(&axes, &fixed)?;
        let (mut models, mut options, mut configs) = (Vec::new(), Vec::new(), Vec::new());
        for path in &self.models {
            let (source, model, own) = self.compile.graph(path)?;
            configs.push(source.config_digest()?);
            models.push((path.to_string_lossy().into_owned(), model));
            options.push(own);
        }
        if let Some(place) = options.iter().position(|own| *own != options[0]) {
            let problem = "its machine, precision or context differs from the first model's; give checkpoints in place of images";
            return Err(Error::file(&self.models[place], problem));
        }
        let mut base = Design {
            options: options.swap_remove(0),
            position: self.position.unwrap_or(POSITION),
            prefill: self.prefill.map(usize::from),
        };
        base.options.chunk = self.chunk.map(usize::from);
        let sweep = millstream_design_space::Sweep {
            models: &models,
            base,
            fixed,
            axes,
            engine: self.engine,
            seed: self.seed,
        };
        let (count, (own, shards)) = (sweep.count().map_err(Error::refusal)?, self.shard.unwrap_or((0, 1)));
        let mut description = sweep.description();
        description["configs"] = json!(configs);
        let journal = Journal::open(
            &self.out,
            &format!("{own}-of-{shards}"),
            description,
            count,
            &files_written(&self.out),
        )?;

        let (done, _) = journal.results()?;
        let is_left = |index: &usize| done.binary_search_by_key(index, |point| point.index).is_err();
        let left: Vec<usize> = (own..count).step_by(shards).filter(is_left).collect();
        let keep = keeper(&journal, "Sweeping", left.len());
        self.threads.install(|| sweep.run(&left, &|point| keep(Line::Point(Box::new(point)))))?;
        drop(keep);
        self.merge(&sweep, &journal, count)
    }

    /// Writes what all shards have so far. Whichever finds every point there also rechecks the fronts.
    fn merge(&self, sweep: &millstream_design_space::Sweep, journal: &Journal, count: usize) -> Result {
        let _turn = take_turn(&self.out)?;
        let (points, rechecks) = journal.results()?;
        if points.len() == count {
            let estimated = Findings::new(sweep, &points, &[]);
            let mut wanted = estimated.to_recheck(self.recheck_cycles.unwrap_or(RECHECK_CYCLES));
            let done: HashSet<_> = rechecks.iter().map(|done| (done.index, done.phase)).collect();
            wanted.retain(|wanted| !done.contains(wanted));
            let keep = keeper(journal, "Rechecking the fronts", wanted.len());
            let recheck = |&(index, phase): &_| match sweep.recheck(index, phase) {
                Ok(recheck) => keep(Line::Recheck(recheck)),
                Err(reason) => {
                    note(format_args!("Cannot recheck {}: {reason}", estimated.describe(index)));
                    Ok(())
                }
            };
            self.threads.install(|| wanted.par_iter().rev().with_max_len(1).try_for_each(recheck))?;
        }
        let (findings, [json_path, csv_path, page_path]) =
            (Findings::new(sweep, &points, &journal.results()?.1), files_written(&self.out));
        let mut json = json!(findings);
        (json["version"], json["sweep"], json["complete"]) =
            (json!(SWEEP_VERSION), journal.description().clone(), json!(findings.is_complete()));
        let (mut csv, mut page) = (Vec::new(), Report::new("Design space"));
        findings.write_csv(&mut csv).map_err(Error::io("write", &csv_path))?;
        page.sweep(&findings);
        files::write_together(&[
            (&page_path, page.finish().as_bytes()),
            (&csv_path, &csv),
            (&json_path, format!("{json}\n").as_bytes()),
        ])?;
        let [json_path, csv_path, page_path] = [&json_path, &csv_path, &page_path].map(|path| path.display());
        if let Some(reason) = findings.why_none_works() {
            return Err(Error::refusal(format!(
                "no point of the sweep can work, and {csv_path} says why of each. The first: {reason}"
            )));
        }
        self.output.report(&json, format_args!("{findings}\n\nWrote {json_path}, {csv_path} and {page_path}"))
    }
}

/// Saves each result, and shows progress.
fn keeper<'a>(journal: &'a Journal, task: &str, total: usize) -> impl Fn(Line) -> Result + Sync + use<'a> {
    let progress = Mutex::new(Progress::new(task, total as u64));
    move |line| {
        journal.add(&line).map(|()| progress.lock().unwrap_or_else(PoisonError::into_inner).advance(1))
    }
}
