//! Ranks machines: on one phase of one kind of work, and on all the work together.

use std::collections::{BTreeMap, HashMap};

use serde::Serialize;

use super::point::Point;
use super::{Findings, Phase, Sweep};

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
    /// Whether `cycles` is an estimate, which the simulator may recheck.
    #[serde(skip)]
    pub(crate) is_estimated: bool,
    pub(crate) simulated_cycles: Option<u64>,
}

/// The one machine that serves all the work best.
#[derive(Serialize)]
pub(crate) struct Overall {
    /// Its point in each scenario.
    pub(crate) indices: Vec<usize>,
    /// The most that it is slower than the best machine for any one phase of any one scenario.
    pub(crate) worst_slowdown: f64,
}

pub(super) fn is_near(a: f64, b: f64, error: f64) -> bool {
    a.max(b) < a.min(b) * (1.0 + error)
}

impl<'a> Candidate<'a> {
    pub(super) fn of(point: &'a Point, sweep: &Sweep) -> Option<Self> {
        let hertz = 1e6 * point.clock_mhz? as f64;
        let seconds = [point.cycles?, point.prefill_cycles?].map(|cycles| cycles as f64 / hertz);
        Some(Self { point, steps: sweep.place(point.index).1, area: point.area.as_ref()?.kv260s, seconds })
    }
}

impl Findings<'_> {
    pub(super) fn rank(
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
                let is_estimated = point.estimated.is_some_and(|estimated| estimated[phase as usize]);
                front.push(FrontPoint {
                    is_estimated,
                    index: point.index,
                    cycles: point.cycles_of(phase).unwrap_or(0),
                    seconds,
                    kv260s: area,
                    beyond_fit: point.area.as_ref().is_some_and(|area| !area.beyond_fit.is_empty()),
                    rtl_builds: point.rtl_builds == Some(true),
                    time_within_error: last
                        .is_some_and(|last| is_near(last.seconds, seconds, self.time_error)),
                    area_within_error: last.is_some_and(|last| is_near(last.kv260s, area, self.area_error)),
                    simulated_cycles: match is_estimated {
                        true => simulated.get(&(point.index, phase)).copied(),
                        false => point.cycles_of(phase),
                    },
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

    /// Of the machines that are ranked for every scenario, the smallest whose worst slowdown is within the error of the least.
    pub(super) fn find_overall(&self) -> Option<Overall> {
        let mut by_machine = BTreeMap::<Vec<usize>, (Overall, f64)>::new();
        for scenario in &self.scenarios {
            let fastest =
                Phase::ALL.map(|phase| scenario.ranking(phase).front.last().map(|best| best.seconds));
            for candidate in &scenario.points {
                let blank = (Overall { indices: Vec::new(), worst_slowdown: 1.0 }, candidate.area);
                let (overall, _) = by_machine.entry(self.machine_steps(candidate)).or_insert(blank);
                overall.indices.push(candidate.point.index);
                for (seconds, fastest) in candidate.seconds.into_iter().zip(fastest) {
                    overall.worst_slowdown = overall.worst_slowdown.max(seconds / fastest?);
                }
            }
        }
        let mut machines = Vec::from_iter(by_machine.into_values());
        machines.retain(|(overall, _)| overall.indices.len() == self.scenarios.len());
        let least = machines.iter().map(|(overall, _)| overall.worst_slowdown).reduce(f64::min)?;
        machines.retain(|(overall, _)| overall.worst_slowdown <= least * (1.0 + self.time_error));
        let rank = |(overall, area): &(Overall, f64)| [*area, overall.worst_slowdown];
        let smallest =
            machines.into_iter().reduce(|best, next| if rank(&next) < rank(&best) { next } else { best });
        smallest.map(|(overall, _)| overall)
    }

    /// A point's steps on the axes that change the machine.
    pub(crate) fn machine_steps(&self, candidate: &Candidate) -> Vec<usize> {
        let steps = self.sweep.axes.iter().zip(&candidate.steps);
        steps.filter(|(axis, _)| axis.is_of_machine()).map(|(_, step)| *step).collect()
    }
}
