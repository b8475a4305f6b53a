//! What each step along an axis gains, over all the values of the other axes.

use std::collections::HashMap;

use millstream_cost_model::HeldBack;
use serde::Serialize;

use super::ranking::is_near;
use super::{Candidate, Findings};

/// From one value of an axis to the next.
#[derive(Serialize)]
pub(super) struct Step {
    pub(super) key: String,
    pub(super) from: String,
    pub(super) to: String,
    /// Whether it stays within the preset's clock, or leaves the clock alone.
    pub(super) supported: bool,
    /// What holds the higher rate back, if something does on every machine. Any gain is then that of what gets through.
    pub(super) held_back: Option<HeldBack>,
    pub(super) area_ratio: f64,
    pub(super) decode: Option<Gain>,
    pub(super) prefill: Option<Gain>,
}

#[derive(Serialize)]
pub(super) struct Gain {
    pub(super) median: f64,
    pub(super) most: f64,
    pub(super) within_error: bool,
}

/// `None` of no values.
fn median(values: impl Iterator<Item = f64>) -> Option<f64> {
    let mut values = Vec::from_iter(values);
    values.sort_by(f64::total_cmp);
    Some((values.get(values.len() / 2)? + values[(values.len() - 1) / 2]) / 2.0)
}

impl Findings<'_> {
    /// The steps of the axis with this number, among the `working` points of one scenario.
    pub(super) fn steps(&self, working: &[Candidate], number: usize) -> Vec<Step> {
        let axis = &self.sweep.axes[number];
        let counts = |candidate: &&Candidate| axis.moves_clock() || !self.has_unranked_clock(candidate.point);
        let candidates = Vec::from_iter(working.iter().filter(counts));
        let by_place: HashMap<&[usize], &Candidate> =
            candidates.iter().map(|&candidate| (&candidate.steps[..], candidate)).collect();
        let mut by_step = HashMap::<usize, Vec<&Candidate>>::new();
        candidates
            .iter()
            .for_each(|candidate| by_step.entry(candidate.steps[number]).or_default().push(candidate));
        let mut values = axis.ascending();
        values.retain(|value| by_step.contains_key(value));

        let step = |pair: &[usize]| {
            let with_neighbour = |&from: &&'_ Candidate| {
                let mut steps = from.steps.clone();
                steps[number] = pair[1];
                by_place.get(&steps[..]).map(|to| (from.seconds, to.area / from.area, *to))
            };
            let pairs = Vec::from_iter(by_step[&pair[0]].iter().filter_map(with_neighbour));
            let held_back = pairs.iter().map(|(_, _, to)| axis.held_back(pair[1], &to.point.held_back));
            let gain = |phase: usize| {
                let credited =
                    pairs.iter().filter(|(_, _, to)| !axis.is_wasted(pair[1], &to.point.held_back));
                let gains = credited.map(|(seconds, _, to)| seconds[phase] / to.seconds[phase]);
                let median = median(gains.clone())?;
                let within_error = is_near(median, 1.0, self.time_error);
                Some(Gain { median, most: gains.fold(0.0, f64::max), within_error })
            };
            let (decode, prefill) = (gain(0), gain(1));
            Some(Step {
                key: axis.name(),
                from: axis.label(pair[0]),
                to: axis.label(pair[1]),
                supported: !axis.moves_clock()
                    || pair.iter().all(|step| by_step[step][0].point.clock_supported == Some(true)),
                held_back: held_back.reduce(|first, next| next.and(first))?.cloned(),
                area_ratio: median(pairs.iter().map(|(_, area_ratio, _)| *area_ratio))?,
                decode,
                prefill,
            })
        };
        values.windows(2).filter_map(step).collect()
    }
}
