//! What binds, found by experiment: each resource is doubled in turn, and the work is run again.
//!
//! The analytic engine first screens every change on the programs as they are. Those that matter are then run as a user
//! would run them: compiled for the changed machine, and simulated.

mod candidates;

use std::sync::{Mutex, PoisonError};

use millstream_compiler::Options;
use millstream_graph::Model;
use millstream_io::Progress;
use millstream_isa::Machine;
use rayon::prelude::*;
use serde::Serialize;

use self::candidates::{Candidate, candidates, middle_of_long_prompt};
use crate::resource::has_sram_port;
use crate::workload::Subject;
use crate::{
    DesignError, Engine, Estimator, Profile, ProfileError, Profiler, Programs, Resource, Share, Work,
    Workload,
};

/// How many changes are listed, unless another number is asked for.
pub const LISTED_CHANGES: usize = 3;
/// A change that gains less is not listed, and doublings that are nearer than this tie.
const LEAST_GAIN: f64 = 1.01;
/// A doubling is run if the screen puts it within this factor of the best, since it could turn out better.
const CONTENDING: f64 = 1.2;
/// Of doublings that tie, one of a resource that is at least so busy is taken to bind.
const BUSY: f64 = 0.5;
/// The changes to longer work are estimated, and not simulated.
const MOST_SIMULATED_CYCLES: u64 = 20_000_000;

/// What binds some work, and what would help.
#[derive(Clone, Debug, Serialize)]
pub struct Bottleneck {
    /// The resource whose doubling gains the most.
    pub bound: Resource,
    /// That gain.
    pub bound_speedup: f64,
    /// What counted it.
    pub bound_engine: Engine,
    /// Whether the memory includes SRAM with a port of its own.
    #[serde(skip)]
    pub(crate) has_sram_port: bool,
    /// The changes that gain the most, the best first.
    pub changes: Vec<Change>,
}

/// A change, and the result of running it.
#[derive(Clone, Debug, Serialize)]
pub struct Change {
    /// As `KEY=VALUE`, where a key is the machine's or `recurrence`.
    pub settings: Vec<String>,
    /// The resource that they double, if they are its [settings](Resource::doubled).
    pub doubles: Option<Resource>,
    /// The time without them over the time with them. Where that is only estimated, so is the first.
    pub speedup: f64,
    /// With them.
    pub cycles: u64,
    /// What counted those.
    pub engine: Engine,
    /// Whether the model was compiled again for them.
    pub recompiled: bool,
}

impl Change {
    /// The flags of `profile` that make it.
    pub(crate) fn flags(&self) -> String {
        let flag = |setting: &String| match setting.strip_prefix("recurrence=") {
            Some(form) => format!("--recurrence {form}"),
            None => format!("--set {setting}"),
        };
        Vec::from_iter(self.settings.iter().map(flag)).join(" ")
    }
}

/// How to time some work and look for its bottleneck.
#[derive(Clone, Copy)]
pub struct Inquiry<'a> {
    /// What counts the cycles.
    pub engine: Engine,
    /// The most changes to list. With none, the screen alone says what binds.
    pub changes: usize,
    /// What the programs were compiled from. Without it, every change runs the same programs.
    pub source: Option<(&'a Model, &'a Options)>,
}

/// A candidate's cycles.
struct Trial {
    candidate: Candidate,
    cycles: u64,
    engine: Engine,
    /// Whether it was timed as the work itself is, and not by the closed forms alone.
    is_as_asked: bool,
    recompiled: bool,
}

/// The trials, and the estimate of the work as it is.
struct Trials {
    estimated_cycles: u64,
    screened: Vec<Trial>,
    confirmed: Vec<Trial>,
}

impl Inquiry<'_> {
    /// With the usual number of changes, on the same programs.
    pub fn new(engine: Engine) -> Self {
        Self { engine, changes: LISTED_CHANGES, source: None }
    }

    /// Times the work, and meanwhile tries changes on the pool's other threads. The `profiler` serves the cycle engine.
    pub fn profile(&self, workload: &Workload, profiler: Profiler) -> Result<Profile, ProfileError> {
        // Such a model is of one memory, which no key changes.
        let is_detailed = profiler.dram.is_some();
        let part = middle_of_long_prompt(workload);
        let tried = part.as_ref().unwrap_or(workload);
        let mut trials = None;
        let mut profile = rayon::in_place_scope(|scope| {
            scope.spawn(|_| trials = Some(self.try_changes(tried, is_detailed || part.is_some())));
            workload.time(self.engine, profiler)
        })?;
        let trials = trials.expect("the scope waits for its task")?;
        profile.bottleneck = Some(trials.conclude(&profile, workload.machine, self.changes));
        Ok(profile)
    }

    fn try_changes(&self, workload: &Workload, only_estimates: bool) -> Result<Trials, ProfileError> {
        let estimator = Estimator::new(workload)?;
        let estimated_cycles = estimator.profile(workload.machine)?.cycles;
        let screen = |candidate: Candidate| match candidate.needs_compiler {
            true => self.run(workload, candidate, false),
            false => {
                let cycles = estimator.profile(&candidate.machine)?.cycles;
                Ok(Some(Trial {
                    candidate,
                    cycles,
                    engine: Engine::Analytic,
                    is_as_asked: false,
                    recompiled: false,
                }))
            }
        };
        let screened = candidates(self, workload).into_par_iter().map(screen);
        let mut screened: Vec<Trial> = screened.filter_map(Result::transpose).collect::<Result<_, _>>()?;
        screened.sort_by_key(|trial| trial.cycles);

        let best =
            screened.iter().find(|trial| trial.candidate.doubles.is_some()).map_or(0, |trial| trial.cycles);
        let matters = |(place, trial): &(usize, Trial)| {
            let is_listed =
                *place < self.changes && LEAST_GAIN * (trial.cycles as f64) < estimated_cycles as f64;
            let contends =
                trial.candidate.doubles.is_some() && (trial.cycles as f64) < CONTENDING * best as f64;
            is_listed || contends && self.changes > 0
        };
        let (wanted, others): (Vec<_>, Vec<_>) = screened.into_iter().enumerate().partition(matters);
        let is_as_asked = !only_estimates && estimated_cycles <= MOST_SIMULATED_CYCLES;
        // A prompt's tiles depend on the machine, but a lone step's programs hardly do.
        let is_prompt = matches!(workload.subject, Subject::Model(_, Work::Prefill { .. }));
        let progress = Mutex::new(Progress::new("Trying changes", wanted.len() as u64));
        let confirm = |(_, trial): (usize, Trial)| {
            let confirmed = match is_as_asked || is_prompt && !trial.recompiled {
                true => self.run(workload, trial.candidate, is_as_asked),
                false => Ok(Some(trial)),
            };
            progress.lock().unwrap_or_else(PoisonError::into_inner).advance(1);
            confirmed
        };
        let confirmed = wanted.into_par_iter().with_max_len(1).map(confirm).filter_map(Result::transpose);
        Ok(Trials {
            estimated_cycles,
            confirmed: confirmed.collect::<Result<_, _>>()?,
            screened: others.into_iter().map(|(_, trial)| trial).collect(),
        })
    }

    /// `None` if the model does not work with the change.
    fn run(
        &self,
        workload: &Workload,
        candidate: Candidate,
        is_as_asked: bool,
    ) -> Result<Option<Trial>, ProfileError> {
        let time = |workload: &Workload| match is_as_asked {
            true => workload.time(self.engine, Profiler::default()),
            false => workload.estimate(),
        };
        let timed = match (workload.subject, self.source) {
            (Subject::Model(_, work), Some((model, options))) => {
                let recurrence = candidate.recurrence.unwrap_or(options.recurrence);
                let options = Options { machine: candidate.machine.clone(), recurrence, ..options.clone() };
                Programs::compile(model, &options, work.programs()).map_err(DesignError::from).and_then(
                    |programs| {
                        let changed = programs.workload(work)?;
                        Ok(time(&Workload { routes: workload.routes, seed: workload.seed, ..changed })?)
                    },
                )
            }
            _ => time(&workload.clone().on(&candidate.machine)).map_err(DesignError::from),
        };
        match timed {
            Ok(Profile { cycles, engine, .. }) => {
                Ok(Some(Trial { candidate, cycles, engine, is_as_asked, recompiled: self.source.is_some() }))
            }
            Err(error) if error.is_of_design() => Ok(None),
            Err(error) => {
                Err(ProfileError::Change { settings: candidate.settings.join(" "), source: error.into() })
            }
        }
    }
}

impl Trials {
    fn conclude(self, profile: &Profile, machine: &Machine, listed: usize) -> Bottleneck {
        let change = |Trial { candidate, cycles, engine, is_as_asked, recompiled }: Trial| {
            let before = if is_as_asked { profile.cycles } else { self.estimated_cycles };
            let speedup = before as f64 / cycles as f64;
            let cycles = if is_as_asked { cycles } else { (profile.cycles as f64 / speedup).round() as u64 };
            let Candidate { settings, doubles, .. } = candidate;
            Change { settings, doubles, speedup, cycles, engine, recompiled }
        };
        let screened = Vec::from_iter(self.screened.into_iter().map(change));
        let mut changes = Vec::from_iter(self.confirmed.into_iter().map(change));
        let doubling =
            |resource| changes.iter().chain(&screened).find(|change| change.doubles == Some(resource));
        let gain = |resource| (resource, doubling(resource).map_or(1.0, |change| change.speedup));
        let (bound, bound_speedup) = binding(Resource::ALL.map(gain), profile);
        let bound_engine = doubling(bound).map_or(profile.engine, |change| change.engine);
        changes.retain(|change| change.speedup >= LEAST_GAIN);
        changes.sort_by(|one, other| other.speedup.total_cmp(&one.speedup));
        changes.truncate(listed);
        Bottleneck { bound, bound_speedup, bound_engine, has_sram_port: has_sram_port(machine), changes }
    }
}

/// The resource whose doubling gains the most. Of those that tie, it is the busiest, or latency if none is busy.
fn binding(gains: [(Resource, f64); Resource::ALL.len()], profile: &Profile) -> (Resource, f64) {
    let most = gains.iter().fold(0.0, |most, (_, gain)| gain.max(most));
    // The vector unit also counts as busy while it waits for its own results, which more lanes do not hasten.
    let sum = |of: fn(&Share) -> u64| profile.operators.iter().map(of).sum::<u64>();
    let mostly_waits = sum(|share| share.vector_steps) < sum(|share| share.vector_cycles) / 2;
    let busy = |resource| profile.busy_share(resource).unwrap_or(0.0);
    let rank = |&(resource, _): &(Resource, f64)| match resource {
        Resource::Vector if mostly_waits => 0.0,
        Resource::Latency if mostly_waits => busy(Resource::Vector).max(BUSY),
        Resource::Latency => BUSY,
        _ => busy(resource),
    };
    let tied = gains.into_iter().filter(|(_, gain)| LEAST_GAIN * gain >= most);
    tied.max_by(|one, other| rank(one).total_cmp(&rank(other))).expect("the best ties with itself")
}
