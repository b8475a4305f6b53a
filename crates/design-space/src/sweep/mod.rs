//! Every combination of some settings, on some models.

mod axis;
mod findings;
mod point;
mod table;
mod text;

use std::collections::{BTreeMap, HashSet};

use millstream_compiler::{Options, machine_limits};
use millstream_graph::Model;
use rayon::prelude::*;
use serde_json::{Value, json};

pub use self::axis::Axis;
pub use self::findings::Findings;
pub(crate) use self::findings::Scenario;
pub use self::point::{Phase, Point, Recheck};
use crate::{AreaModel, Design, Engine, Estimator, Profiler, Programs, RecordedRoutes, Setting, Work};

/// The most points in a sweep.
pub const MAX_POINTS: usize = 100_000;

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
            let estimators = match self.engine {
                Engine::Analytic => Some([estimator(works[0])?, estimator(works[1])?]),
                Engine::Cycle => None,
            };
            Ok((programs, works, estimators))
        });
        let time = |index: usize| {
            let ((programs, works, estimators), design) =
                (prepared.as_ref().map_err(String::clone)?, self.design(index)?);
            let machine = &design.options.machine;
            let cycles = |phase: usize| match estimators {
                Some(estimators) => Ok(estimators[phase].cycles(machine)),
                None => Profiler { machine, seed: self.seed, ..Profiler::new(programs) }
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
                clock_mhz: Some(machine.platform.clock_mhz),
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
