//! What a sweep's points say: the fronts, the best points, and the gain of each step.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;

use millstream_cost_model::AreaModel;
use serde::Serialize;

use super::gains::Step;
use super::point::{Point, Recheck};
use super::ranking::{FrontPoint, Overall, Ranking};
use super::{Axis, Candidate, Phase, Shortfall, Sweep};
use crate::{ANALYTIC_ERROR, Engine, MachineLabel, Setting};

/// The conclusions from some points.
#[derive(Serialize)]
pub(crate) struct Findings<'a> {
    #[serde(skip)]
    pub(crate) sweep: &'a Sweep,
    /// Points that are nearer than these shares, in time or in area, may be in either order.
    pub(super) time_error: f64,
    pub(super) area_error: f64,
    /// The machine that the axes change.
    #[serde(flatten)]
    pub(crate) label: MachineLabel,
    pub(crate) scenarios: Vec<Scenario<'a>>,
    /// `None` while there is only one machine, or none that does all the work.
    pub(crate) overall: Option<Overall>,
    pub(super) never_works: Vec<NeverWorks<'a>>,
    pub(crate) points: &'a [Point],
}

/// Work of which every point is done, and none can work.
#[derive(Serialize)]
pub(super) struct NeverWorks<'a> {
    /// As a [`Scenario`]'s.
    pub(super) name: String,
    model: &'a str,
    /// Its first point's.
    pub(super) reason: &'a str,
}

/// The points that do the same work, and so compete.
#[derive(Serialize)]
pub(crate) struct Scenario<'a> {
    /// The model, and the settings that are not the machine's.
    pub(crate) name: String,
    /// The model's number, and its step on each axis that changes the work, by the axis's number.
    #[serde(skip)]
    pub(crate) model: usize,
    #[serde(skip)]
    pub(crate) work: Vec<(usize, usize)>,
    pub(super) position: Option<usize>,
    pub(crate) prefill_tokens: Option<usize>,
    pub(super) precision: Option<&'a str>,
    /// Those that are ranked.
    #[serde(skip)]
    pub(crate) points: Vec<Candidate<'a>>,
    pub(crate) decode: Ranking,
    pub(crate) prefill: Ranking,
    pub(super) steps: Vec<Step>,
}

impl Scenario<'_> {
    pub(crate) fn ranking(&self, phase: Phase) -> &Ranking {
        if phase == Phase::Decode { &self.decode } else { &self.prefill }
    }
}

impl<'a> Findings<'a> {
    /// The points are in the order of their indices, and need not be all.
    pub(super) fn new(sweep: &'a Sweep, points: &'a [Point], rechecks: &[Recheck]) -> Self {
        // The simulator may show the estimates to be worse here than they usually are.
        let error = |recheck: &Recheck| {
            let point = &points[points.binary_search_by_key(&recheck.index, |point| point.index).ok()?];
            Some((point.cycles_of(recheck.phase)? as f64 / recheck.simulated_cycles as f64 - 1.0).abs())
        };
        let usual = if sweep.engine == Engine::Analytic { ANALYTIC_ERROR } else { 0.0 };
        let mut findings = Self {
            sweep,
            time_error: rechecks.iter().filter_map(error).fold(usual, f64::max),
            area_error: AreaModel::get().error(),
            label: sweep.label(),
            scenarios: Vec::new(),
            overall: None,
            never_works: Vec::new(),
            points,
        };
        let simulated = rechecks
            .iter()
            .map(|recheck| ((recheck.index, recheck.phase), recheck.simulated_cycles))
            .collect();

        let mut by_work = BTreeMap::<_, Vec<&Point>>::new();
        for point in points {
            let (model, steps) = sweep.place(point.index);
            let work = steps.into_iter().enumerate().filter(|&(axis, _)| !sweep.axes[axis].is_of_machine());
            by_work.entry((model, Vec::from_iter(work))).or_default().push(point);
        }
        for ((number, work), points) in by_work {
            let model = &sweep.models[number].name;
            let setting = |&(axis, step): &(usize, usize)| {
                format!(", {}={}", sweep.axes[axis].name(), sweep.axes[axis].label(step))
            };
            let name = format!("{model}{}", String::from_iter(work.iter().map(setting)));
            let working = Vec::from_iter(points.iter().filter_map(|point| Candidate::of(point, sweep)));
            if !working.is_empty() {
                let scenario = findings.scenario(name, (number, work), &working, &simulated);
                findings.scenarios.push(scenario);
            } else if points.len() == sweep.machines() {
                findings.never_works.push(NeverWorks {
                    name,
                    model,
                    reason: points[0].reason.as_deref().unwrap_or_default(),
                });
            }
        }
        findings.overall = findings.find_overall().filter(|_| sweep.machines() > 1);
        findings
    }

    /// Whether a point's clock keeps it off the fronts. A clock costs no area, so the fastest of those that are tried
    /// would always win. One that all points share favours none.
    pub(super) fn has_unranked_clock(&self, point: &Point) -> bool {
        point.clock_supported == Some(false) && self.sweep.axes.iter().any(Axis::moves_clock)
    }

    /// Whether the sweep has raised a point's rate for nothing. That too keeps it off the fronts, where the rate would get
    /// the credit.
    pub(super) fn has_wasted_rate(&self, point: &Point) -> bool {
        let mut steps = self.sweep.axes.iter().zip(self.sweep.place(point.index).1);
        steps.any(|(axis, step)| axis.is_wasted(step, &point.held_back))
    }

    fn scenario(
        &self,
        name: String,
        (model, work): (usize, Vec<(usize, usize)>),
        working: &[Candidate<'a>],
        simulated: &HashMap<(usize, Phase), u64>,
    ) -> Scenario<'a> {
        let is_ranked = |point| !self.has_unranked_clock(point) && !self.has_wasted_rate(point);
        let ranked = Vec::from_iter(working.iter().filter(|candidate| is_ranked(candidate.point)).cloned());
        let [decode, prefill] = Phase::ALL.map(|phase| self.rank(&ranked, phase, simulated));
        let axes = self.sweep.axes.iter().enumerate().filter(|(_, axis)| axis.is_of_machine());
        let steps = axes.flat_map(|(number, _)| self.steps(working, number)).collect();
        let first = working[0].point;
        Scenario {
            name,
            model,
            work,
            position: first.position,
            prefill_tokens: first.prefill_tokens,
            precision: first.precision.as_deref(),
            points: ranked,
            decode,
            prefill,
            steps,
        }
    }

    /// The points of the fronts to run on the cycle simulator, within so many cycles in all: decode before prefill, and
    /// the quickest first.
    pub(super) fn to_recheck(&self, mut budget: u64) -> Vec<(usize, Phase)> {
        let mut wanted = Vec::new();
        for phase in Phase::ALL.into_iter().filter(|_| self.sweep.engine == Engine::Analytic) {
            let mut front: Vec<&FrontPoint> =
                self.scenarios.iter().flat_map(|scenario| &scenario.ranking(phase).front).collect();
            front.retain(|point| point.is_estimated);
            front.sort_by_key(|point| point.cycles);
            for point in front {
                let Some(left) = budget.checked_sub(point.cycles) else { break };
                budget = left;
                wanted.push((point.index, phase));
            }
        }
        wanted
    }

    pub(crate) fn has_every_point(&self) -> bool {
        self.points.len() == self.sweep.count()
    }

    /// Why these are no answer, if they are not. The `table` has every point's reason.
    pub(super) fn shortfall(&self, table: &Path) -> Option<Shortfall> {
        let table = table.to_owned();
        let reason = |point: &Point| point.reason.clone().unwrap_or_default();
        let uncounted = Vec::from_iter(self.points.iter().filter(|point| point.untrusted));
        if let Some(first) = uncounted.first() {
            return Some(Shortfall::Uncounted {
                count: uncounted.len(),
                model: first.model.clone(),
                reason: reason(first),
                table,
            });
        }
        let each = self.sweep.count() / self.sweep.models.len().max(1);
        let never_works =
            |points: &&[Point]| points.len() == each && points.iter().all(|point| point.reason.is_some());
        let of_models = self.points.chunk_by(|one, next| one.model == next.model);
        let firsts = Vec::from_iter(of_models.filter(never_works).map(|points| &points[0]));
        let models = firsts.iter().map(|point| point.model.clone()).collect();
        Some(Shortfall::NeverWorks { models, reason: reason(firsts.first()?), table })
    }

    /// The machine's settings at a point, as the flags that make them. A rate that is held back is given as what gets through.
    pub(crate) fn describe(&self, index: usize) -> String {
        let point =
            self.points.binary_search_by_key(&index, |point| point.index).map(|place| &self.points[place]);
        let held_back = point.map_or(&[][..], |point| &point.held_back);
        let flag = |setting: &Setting| match held_back.iter().find(|held| held.rate == setting.key()) {
            Some(held) => format!(
                "--set {}={} (all that {} lets through)",
                held.rate, held.carried_mb_per_s, held.keys[0]
            ),
            None => format!("--set {setting}"),
        };
        let flags =
            Vec::from_iter(self.sweep.settings(index).filter(|setting| setting.is_of_machine()).map(flag));
        if flags.is_empty() { "the base machine".to_owned() } else { flags.join(" ") }
    }

    /// A scenario's name, with the model's short name in place of its path.
    pub(crate) fn title(&self, scenario: &Scenario) -> String {
        let path = &self.sweep.models[scenario.model].name;
        format!("{}{}", self.sweep.model_names()[scenario.model], &scenario.name[path.len()..])
    }
}
