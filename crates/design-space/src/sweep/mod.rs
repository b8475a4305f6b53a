//! Every combination of some settings, on some models.

mod axis;
mod csv;
mod error;
mod findings;
mod folder;
mod gains;
mod journal;
mod point;
mod ranking;
mod schema;
mod text;
mod timing;

use std::collections::HashSet;

use millstream_cost_model::AreaModel;
use millstream_graph::Model;
use millstream_isa::machine::MachineError;
use serde_json::{Map, Value};

pub use self::axis::Axis;
pub use self::csv::inert;
pub use self::error::{Shortfall, SweepError};
pub(crate) use self::findings::{Findings, Scenario};
pub use self::folder::{Results, Shard, result_files};
pub(crate) use self::point::Phase;
use self::point::{Outcome, Point, Rejection};
pub(crate) use self::ranking::{Candidate, FrontPoint};
use crate::label::Preset;
use crate::{Design, Engine, MachineLabel, Setting, held_back_rates, model_name};

/// The most points in a sweep.
const MAX_POINTS: usize = 100_000;

/// One of a sweep's models.
pub struct SweptModel {
    /// As it was named.
    pub name: String,
    /// Its shapes.
    pub graph: Model,
    /// Tells its config from any other.
    pub config_digest: String,
}

/// A design space.
pub struct Sweep {
    /// What every point runs.
    pub models: Vec<SweptModel>,
    /// What the axes change.
    pub base: Design,
    /// The name of the file that its machine was read from, if any.
    pub machine_file: Option<String>,
    /// What every point changes besides. These need work only together with each point's own settings.
    pub fixed: Vec<Setting>,
    /// What is varied.
    pub axes: Vec<Axis>,
    /// What times each point.
    pub engine: Engine,
    /// Seeds the routes.
    pub seed: u64,
}

impl Sweep {
    /// Refuses a sweep that is wrong as a whole.
    fn check(&self) -> Result<(), SweepError> {
        let names: HashSet<&str> = self.models.iter().map(|model| model.name.as_str()).collect();
        if names.len() < self.models.len() {
            return Err(SweepError::RepeatedModel);
        }
        let mut keys = HashSet::new();
        if let Some(key) = self.axes.iter().flat_map(Axis::keys).find(|&key| !keys.insert(key)) {
            return Err(SweepError::VariedTwice(key));
        }
        if keys.contains("context") && keys.contains("position") {
            return Err(SweepError::ContextAndPosition);
        }
        match self.count() {
            count if count > MAX_POINTS => Err(SweepError::TooManyPoints(count)),
            _ => Ok(()),
        }
    }

    /// The number of points.
    fn count(&self) -> usize {
        self.axes.iter().fold(self.models.len(), |count, axis| count.saturating_mul(axis.0.len()))
    }

    /// A point's model, and its step on each axis.
    pub(crate) fn place(&self, mut index: usize) -> (usize, Vec<usize>) {
        let mut steps = vec![0; self.axes.len()];
        for (step, axis) in steps.iter_mut().zip(&self.axes).rev() {
            (*step, index) = (index % axis.0.len(), index / axis.0.len());
        }
        (index, steps)
    }

    fn model(&self, index: usize) -> &SweptModel {
        &self.models[self.place(index).0]
    }

    fn settings(&self, index: usize) -> impl Iterator<Item = &Setting> {
        self.axes.iter().zip(self.place(index).1).flat_map(|(axis, step)| &axis.0[step])
    }

    /// The same by key.
    fn varied_values(&self, index: usize) -> Map<String, Value> {
        self.settings(index).map(|setting| (setting.key().to_owned(), setting.value())).collect()
    }

    fn design(&self, index: usize) -> Result<Design, MachineError> {
        self.base.with(self.fixed.iter().chain(self.settings(index)))
    }

    /// What every point's clock is held to.
    pub(crate) fn preset(&self) -> &'static Preset {
        Preset::nearest(&self.base.options.machine)
    }

    /// The machine that the axes change.
    pub(crate) fn label(&self) -> MachineLabel {
        // The fixed settings may be a machine only together with those of a point.
        let fixed = self.base.with(&self.fixed).unwrap_or_else(|_| self.base.clone());
        let mut label = MachineLabel::new(&fixed.options.machine, self.preset());
        label.name_file(self.machine_file.as_deref());
        label
    }

    /// How many machines each kind of work is tried on.
    pub(crate) fn machines(&self) -> usize {
        self.axes.iter().filter(|axis| axis.is_of_machine()).map(|axis| axis.0.len()).product()
    }

    /// The models' short names, unless two would have the same.
    pub(crate) fn model_names(&self) -> Vec<&str> {
        let short = Vec::from_iter(self.models.iter().map(|model| model_name(&model.name)));
        match HashSet::<&&str>::from_iter(&short).len() == short.len() {
            true => short,
            false => self.models.iter().map(|model| model.name.as_str()).collect(),
        }
    }

    /// An outcome, with all that follows from the point's design alone.
    fn point(&self, index: usize, outcome: &Outcome, preset: &Preset) -> Point {
        let model = self.model(index).name.clone();
        let blank = Point { index, model, settings: self.varied_values(index), ..Point::default() };
        let (counts, Design { options, position, .. }) = match (outcome, self.design(index)) {
            (Ok(counts), Ok(design)) => (counts, design),
            (Err(Rejection { reason, untrusted }), _) => {
                return Point { reason: Some(reason.clone()), untrusted: *untrusted, ..blank };
            }
            (Ok(_), Err(error)) => return Point { reason: Some(error.to_string()), ..blank },
        };
        let machine = &options.machine;
        Point {
            cycles: Some(counts.cycles),
            floor_cycles: Some(counts.floor_cycles),
            prefill_cycles: Some(counts.prefill_cycles),
            prefill_tokens: Some(counts.prefill_tokens),
            chunk: Some(counts.chunk),
            lowered_from: options.chunk.filter(|&asked| asked > counts.chunk),
            position: Some(position),
            precision: Some(options.precision.to_string()),
            clock_mhz: Some(machine.platform.clock_mhz),
            clock_supported: Some(preset.supports_clock(machine)),
            rtl_builds: Some(machine.rtl_obstacles().is_empty()),
            held_back: held_back_rates(machine),
            estimated: Some(counts.estimated),
            out_of_range: counts.out_of_range.clone(),
            area: Some(AreaModel::get().area(machine)),
            ..blank
        }
    }
}
