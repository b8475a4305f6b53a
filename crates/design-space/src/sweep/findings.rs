//! What a sweep's points say: the fronts, the best points, and the return of each doubling.

use std::collections::{BTreeMap, HashMap};

use serde::Serialize;

use super::{Axis, Phase, Point, Recheck, Sweep};
use crate::{ANALYTIC_ERROR, AreaModel, Engine, Setting};

/// The conclusions from some points.
#[derive(Serialize)]
pub struct Findings<'a> {
    #[serde(skip)]
    pub(crate) sweep: &'a Sweep<'a>,
    /// Points that are nearer than these shares, in time or in area, may be in either order.
    pub(super) time_error: f64,
    pub(super) area_error: f64,
    pub(crate) scenarios: Vec<Scenario<'a>>,
    pub(crate) points: &'a [Point],
}

/// The points that do the same work, and so compete.
#[derive(Serialize)]
pub(crate) struct Scenario<'a> {
    /// The model, and the settings that are not the machine's.
    pub(crate) name: String,
    #[serde(skip)]
    pub(crate) points: Vec<Rival<'a>>,
    pub(crate) decode: Ranking,
    pub(crate) prefill: Ranking,
    pub(super) doublings: Vec<Doubling>,
}

/// A point that works.
pub(crate) struct Rival<'a> {
    pub(crate) point: &'a Point,
    pub(crate) steps: Vec<usize>,
    pub(crate) area: f64,
    /// In each phase. Clocks can differ, so time decides and not cycles.
    pub(crate) seconds: [f64; 2],
}

#[derive(Serialize)]
pub(crate) struct Ranking {
    /// The index of the fastest point.
    pub(crate) best: usize,
    /// That of the smallest point that is within the error of it.
    pub(crate) smallest_as_good: usize,
    /// From the smallest to the fastest.
    pub(crate) front: Vec<FrontPoint>,
}

#[derive(Serialize)]
pub(crate) struct FrontPoint {
    pub(crate) index: usize,
    pub(crate) cycles: u64,
    pub(crate) seconds: f64,
    pub(crate) kv260s: f64,
    pub(crate) beyond_fit: bool,
    /// Whether it differs from the point before it by less than the error.
    pub(crate) time_within_error: bool,
    pub(crate) area_within_error: bool,
    pub(crate) simulated_cycles: Option<u64>,
}

/// One step along an axis, over all the values of the others.
#[derive(Serialize)]
pub(super) struct Doubling {
    pub(super) key: String,
    pub(super) from: String,
    pub(super) to: String,
    /// How many doublings the step is, which the figures are scaled to one of; `None` from or to zero.
    pub(super) doublings: Option<f64>,
    pub(super) area_ratio: f64,
    pub(super) decode: Gain,
    pub(super) prefill: Gain,
}

#[derive(Serialize)]
pub(super) struct Gain {
    pub(super) median: f64,
    pub(super) most: f64,
    pub(super) within_error: bool,
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    (values[(values.len() - 1) / 2] + values[values.len() / 2]) / 2.0
}

fn is_near(a: f64, b: f64, error: f64) -> bool {
    a.max(b) < a.min(b) * (1.0 + error)
}

impl Scenario<'_> {
    pub(crate) fn ranking(&self, phase: Phase) -> &Ranking {
        if phase == Phase::Decode { &self.decode } else { &self.prefill }
    }
}

impl<'a> Findings<'a> {
    /// The points are in the order of their indices, and need not be all.
    pub fn new(sweep: &'a Sweep, points: &'a [Point], rechecks: &[Recheck]) -> Self {
        let mut rivals = BTreeMap::<_, Vec<Rival>>::new();
        for point in points {
            let (Some(area), Some(mhz), Some(decode), Some(prefill)) =
                (&point.area, point.clock_mhz, point.cycles, point.prefill_cycles)
            else {
                continue;
            };
            let (model, steps) = sweep.place(point.index);
            let work: Vec<_> = steps
                .iter()
                .copied()
                .enumerate()
                .filter(|&(axis, _)| !sweep.axes[axis].is_of_machine())
                .collect();
            let seconds = [decode, prefill].map(|cycles| cycles as f64 / (1e6 * mhz as f64));
            rivals.entry((model, work)).or_default().push(Rival { point, steps, area: area.kv260s, seconds });
        }
        // The simulator may show the estimates to be worse here than they usually are.
        let error = |recheck: &Recheck| {
            let point = &points[points.binary_search_by_key(&recheck.index, |point| point.index).ok()?];
            Some((point.cycles_of(recheck.phase)? as f64 / recheck.simulated_cycles as f64 - 1.0).abs())
        };
        let usual = if sweep.engine == Engine::Analytic { ANALYTIC_ERROR } else { 0.0 };
        let time_error = rechecks.iter().filter_map(error).fold(usual, f64::max);
        let mut findings =
            Self { sweep, time_error, area_error: AreaModel::get().error(), scenarios: Vec::new(), points };
        let simulated = rechecks
            .iter()
            .map(|recheck| ((recheck.index, recheck.phase), recheck.simulated_cycles))
            .collect();
        for ((model, work), points) in rivals {
            let settings = work.iter().map(|&(axis, step)| {
                format!(", {}={}", sweep.axes[axis].name(), sweep.axes[axis].label(step))
            });
            let name = format!("{}{}", sweep.models[model].0, String::from_iter(settings));
            let [decode, prefill] = Phase::ALL.map(|phase| findings.rank(&points, phase, &simulated));
            let axes = sweep.axes.iter().enumerate().filter(|(_, axis)| axis.is_of_machine());
            let doublings =
                axes.flat_map(|(number, axis)| findings.doublings(&points, number, axis)).collect();
            findings.scenarios.push(Scenario { name, points, decode, prefill, doublings });
        }
        findings
    }

    fn rank(&self, rivals: &[Rival], phase: Phase, simulated: &HashMap<(usize, Phase), u64>) -> Ranking {
        let (mut by_area, mut front) = (Vec::from_iter(rivals), Vec::<FrontPoint>::new());
        by_area.sort_by(|a, b| {
            a.area.total_cmp(&b.area).then(a.seconds[phase as usize].total_cmp(&b.seconds[phase as usize]))
        });
        for &Rival { point, area, seconds, .. } in by_area {
            let (seconds, last) = (seconds[phase as usize], front.last());
            if last.is_none_or(|last| seconds < last.seconds) {
                front.push(FrontPoint {
                    index: point.index,
                    cycles: point.cycles_of(phase).unwrap_or(0),
                    seconds,
                    kv260s: area,
                    beyond_fit: point.area.as_ref().is_some_and(|area| !area.beyond_fit.is_empty()),
                    time_within_error: last
                        .is_some_and(|last| is_near(last.seconds, seconds, self.time_error)),
                    area_within_error: last.is_some_and(|last| is_near(last.kv260s, area, self.area_error)),
                    simulated_cycles: simulated.get(&(point.index, phase)).copied(),
                });
            }
        }
        let best = &front[front.len() - 1];
        let as_good =
            front.iter().find(|point| is_near(point.seconds, best.seconds, self.time_error)).unwrap_or(best);
        Ranking { best: best.index, smallest_as_good: as_good.index, front }
    }

    fn doublings(&self, rivals: &[Rival], number: usize, axis: &Axis) -> Vec<Doubling> {
        let by_place: BTreeMap<&[usize], &Rival> =
            rivals.iter().map(|rival| (&rival.steps[..], rival)).collect();
        let mut by_step = BTreeMap::<usize, Vec<&Rival>>::new();
        rivals.iter().for_each(|rival| by_step.entry(rival.steps[number]).or_default().push(rival));
        let size = |step: usize| axis.0[step][0].value().as_f64().unwrap_or(0.0);
        let mut steps: Vec<usize> = by_step.keys().copied().collect();
        steps.sort_by(|&a, &b| size(a).total_cmp(&size(b)));
        let doubling = |pair: &[usize]| {
            let neighbour = |&from: &&'_ Rival| {
                let mut steps = from.steps.clone();
                steps[number] = pair[1];
                by_place.get(&steps[..]).map(|to| {
                    ([0, 1].map(|phase| from.seconds[phase] / to.seconds[phase]), to.area / from.area)
                })
            };
            let ratios: Vec<([f64; 2], f64)> = by_step[&pair[0]].iter().filter_map(neighbour).collect();
            let doublings = Some((size(pair[1]) / size(pair[0])).log2()).filter(|count| count.is_normal());
            let each = |ratio: f64| ratio.powf(doublings.map_or(1.0, f64::recip));
            let gain = |phase: usize| {
                let gains: Vec<f64> = ratios.iter().map(|(gains, _)| gains[phase]).collect();
                let (most, median) = (gains.iter().copied().fold(0.0, f64::max), median(gains));
                Gain {
                    median: each(median),
                    most: each(most),
                    within_error: is_near(median, 1.0, self.time_error),
                }
            };
            (!ratios.is_empty()).then(|| Doubling {
                key: axis.name(),
                from: axis.label(pair[0]),
                to: axis.label(pair[1]),
                doublings,
                area_ratio: each(median(ratios.iter().map(|(_, area)| *area).collect())),
                decode: gain(0),
                prefill: gain(1),
            })
        };
        steps.windows(2).filter_map(doubling).collect()
    }

    /// The points of the fronts to run on the cycle simulator, within so many cycles in all: decode before prefill, and
    /// the quickest first.
    pub fn to_recheck(&self, mut budget: u64) -> Vec<(usize, Phase)> {
        let mut wanted = Vec::new();
        for phase in Phase::ALL.into_iter().filter(|_| self.sweep.engine == Engine::Analytic) {
            let mut front: Vec<&FrontPoint> =
                self.scenarios.iter().flat_map(|scenario| &scenario.ranking(phase).front).collect();
            front.sort_by_key(|point| point.cycles);
            for point in front {
                let Some(left) = budget.checked_sub(point.cycles) else { break };
                budget = left;
                wanted.push((point.index, phase));
            }
        }
        wanted
    }

    /// Whether every point of the sweep is here.
    pub fn is_complete(&self) -> bool {
        self.sweep.count() == Ok(self.points.len())
    }

    /// The first point's reason, if the sweep is complete and no point can work.
    pub fn why_none_works(&self) -> Option<&str> {
        self.points.first().filter(|_| self.is_complete() && self.scenarios.is_empty())?.reason.as_deref()
    }

    /// The machine's settings at a point.
    pub fn describe(&self, index: usize) -> String {
        let axes = self.sweep.axes.iter().zip(self.sweep.place(index).1);
        let axes =
            axes.filter(|(axis, _)| axis.0[0].iter().any(|setting| matches!(setting, Setting::Machine(..))));
        let settings: Vec<String> =
            axes.map(|(axis, step)| format!("{}={}", axis.name(), axis.label(step))).collect();
        if settings.is_empty() { "the base machine".to_owned() } else { settings.join(" ") }
    }
}
