//! One self-contained page of pictures: HTML with inline SVG, and no script.

mod curves;
mod html;
mod plot;
mod step;
mod timeline;

use millstream_cost_model::{AreaModel, TimingError};
use millstream_isa::machine::KEYS;

pub use self::curves::DepthCurve;
use self::html::Page;
use self::timeline::Timeline;
use crate::numbers::{Grouped, decimals, percent};
use crate::sweep::{Findings, Phase};
use crate::{
    DesignError, Engine, Estimator, Profile, ProfileError, Profiler, Programs, RecordedRoutes, Work,
};

/// An estimated profile gets a timeline only if the simulator can make one in a few seconds.
const MOST_CYCLES_FOR_TIMELINE: u64 = 100_000_000;
/// The files of a sweep have them all.
const MOST_SCENARIOS: usize = 12;

/// A page that is being written.
pub struct Report {
    page: Page,
    /// The name of the file that the machine was read from, for headlines.
    pub machine_file: Option<String>,
}

impl Report {
    /// An empty page.
    pub fn new(title: &str) -> Self {
        Self { page: Page::new(title), machine_file: None }
    }

    /// Times some work, and adds where its cycles and bytes go.
    pub fn profile(
        &mut self,
        programs: &Programs,
        work: Work,
        (engine, seed): (Engine, u64),
        progress: &mut dyn FnMut(f64),
    ) -> Result<Profile, ProfileError> {
        let manifest = &programs.manifest;
        let machine = &programs.manifest.machine;
        let estimate = Estimator::new(programs, work, &RecordedRoutes::new(), seed)?.profile(machine)?;
        let mut timeline = Timeline::new(&estimate);
        let mut simulated = None;
        if engine == Engine::Cycle || estimate.cycles <= MOST_CYCLES_FOR_TIMELINE {
            let watcher = &mut |call, event, origin: Option<&_>| timeline.add(call, event, origin);
            let profiler = Profiler {
                seed,
                watcher: Some(watcher),
                progress: Some(progress),
                ..Profiler::new(programs)
            };
            simulated = match profiler.run(work) {
                // An estimate needs no timeline, and the simulator gives up on a very slow memory.
                Err(ProfileError::Timing(TimingError::Stuck(_))) if engine == Engine::Analytic => None,
                outcome => Some(outcome?),
            };
        }
        let has_timeline = simulated.is_some();
        let mut profile = simulated.filter(|_| engine == Engine::Cycle).unwrap_or(estimate);
        profile.assumptions.label.name_file(self.machine_file.as_deref());
        let page = &mut self.page;

        page.heading(&format!("{}: {}", manifest.architecture, profile.assumptions.headline()));
        page.paragraph(&format!("On {}", profile.assumptions.label));
        let area = AreaModel::get().area(machine);
        let colours = step::Colours::of(&profile);
        page.figures(&[
            (Grouped(profile.cycles).to_string(), format!("cycles, {}", engine.kind())),
            (decimals(profile.tokens_per_s, 1), format!("tokens/s at {} MHz", machine.platform.clock_mhz)),
            (
                percent(Some(profile.floor_cycles as f64 / profile.cycles as f64)),
                "of them are the memory's floor".to_owned(),
            ),
            (format!("{:.2}", manifest.bits_per_weight()), "bits per weight".to_owned()),
        ]);
        page.paragraph(&format!("The floor is set by {}. The core takes {area}.", profile.floor_limit));
        let operators = "Each cycle is charged to the oldest unfinished instruction.";
        page.chart("Cycles by operator", &step::operators(&profile, &colours), operators);
        let roofline =
            "An operator whose weights were fetched under the one before it can lie above the roof.";
        page.chart("Roofline", &step::roofline(&profile, machine, &colours), roofline);
        if has_timeline {
            let legend = "Simulated. Height is the share of time in which a unit has an instruction under way, and colour is its operator.";
            page.wide_chart("Timeline of the units", &timeline.draw(&colours), legend);
        } else {
            page.paragraph(
                "This work is too long to simulate for a timeline unasked; the cycle engine adds one.",
            );
        }
        let ledger = "What the model must move, from its shapes, and what the program moves beyond that.";
        page.chart("Byte ledger", &step::ledger(&profile), ledger);
        page.chart("Units", &step::units(&profile), "The share of all cycles in which each is at work.");
        page.collapsed_table("Every operator", &step::operator_table(&profile));
        let keys = KEYS.iter().map(|key| vec![(key.get)(machine).to_string(), key.name.to_owned()]);
        page.collapsed_table(
            "The machine",
            &[vec!["value".to_owned(), "key".to_owned()]].into_iter().chain(keys).collect::<Vec<_>>(),
        );
        Ok(profile)
    }

    /// Adds a sweep's fronts and heat maps, and once it has every point the profile of its best decode step.
    pub(crate) fn sweep(&mut self, findings: &Findings) -> Result<(), DesignError> {
        findings.summary().iter().for_each(|line| self.page.paragraph(line));
        for scenario in findings.scenarios.iter().take(MOST_SCENARIOS) {
            let page = &mut self.page;
            page.heading(&scenario.name);
            page.paragraph(&scenario.headline());
            if scenario.points.is_empty() {
                page.paragraph(&findings.why_unranked());
                continue;
            }
            for phase in Phase::ALL {
                let title = format!("Pareto front of {}", phase.name());
                let caption = findings.verdict(scenario, phase).join("\n")
                    + "\nHollow points lie beyond the area's fitted range, and crosses are simulated.";
                page.chart(&title, &curves::front(scenario, phase), &caption);
            }
            for phase in Phase::ALL {
                if let Some(map) = curves::heat_map(findings, scenario, phase) {
                    let title = format!("Heat map of {}", phase.name());
                    page.chart(&title, &map, "Tokens a second, at the best values of any other keys.");
                }
            }
            page.collapsed_table("The return of each doubling", &findings.doubling_table(scenario));
            for phase in Phase::ALL {
                page.collapsed_table(
                    &format!("The front of {}", phase.name()),
                    &findings.front_table(scenario, phase),
                );
            }
        }
        if findings.scenarios.len() > MOST_SCENARIOS {
            self.page.paragraph(&format!(
                "Only the first {MOST_SCENARIOS} of {} kinds of work are drawn.",
                findings.scenarios.len()
            ));
        }
        let mut bests =
            findings.scenarios.iter().filter_map(|scenario| Some((scenario, scenario.decode.best?)));
        let Some((scenario, best)) = bests.next().filter(|_| findings.has_every_point()) else {
            return Ok(());
        };
        self.page.heading(&format!("The best machine for the decode step of {}", scenario.name));
        self.page.paragraph(&findings.describe(best));
        let sweep = findings.sweep;
        let (design, programs) = sweep.compile(best)?;
        self.profile(&programs, Work::Decode(design.position), (sweep.engine, sweep.seed), &mut |_| ())?;
        Ok(())
    }

    /// Adds what a search for a precision map found. The table's first row is its heading.
    pub fn tuning(&mut self, figures: &[(String, String)], curves: &[DepthCurve], trials: &[Vec<String>]) {
        self.page.figures(figures);
        let caption = "The mean KL of one family at w4 in one layer, in a model that is otherwise w8.";
        self.page.wide_chart("Depth curves", &curves::depth(curves), caption);
        self.page.collapsed_table("Every map that was run", trials);
    }

    /// The page.
    pub fn finish(self) -> String {
        self.page.finish()
    }
}
