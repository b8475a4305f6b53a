//! What a sweep's points say: the fronts, the best points, and the return of each doubling.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;

use millstream_cost_model::AreaModel;
use serde::Serialize;

use super::point::{Point, Recheck};
use super::{Axis, Phase, Shortfall, Sweep};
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
    pub(super) label: MachineLabel,
    pub(crate) scenarios: Vec<Scenario<'a>>,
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
    pub(super) position: Option<usize>,
    pub(super) prefill_tokens: Option<usize>,
    pub(super) precision: Option<&'a str>,
    /// Those that are ranked.
    #[serde(skip)]
    pub(crate) points: Vec<Candidate<'a>>,
    pub(crate) decode: Ranking,
    pub(crate) prefill: Ranking,
    pub(super) doublings: Vec<Doubling>,
}

/// A point that works.
#[derive(Clone)]
pub(crate) struct Candidate<'a> {
    pub(crate) point: &'a Point,
    pub(crate) steps: Vec<usize>,
    pub(crate) area: f64,
    /// In each phase. Clocks can differ, so time decides and not cycles.
    pub(crate) seconds: [f64; 2],
}

#[derive(Serialize)]
pub(crate) struct Ranking {
    /// The index of the fastest point; `None` if every clock is unsupported.
    pub(crate) best: Option<usize>,
    /// That of the smallest point that is within the error of it.
    pub(crate) smallest_as_good: Option<usize>,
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
    pub(crate) rtl_builds: bool,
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
    /// Whether it stays within the preset's clock, or leaves the clock alone.
    pub(super) supported: bool,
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

impl<'a> Candidate<'a> {
    fn of(point: &'a Point, sweep: &Sweep) -> Option<Self> {
        let hertz = 1e6 * point.clock_mhz? as f64;
        let seconds = [point.cycles?, point.prefill_cycles?].map(|cycles| cycles as f64 / hertz);
        Some(Self { point, steps: sweep.place(point.index).1, area: point.area.as_ref()?.kv260s, seconds })
    }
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
        let machines: usize =
            sweep.axes.iter().filter(|axis| axis.is_of_machine()).map(|axis| axis.0.len()).product();
        for ((model, work), points) in by_work {
            let model = &sweep.models[model].name;
            let setting = |&(axis, step): &(usize, usize)| {
                format!(", {}={}", sweep.axes[axis].name(), sweep.axes[axis].label(step))
            };
            let name = format!("{model}{}", String::from_iter(work.iter().map(setting)));
            let working = Vec::from_iter(points.iter().filter_map(|point| Candidate::of(point, sweep)));
            if !working.is_empty() {
                let scenario = findings.scenario(name, &working, &simulated);
                findings.scenarios.push(scenario);
            } else if points.len() == machines {
                findings.never_works.push(NeverWorks {
                    name,
                    model,
                    reason: points[0].reason.as_deref().unwrap_or_default(),
                });
            }
        }
        findings
    }

    /// Whether a point is kept off the fronts. A clock costs no area, so the fastest of those that are tried would always
    /// win. One that all points share favours none.
    pub(super) fn is_unranked(&self, point: &Point) -> bool {
        point.clock_supported == Some(false) && self.sweep.axes.iter().any(Axis::moves_clock)
    }

    fn scenario(
        &self,
        name: String,
        working: &[Candidate<'a>],
        simulated: &HashMap<(usize, Phase), u64>,
    ) -> Scenario<'a> {
        let ranked =
            Vec::from_iter(working.iter().filter(|candidate| !self.is_unranked(candidate.point)).cloned());
        let [decode, prefill] = Phase::ALL.map(|phase| self.rank(&ranked, phase, simulated));
        let axes = self.sweep.axes.iter().enumerate().filter(|(_, axis)| axis.is_of_machine());
        let doublings = axes
            .flat_map(|(number, axis)| {
                self.doublings(if axis.moves_clock() { working } else { &ranked }, number, axis)
            })
            .collect();
        let first = working[0].point;
        Scenario {
            name,
            position: first.position,
            prefill_tokens: first.prefill_tokens,
            precision: first.precision.as_deref(),
            points: ranked,
            decode,
            prefill,
            doublings,
        }
    }

    fn rank(
        &self,
        candidates: &[Candidate],
        phase: Phase,
        simulated: &HashMap<(usize, Phase), u64>,
    ) -> Ranking {
        let mut by_area = Vec::from_iter(candidates);
        let mut front = Vec::<FrontPoint>::new();
        by_area.sort_by(|a, b| {
            a.area.total_cmp(&b.area).then(a.seconds[phase as usize].total_cmp(&b.seconds[phase as usize]))
        });
        for &Candidate { point, area, seconds, .. } in by_area {
            let seconds = seconds[phase as usize];
            let last = front.last();
            if last.is_none_or(|last| seconds < last.seconds) {
                front.push(FrontPoint {
                    index: point.index,
                    cycles: point.cycles_of(phase).unwrap_or(0),
                    seconds,
                    kv260s: area,
                    beyond_fit: point.area.as_ref().is_some_and(|area| !area.beyond_fit.is_empty()),
                    rtl_builds: point.rtl_builds == Some(true),
                    time_within_error: last
                        .is_some_and(|last| is_near(last.seconds, seconds, self.time_error)),
                    area_within_error: last.is_some_and(|last| is_near(last.kv260s, area, self.area_error)),
                    simulated_cycles: simulated.get(&(point.index, phase)).copied(),
                });
            }
        }
        let best = front.last();
        let as_good = best.and_then(|best| {
            front.iter().find(|point| is_near(point.seconds, best.seconds, self.time_error))
        });
        Ranking {
            best: best.map(|best| best.index),
            smallest_as_good: as_good.or(best).map(|point| point.index),
            front,
        }
    }

    fn doublings(&self, candidates: &[Candidate], number: usize, axis: &Axis) -> Vec<Doubling> {
        let by_place: BTreeMap<&[usize], &Candidate> =
            candidates.iter().map(|candidate| (&candidate.steps[..], candidate)).collect();
        let mut by_step = BTreeMap::<usize, Vec<&Candidate>>::new();
        candidates
            .iter()
            .for_each(|candidate| by_step.entry(candidate.steps[number]).or_default().push(candidate));
        let size = |step: usize| axis.0[step][0].value().as_f64().unwrap_or(0.0);
        let mut steps: Vec<usize> = by_step.keys().copied().collect();
        steps.sort_by(|&a, &b| size(a).total_cmp(&size(b)));
        let doubling = |pair: &[usize]| {
            let neighbour = |&from: &&'_ Candidate| {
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
                let most = gains.iter().copied().fold(0.0, f64::max);
                let median = median(gains);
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
                supported: !axis.moves_clock()
                    || pair.iter().all(|step| by_step[step][0].point.clock_supported == Some(true)),
                area_ratio: each(median(ratios.iter().map(|(_, area)| *area).collect())),
                decode: gain(0),
                prefill: gain(1),
            })
        };
        steps.windows(2).filter_map(doubling).collect()
    }

    /// The points of the fronts to run on the cycle simulator, within so many cycles in all: decode before prefill, and
    /// the quickest first.
    pub(super) fn to_recheck(&self, mut budget: u64) -> Vec<(usize, Phase)> {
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

    /// The machine's settings at a point.
    pub(crate) fn describe(&self, index: usize) -> String {
        let axes = self.sweep.axes.iter().zip(self.sweep.place(index).1);
        let axes =
            axes.filter(|(axis, _)| axis.0[0].iter().any(|setting| matches!(setting, Setting::Machine(..))));
        let settings: Vec<String> =
            axes.map(|(axis, step)| format!("{}={}", axis.name(), axis.label(step))).collect();
        if settings.is_empty() { "the base machine".to_owned() } else { settings.join(" ") }
    }
}
