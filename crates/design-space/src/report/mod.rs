//! One self-contained page of pictures: HTML with inline SVG, and no script.

mod curves;
mod html;
mod plot;
mod step;
mod timeline;

use millstream_isa::machine::KEYS;

pub use self::curves::DepthCurve;
use self::html::Page;
use self::timeline::Timeline;
use crate::numbers::{Grouped, percent};
use crate::{
    AreaModel, Engine, Estimator, Findings, Phase, Profile, ProfileError, Profiler, Programs, RecordedRoutes,
    Work,
};

/// An estimated profile gets a timeline only if the simulator can make one in a few seconds.
const MOST_CYCLES_FOR_TIMELINE: u64 = 100_000_000;
/// The files of a sweep have them all.
const MOST_SCENARIOS: usize = 12;

/// A page that is being written.
pub struct Report(Page);

impl Report {
    /// An empty page.
    pub fn new(title: &str) -> Self {
        Self(Page::new(title))
    }

    /// Times some work, and adds where its cycles and bytes go.
    pub fn profile(
        &mut self,
        programs: &Programs,
        work: Work,
        (engine, seed): (Engine, u64),
        progress: &mut dyn FnMut(f64),
    ) -> Result<Profile, ProfileError> {
        let (manifest, machine) = (&programs.manifest, &programs.manifest.machine);
        let estimate = Estimator::new(programs, work, &RecordedRoutes::new(), seed)?.profile(machine);
        let (mut timeline, mut simulated) = (Timeline::new(&estimate), None);
        if engine == Engine::Cycle || estimate.cycles <= MOST_CYCLES_FOR_TIMELINE {
            let watcher = &mut |call, event, origin: Option<&_>| timeline.add(call, event, origin);
            let profiler = Profiler {
                seed,
                watcher: Some(watcher),
                progress: Some(progress),
                ..Profiler::new(programs)
            };
            simulated = Some(profiler.run(work)?);
        }
        let has_timeline = simulated.is_some();
        let (profile, page) =
            (simulated.filter(|_| engine == Engine::Cycle).unwrap_or(estimate), &mut self.0);

        page.heading(&format!("{work}, {} at {} precision", manifest.architecture, manifest.precision));
        let (area, colours) = (AreaModel::get().area(machine), step::Colours::of(&profile));
        page.figures(&[
            (Grouped(profile.cycles).to_string(), format!("cycles, {}", engine.kind())),
            (
                format!("{:.1}", profile.tokens_per_s),
                format!("tokens/s at {} MHz", machine.platform.clock_mhz),
            ),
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
                "This work is too long to simulate for a timeline unasked; --engine cycle adds one.",
            );
        }
        let ledger = "What the model must move, from its shapes, and what the program moves beyond that.";
        page.chart("Byte ledger", &step::ledger(&profile), ledger);
        page.chart("Units", &step::units(&profile), "The share of all cycles in which each is at work.");
        page.folded_table("Every operator", &step::operator_table(&profile));
        let keys = KEYS.iter().map(|key| vec![(key.get)(machine).to_string(), key.name.to_owned()]);
        page.folded_table(
            "The machine",
            &[vec!["value".to_owned(), "key".to_owned()]].into_iter().chain(keys).collect::<Vec<_>>(),
        );
        Ok(profile)
    }

    /// Adds a sweep's fronts and heat maps, and once it has every point the profile of its best decode step.
    pub fn sweep(&mut self, findings: &Findings) {
        findings.summary().iter().for_each(|line| self.0.paragraph(line));
        for scenario in findings.scenarios.iter().take(MOST_SCENARIOS) {
            let page = &mut self.0;
            page.heading(&scenario.name);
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
            page.folded_table("The return of each doubling", &findings.doubling_table(scenario));
            for phase in Phase::ALL {
                page.folded_table(
                    &format!("The front of {}", phase.name()),
                    &findings.front_table(scenario, phase),
                );
            }
        }
        if findings.scenarios.len() > MOST_SCENARIOS {
            self.0.paragraph(&format!(
                "Only the first {MOST_SCENARIOS} of {} kinds of work are drawn.",
                findings.scenarios.len()
            ));
        }
        let Some(scenario) = findings.scenarios.first().filter(|_| findings.is_complete()) else { return };
        self.0.heading(&format!("The best machine for {}", scenario.name));
        self.0.paragraph(&findings.describe(scenario.decode.best));
        let timing = (findings.sweep.engine, findings.sweep.seed);
        let drawn =
            findings.sweep.compile(scenario.decode.best, Phase::Decode).and_then(|(_, programs, work)| {
                self.profile(&programs, work, timing, &mut |_| ()).map_err(|error| error.to_string())
            });
        drawn.err().iter().for_each(|reason| self.0.paragraph(&format!("It cannot be drawn: {reason}.")));
    }

    /// Adds what a search for a precision map found. The table's first row is its heading.
    pub fn tuning(&mut self, figures: &[(String, String)], curves: &[DepthCurve], trials: &[Vec<String>]) {
        self.0.figures(figures);
        let caption = "The mean KL of one family at w4 in one layer, in a model that is otherwise w8.";
        self.0.wide_chart("Depth curves", &curves::depth(curves), caption);
        self.0.folded_table("Every map that was run", trials);
    }

    /// The page.
    pub fn finish(self) -> String {
        self.0.finish()
    }
}
