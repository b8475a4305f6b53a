//! Every combination of some settings, on some models.

mod findings;
mod table;
mod text;

use std::collections::{BTreeMap, HashSet};

use millstream_compiler::{Options, machine_limits};
use millstream_model::Model;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

pub use self::findings::Findings;
pub(crate) use self::findings::Scenario;
use crate::{Area, AreaModel, Design, Engine, Estimator, Profiler, Programs, RecordedRoutes, Setting, Work};

/// The most points in a sweep.
pub const MAX_POINTS: usize = 100_000;
const PREFILL: usize = 256;

/// The values of one key, or of several that move together.
#[derive(Clone, Debug)]
pub struct Axis(pub(crate) Vec<Vec<Setting>>);

/// The two kinds of work that each point is timed on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[allow(missing_docs, reason = "the names are the documentation")]
pub enum Phase {
    Decode,
    Prefill,
}

/// One result. A point that cannot work has a reason, and no figures.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Point {
    /// Its place in the sweep, in which the last axis changes fastest and the model slowest.
    pub index: usize,
    /// As it was named.
    pub model: String,
    /// The values of the varied keys.
    pub settings: Map<String, Value>,
    /// Of the decode step.
    pub cycles: Option<u64>,
    /// The least that its memory allows.
    pub floor_cycles: Option<u64>,
    /// Of the whole prompt.
    pub prefill_cycles: Option<u64>,
    /// The prompt's length.
    pub prefill_tokens: Option<usize>,
    /// The clock that times assume.
    pub clock_mhz: Option<u64>,
    /// Of one core.
    pub area: Option<Area>,
    /// Why it cannot work.
    pub reason: Option<String>,
}

/// A point of a front, on the cycle simulator.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Recheck {
    /// The point's.
    pub index: usize,
    /// The work.
    pub phase: Phase,
    /// What the simulator counted.
    pub simulated_cycles: u64,
}

/// A design space.
pub struct Sweep<'a> {
    /// Each with its name.
    pub models: &'a [(String, Model)],
    /// What the axes change.
    pub base: Design,
    /// What every point changes besides. These need work only together with each point's own settings.
    pub fixed: Vec<Setting>,
    /// What is varied.
    pub axes: Vec<Axis>,
    /// What times each point.
    pub engine: Engine,
    /// Seeds the routes.
    pub seed: u64,
}

impl Axis {
    /// Reads `KEY=V1,V2`, or `KEY+KEY=V1+W1,V2+W2`, in which a lone value goes to every key.
    pub fn parse(
        text: &str,
        setting: &dyn Fn(&str, &str) -> Result<Setting, String>,
    ) -> Result<Self, String> {
        let (keys, values) =
            text.split_once('=').ok_or("it should be KEY=V1,V2, such as vector.lanes=32,64")?;
        let keys: Vec<&str> = keys.split('+').collect();
        let step = |value: &str| {
            if matches!(value.as_bytes(), [b'0', b'0'..=b'9', b'0'..=b'9']) {
                return Err(format!(
                    "`{value}` looks like the end of a number; commas part values, so write 1000 or 1_000"
                ));
            }
            let parts: Vec<&str> = if keys.len() == 1 { vec![value] } else { value.split('+').collect() };
            if ![1, keys.len()].contains(&parts.len()) {
                return Err(format!(
                    "`{value}` should have one value, or one for each of the {} keys",
                    keys.len()
                ));
            }
            keys.iter().zip(parts.iter().cycle()).map(|(key, part)| setting(key, part)).collect()
        };
        let axis = Self(values.split(',').take(MAX_POINTS + 1).map(step).collect::<Result<_, _>>()?);
        let mut seen = HashSet::new();
        match (0..axis.0.len()).find(|&step| !seen.insert(axis.label(step))) {
            Some(step) => Err(format!("{} is given twice; keep one", axis.label(step))),
            None => Ok(axis),
        }
    }

    /// The keys that it moves.
    pub fn keys(&self) -> impl Iterator<Item = &'static str> {
        self.0[0].iter().map(Setting::key)
    }

    pub(crate) fn name(&self) -> String {
        self.keys().collect::<Vec<_>>().join("+")
    }

    /// The values of a step, each once if they are the same.
    pub(crate) fn label(&self, step: usize) -> String {
        let mut values: Vec<String> =
            self.0[step].iter().map(|setting| crate::design::plain(&setting.value())).collect();
        values.truncate(if values.iter().all(|value| *value == values[0]) { 1 } else { values.len() });
        values.join("+")
    }

    /// Other axes change the work, so their points are no rivals.
    pub(crate) fn is_of_machine(&self) -> bool {
        self.0[0].iter().all(|setting| matches!(setting, Setting::Machine(..)))
    }
}

impl Phase {
    /// Both.
    pub const ALL: [Self; 2] = [Self::Decode, Self::Prefill];

    /// Its name in reports.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Decode => "decode",
            Self::Prefill => "prefill",
        }
    }

    fn work(self, design: &Design, programs: &Programs) -> Work {
        match self {
            Self::Decode => Work::Decode(design.position),
            Self::Prefill => {
                Work::Prefill(design.prefill.unwrap_or(PREFILL.min(programs.manifest.context)), usize::MAX)
            }
        }
    }
}

impl Point {
    /// Its cycles in a phase.
    pub fn cycles_of(&self, phase: Phase) -> Option<u64> {
        if phase == Phase::Decode { self.cycles } else { self.prefill_cycles }
    }
}

impl Sweep<'_> {
    /// The number of points. An error says why the sweep as a whole is wrong.
    pub fn count(&self) -> Result<usize, String> {
        let names: HashSet<&String> = self.models.iter().map(|(name, _)| name).collect();
        if names.len() < self.models.len() {
            return Err("a model is given twice; keep one".to_owned());
        }
        let keys: Vec<&str> = self.axes.iter().flat_map(Axis::keys).collect();
        if let Some((_, key)) = keys.iter().enumerate().find(|(place, key)| keys[..*place].contains(key)) {
            return Err(format!("`{key}` is varied twice; give all its values in one --vary"));
        }
        if keys.contains(&"context") && keys.contains(&"position") {
            return Err("`context` sets the position too; vary only one of them".to_owned());
        }
        let count =
            self.axes.iter().fold(self.models.len(), |count, axis| count.saturating_mul(axis.0.len()));
        if count > MAX_POINTS {
            return Err(format!(
                "the sweep has {count} points, but the limit is {MAX_POINTS}; vary fewer values"
            ));
        }
        Ok(count)
    }

    /// All that decides the results, to tell one sweep from another.
    pub fn description(&self) -> Value {
        let Design { options, position, prefill } = &self.base;
        let of_model = |(name, model): &(String, Model)| {
            let weights: u64 = model.banks.iter().map(|bank| bank.weights()).sum();
            json!({"name": name, "family": model.family, "weights": weights})
        };
        let of_setting = |setting: &Setting| match setting {
            Setting::Precision(name, map) => json!({"precision": name, "map": map}),
            _ => json!({setting.key(): setting.value()}),
        };
        let of_axis = |axis: &Axis| {
            Value::from_iter(axis.0.iter().map(|step| Value::from_iter(step.iter().map(of_setting))))
        };
        json!({
            "models": Value::from_iter(self.models.iter().map(of_model)),
            "axes": Value::from_iter(self.axes.iter().map(of_axis)),
            "machine": options.machine,
            "set": Value::from_iter(self.fixed.iter().map(of_setting)),
            "precision": options.precision,
            "recurrence": options.recurrence,
            "context": options.context,
            "chunk": options.chunk,
            "position": position,
            "prefill": prefill,
            "engine": self.engine,
            "seed": self.seed,
        })
    }

    /// A point's model, and its step on each axis.
    pub(crate) fn place(&self, mut index: usize) -> (usize, Vec<usize>) {
        let mut steps = vec![0; self.axes.len()];
        for (step, axis) in steps.iter_mut().zip(&self.axes).rev() {
            (*step, index) = (index % axis.0.len(), index / axis.0.len());
        }
        (index, steps)
    }

    fn settings(&self, index: usize) -> impl Iterator<Item = &Setting> {
        self.axes.iter().zip(self.place(index).1).flat_map(|(axis, step)| &axis.0[step])
    }

    fn design(&self, index: usize) -> Result<Design, String> {
        self.base.with(self.fixed.iter().chain(self.settings(index)))
    }

    fn blank(&self, index: usize) -> Point {
        let settings =
            self.settings(index).map(|setting| (setting.key().to_owned(), setting.value())).collect();
        Point { index, model: self.models[self.place(index).0].0.clone(), settings, ..Point::default() }
    }

    /// A point's design and programs, and its work in a phase.
    pub(crate) fn compile(&self, index: usize, phase: Phase) -> Result<(Design, Programs, Work), String> {
        let (design, model) = (self.design(index)?, &self.models[self.place(index).0].1);
        let programs = Programs::compile(model, &design.options, Work::Prefill(0, 0).programs())
            .map_err(|error| error.to_string())?;
        let work = phase.work(&design, &programs);
        Ok((design, programs, work))
    }

    /// Times some points on all threads, and hands each to `keep` as it is done. Points that differ only in keys that
    /// no program depends on are compiled once.
    pub fn run<E: Send>(
        &self,
        indices: &[usize],
        keep: &(dyn Fn(Point) -> Result<(), E> + Sync),
    ) -> Result<(), E> {
        let mut kin = BTreeMap::<String, Vec<usize>>::new();
        for &index in indices {
            match self.design(index) {
                Ok(Design {
                    options: Options { machine, precision, context, chunk, recurrence, .. },
                    position,
                    prefill,
                }) => {
                    let work = (self.place(index).0, position, prefill);
                    let key = format!(
                        "{:?}",
                        (work, machine_limits(&machine), precision, context, chunk, recurrence)
                    );
                    kin.entry(key).or_default().push(index);
                }
                Err(reason) => keep(Point { reason: Some(reason), ..self.blank(index) })?,
            }
        }
        // Taking families in turn bounds how many sets of programs are in memory.
        let families: Vec<Vec<usize>> = kin.into_values().collect();
        families
            .chunks(rayon::current_num_threads())
            .try_for_each(|some| some.par_iter().try_for_each(|family| self.run_kin(family, keep)))
    }

    fn run_kin<E: Send>(
        &self,
        indices: &[usize],
        keep: &(dyn Fn(Point) -> Result<(), E> + Sync),
    ) -> Result<(), E> {
        let compiled = self.compile(indices[0], Phase::Decode);
        let prepared = compiled.as_ref().map_err(String::clone).and_then(|(design, programs, _)| {
            let works = Phase::ALL.map(|phase| phase.work(design, programs));
            let estimator = |work| {
                Estimator::new(programs, work, &RecordedRoutes::new(), self.seed)
                    .map_err(|error| error.to_string())
            };
            Ok((programs, works, [estimator(works[0])?, estimator(works[1])?]))
        });
        let time = |index: usize| {
            let ((programs, works, estimators), design) =
                (prepared.as_ref().map_err(String::clone)?, self.design(index)?);
            let machine = &design.options.machine;
            let cycles = |phase: usize| match self.engine {
                Engine::Analytic => Ok(estimators[phase].cycles(machine)),
                Engine::Cycle => Profiler { machine, seed: self.seed, ..Profiler::new(programs) }
                    .run(works[phase])
                    .map(|profile| (profile.cycles, profile.floor_cycles))
                    .map_err(|error| error.to_string()),
            };
            let (decode, prefill) = (cycles(0)?, cycles(1)?);
            Ok(Point {
                cycles: Some(decode.0),
                floor_cycles: Some(decode.1),
                prefill_cycles: Some(prefill.0),
                prefill_tokens: Some(works[1].positions()),
                clock_mhz: Some(machine.clock_mhz),
                area: Some(AreaModel::get().area(machine)),
                ..self.blank(index)
            })
        };
        indices.par_iter().try_for_each(|&index| {
            keep(
                time(index)
                    .unwrap_or_else(|reason: String| Point { reason: Some(reason), ..self.blank(index) }),
            )
        })
    }

    /// Runs a point on the cycle simulator.
    pub fn recheck(&self, index: usize, phase: Phase) -> Result<Recheck, String> {
        let (_, programs, work) = self.compile(index, phase)?;
        let profile = Profiler { seed: self.seed, ..Profiler::new(&programs) }
            .run(work)
            .map_err(|error| error.to_string())?;
        Ok(Recheck { index, phase, simulated_cycles: profile.cycles })
    }
}
