//! The part of a page that draws one profile.

use millstream_cost_model::{AreaModel, Rates, TimingError};
use millstream_io::table::row;
use millstream_isa::Machine;
use millstream_isa::machine::KEYS;

use super::colours::of_operator;
use super::timeline::Timeline;
use super::{Report, step};
use crate::numbers::{Grouped, decimals, percent};
use crate::{Engine, Inquiry, Profile, ProfileError, Profiler, Work, Workload};

/// An estimated profile gets a timeline only if the simulator can make one in a few seconds.
const MOST_CYCLES_FOR_TIMELINE: u64 = 100_000_000;

impl Report {
    /// Times some work, and adds what binds it and where its cycles and bytes go.
    pub fn profile(
        &mut self,
        workload: &Workload,
        inquiry: Inquiry,
        progress: &mut dyn FnMut(f64),
    ) -> Result<Profile, ProfileError> {
        let estimate = workload.estimate()?;
        let mut timeline = Timeline::new(&estimate, Rates::of(workload.machine));
        let watcher = &mut |call, event, origin: Option<&_>| timeline.add(call, event, origin);
        let profiler = Profiler { watcher: Some(watcher), progress: Some(progress), ..Profiler::default() };
        let (mut profile, has_timeline) = match inquiry.engine {
            Engine::Cycle => (inquiry.profile(workload, profiler)?, true),
            Engine::Analytic => {
                let simulation =
                    (estimate.cycles <= MOST_CYCLES_FOR_TIMELINE).then(|| profiler.run(workload));
                let has_timeline = match simulation {
                    // An estimate needs no timeline, and the simulator gives up on a very slow memory.
                    None | Some(Err(ProfileError::Timing(TimingError::Stuck(_)))) => false,
                    Some(outcome) => outcome.map(|_| true)?,
                };
                (inquiry.profile(workload, Profiler::default())?, has_timeline)
            }
        };
        profile.assumptions.label.name_file(self.machine_file.as_deref());
        self.machine.get_or_insert_with(|| profile.assumptions.label.short_name.clone());
        self.summary(&profile);
        self.charts(&profile, workload.machine, has_timeline.then_some(&timeline));
        Ok(profile)
    }

    fn summary(&mut self, profile: &Profile) {
        let page = &mut self.page;
        let label = &profile.assumptions.label;
        page.heading(&profile.assumptions.headline());
        profile.verdict().iter().for_each(|verdict| page.lead(verdict));
        label.held_back.iter().for_each(|held| page.lead(&format!("{held}.")));
        profile.range_caveat().iter().for_each(|caveat| page.paragraph(caveat));

        let clock_mhz = profile.clock_mhz;
        let share = |cycles: u64| percent(Some(cycles as f64 / profile.cycles as f64));
        let speed = match profile.assumptions.work() {
            Some(Work::Decode(_)) => (decimals(profile.tokens_per_s, 1), "tokens/s"),
            Some(Work::Prefill { .. }) => {
                (format!("{} s", decimals(profile.seconds, 2)), "to the first token")
            }
            Some(Work::Round(_)) => (decimals(profile.seconds.recip(), 1), "rounds a second"),
            None => (format!("{} µs", decimals(1e6 * profile.seconds, 2)), "in all"),
        };
        page.figures(&[
            (speed.0, format!("{}, at {clock_mhz} MHz", speed.1)),
            (Grouped(profile.cycles).to_string(), format!("cycles, {}", profile.engine.kind())),
            (share(profile.floor_cycles), "of them are the memory's floor".to_owned()),
            (share(profile.compute_floor_cycles), "are the multipliers' floor".to_owned()),
        ]);
        page.open_table("What would help", &profile.change_table(), &[2, 3]);
    }

    fn charts(&mut self, profile: &Profile, machine: &Machine, timeline: Option<&Timeline>) {
        let page = &mut self.page;
        let operators =
            "An operator has the cycles in which it holds the busiest resource, or keeps that waiting.";
        page.chart("Cycles by operator", &step::operators(profile), operators);
        page.chart("Roofline", &step::roofline(profile, machine), "A larger dot takes more of the cycles.");
        match timeline {
            Some(timeline) => {
                let caption = "Simulated. Height is the share of time in which a resource is at work, and colour is the operator that has most of it.";
                page.wide_chart("Timeline", &timeline.draw(), caption);
                page.legend(
                    step::named(profile)
                        .0
                        .iter()
                        .map(|share| (share.name.as_str(), of_operator(&share.name))),
                );
            }
            None => page.paragraph(
                "This work is too long to simulate for a timeline unasked; the cycle engine adds one.",
            ),
        }
        let ledger = "What the model must move, from its shapes, and what each operator moves beyond that.";
        page.chart("Byte ledger", &step::ledger(profile), ledger);
        page.chart(
            "Resources",
            &step::resources(profile),
            "The share of all cycles in which each is at work.",
        );
        let label = &profile.assumptions.label;
        let area = AreaModel::get().area(machine);
        page.paragraph(&format!(
            "On {label} The memory's floor is set by {}. The core takes {area}.",
            profile.floor_limit
        ));
        page.collapsed_table("Every operator", &profile.operator_table(), &[0]);
        let keys = KEYS.iter().map(|key| vec![(key.get)(machine).to_string(), key.name.to_owned()]);
        page.collapsed_table(
            "The machine",
            &Vec::from_iter([row(["value", "key"])].into_iter().chain(keys)),
            &[1],
        );
    }
}
