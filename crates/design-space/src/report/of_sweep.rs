//! The page of a sweep.

use super::{Report, curves, front, heat_map};
use crate::sweep::{Findings, Phase, Scenario};
use crate::{DesignError, Inquiry, Work};

/// The files of a sweep have them all.
const MOST_SCENARIOS: usize = 12;

impl Report {
    /// Adds a sweep's curves, fronts and heat maps, and once it has every point a profile on its best machine.
    pub(crate) fn sweep(&mut self, findings: &Findings) -> Result<(), DesignError> {
        self.machine = Some(findings.label.short_name.clone());
        let has_one_machine = findings.sweep.machines() == 1;
        let only_work = findings.scenarios.first().filter(|_| has_one_machine);
        if let Some(lead) = findings.overall_verdict().or(only_work.map(|first| findings.shared_work(first)))
        {
            self.page.lead(&lead);
            let speeds = findings.speed_table();
            self.page.open_table("Its speed", &speeds, &[speeds[0].len() - 1]);
        }
        findings.summary().iter().for_each(|line| self.page.paragraph(line));
        for curves in curves::against_work(findings) {
            self.page.wide_chart(&curves.title, &curves.svg, curves.caption);
        }
        if !has_one_machine {
            findings
                .scenarios
                .iter()
                .take(MOST_SCENARIOS)
                .for_each(|scenario| self.scenario(findings, scenario));
            if findings.scenarios.len() > MOST_SCENARIOS {
                let count = findings.scenarios.len();
                self.page.paragraph(&format!(
                    "Only the first {MOST_SCENARIOS} of {count} kinds of work are drawn."
                ));
            }
        }

        let best = findings.overall.as_ref().map(|overall| overall.indices[0]);
        let Some(index) = best.filter(|_| findings.has_every_point()) else { return Ok(()) };
        let sweep = findings.sweep;
        self.page.heading(&format!(
            "{} on the best machine for all the work",
            findings.title(&findings.scenarios[0])
        ));
        self.page.paragraph(&findings.describe(index));
        let (design, programs) = sweep.compile(index)?;
        let workload = programs.workload(Work::Decode(design.position))?.seeded(sweep.seed);
        self.profile(&workload, Inquiry { changes: 0, ..Inquiry::new(sweep.engine) }, &mut |_| ())?;
        Ok(())
    }

    fn scenario(&mut self, findings: &Findings, scenario: &Scenario) {
        let page = &mut self.page;
        page.heading(&findings.title(scenario));
        page.paragraph(&scenario.headline());
        if scenario.points.is_empty() {
            return page.paragraph(&findings.why_unranked());
        }
        for phase in Phase::ALL {
            let caption = format!(
                "{}\nHollow points lie beyond the area's fitted range, and crosses are simulated.\n{}",
                front::key_to_names(findings, scenario, phase),
                findings.verdict(scenario, phase).join("\n")
            );
            page.chart(
                &format!("Pareto front of {}", phase.name()),
                &front::front(findings, scenario, phase),
                &caption,
            );
        }
        // Each row of the page has a map of decode beside one of prefill.
        let [of_decode, of_prefill] = Phase::ALL.map(|phase| heat_map::pairs(findings, scenario, phase));
        let pairs = of_decode.into_iter().zip(of_prefill);
        for (phase, axes) in
            pairs.flat_map(|(decode, prefill)| [(Phase::Decode, decode), (Phase::Prefill, prefill)])
        {
            let map = heat_map::heat_map(findings, scenario, phase, axes);
            let caption = "Tokens a second, at the best values of any other keys.";
            page.chart(&format!("Heat map of {}", phase.name()), &map, caption);
        }
        page.collapsed_table("The gain of each step", &findings.step_table(scenario), &[3]);
        for phase in Phase::ALL {
            let title = format!("The front of {}", phase.name());
            page.collapsed_table(&title, &findings.front_table(scenario, phase), &[5]);
        }
    }
}
