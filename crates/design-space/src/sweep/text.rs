//! A sweep's findings as tables, for a terminal and for a page.

use std::collections::BTreeMap;
use std::fmt::{self, Display};

use millstream_io::table::{Rows, row, text_table};

use super::gains::{Gain, Step};
use super::ranking::FrontPoint;
use super::{Findings, Phase, Scenario};
use crate::Engine;
use crate::numbers::{Grouped, decimals, percent};

/// The commonest reasons are listed. The files have them all.
const SHOWN_REASONS: usize = 5;

impl Scenario<'_> {
    /// The work that its points do.
    pub(crate) fn headline(&self) -> String {
        format!(
            "A decode step at position {} and a prompt of {} tokens from position 0, at {} precision.",
            self.position.unwrap_or_default(),
            self.prefill_tokens.unwrap_or_default(),
            self.precision.unwrap_or_default()
        )
    }
}

impl Findings<'_> {
    /// What was swept, what failed, and how to read the marks.
    pub(crate) fn summary(&self) -> Vec<String> {
        let mut reasons = BTreeMap::<&str, usize>::new();
        self.points
            .iter()
            .filter_map(|point| point.reason.as_deref())
            .for_each(|reason| *reasons.entry(reason).or_default() += 1);
        let failed: usize = reasons.values().sum();
        let mut lines = vec![
            format!(
                "{} of {} points are {}, of which {failed} cannot work. Areas are estimates. Both are of one core.",
                self.points.len(),
                self.sweep.count(),
                self.sweep.engine.kind()
            ),
            format!("{} {}", if self.sweep.machines() > 1 { "They vary" } else { "They run on" }, self.label),
        ];
        let simulated =
            self.points.iter().filter_map(|point| point.estimated).flatten().filter(|estimated| !estimated);
        match simulated.count() {
            count @ 1.. if self.sweep.engine == Engine::Analytic => lines.push(format!(
                "Work that is out of the analytic engine's range was simulated instead: {count} of the decode steps and prompts."
            )),
            _ => {}
        }
        match self.points.iter().filter(|point| self.has_unranked_clock(point)).count() {
            0 => {}
            count => lines.push(format!(
                "{count} have a clock above {}'s {} MHz, which is unsupported, and are kept off the fronts.",
                self.label.preset, self.label.preset_clock_mhz
            )),
        }
        lines.extend(self.held_back_rates());
        let unknown = Vec::from_iter(self.points.iter().filter_map(|point| point.out_of_range.as_ref()));
        lines.extend(unknown.first().map(|reason| {
            let count = unknown.len();
            format!("{count} are out of the analytic engine's range, and too long to simulate. In the first, {reason}.")
        }));
        lines.extend(
            self.never_works
                .iter()
                .map(|work| format!("No point can work for {}: {}", work.name, work.reason)),
        );
        let mut reasons = Vec::from_iter(reasons);
        reasons.sort_by_key(|&(_, count)| std::cmp::Reverse(count));
        lines.extend(reasons.iter().take(SHOWN_REASONS).map(|(reason, count)| format!("{count} × {reason}")));
        if self.sweep.machines() == 1 {
            return lines;
        }
        lines.push(format!(
            "≈ marks a difference, from the row above or from no gain, that is within the error: {} in time and {} in area. * marks an area beyond the fitted range.",
            percent(Some(self.time_error)),
            percent(Some(self.area_error))
        ));
        lines
    }

    /// A sentence for each rate that some points set and cannot carry, and each key that is in its way.
    fn held_back_rates(&self) -> Vec<String> {
        let mut counts = BTreeMap::<_, usize>::new();
        for held in self.points.iter().flat_map(|point| &point.held_back) {
            *counts.entry((held.rate, held.keys[0])).or_default() += 1;
        }
        let all = self.points.len();
        let sentence =
            |((rate, key), count)| format!("At {count} of the {all} points, {key} holds back {rate}.");
        let wasted = self.points.iter().filter(|point| self.has_wasted_rate(point)).count();
        let advice = (wasted > 0).then(|| {
            format!(
                "A lower rate gives as much at {wasted} of them, so the fronts leave those out. Vary memory.type, which moves all of a memory's keys together."
            )
        });
        counts.into_iter().map(sentence).chain(advice).collect()
    }

    /// The machine for all the work, and how much of the best speed it gives up.
    pub(crate) fn overall_verdict(&self) -> Option<String> {
        let overall = self.overall.as_ref()?;
        let cost = match overall.worst_slowdown {
            ..1.005 => "No other machine that is ranked is faster at any of it.".to_owned(),
            most => format!(
                "No phase of any work takes more than {most:.2}× as long on it as on its own best machine."
            ),
        };
        Some(format!("Best for all the work together: {}\n{cost}", self.describe(overall.indices[0])))
    }

    /// The work of a sweep that has one machine, as the `first` scenario has it.
    pub(crate) fn shared_work(&self, first: &Scenario) -> String {
        let varied = if first.work.is_empty() { "" } else { " Each row changes that as it says." };
        format!("{}{varied}", first.headline())
    }

    /// The speeds of each kind of work on the best machine for all, or on the only one. Models stand side by side.
    pub(crate) fn speed_table(&self) -> Rows {
        let names = self.sweep.model_names();
        let mut by_work = BTreeMap::<&[(usize, usize)], Vec<String>>::new();
        for (number, scenario) in self.scenarios.iter().enumerate() {
            let index = self.overall.as_ref().map(|overall| overall.indices[number]).or(scenario.decode.best);
            let Some(own) = scenario.points.iter().find(|own| Some(own.point.index) == index) else {
                continue;
            };
            let cells = by_work.entry(&scenario.work).or_insert_with(|| vec![String::new(); 2 * names.len()]);
            cells[2 * scenario.model] = decimals(own.seconds[Phase::Decode as usize].recip(), 1);
            cells[2 * scenario.model + 1] = decimals(own.seconds[Phase::Prefill as usize], 2);
        }
        let rows = by_work.into_iter().map(|(work, mut cells)| {
            let axes = &self.sweep.axes;
            let settings = work.iter().flat_map(|&(axis, step)| &axes[axis].0[step]);
            cells.push(Vec::from_iter(settings.map(ToString::to_string)).join(" "));
            cells
        });
        let heading =
            names.iter().flat_map(|name| [format!("{name}, tokens/s"), "first token, s".to_owned()]);
        [heading.chain([String::new()]).collect()].into_iter().chain(rows).collect()
    }

    /// For work whose points all have an unsupported clock.
    pub(crate) fn why_unranked(&self) -> String {
        format!(
            "Nothing is ranked, since every clock is unsupported; add one of at most {} MHz.",
            self.label.preset_clock_mhz
        )
    }

    /// A sentence for each chunk that some points could not have.
    pub(super) fn lowered_chunks(&self) -> Vec<String> {
        let mut counts = BTreeMap::<_, usize>::new();
        for chunks in self.points.iter().filter_map(|point| point.lowered_from.zip(point.chunk)) {
            *counts.entry(chunks).or_default() += 1;
        }
        let sentence = |((asked, used), count)| {
            format!(
                "Using chunks of {used} tokens, not {asked}, at {count} points: that is the most that their programs take"
            )
        };
        counts.into_iter().map(sentence).collect()
    }

    /// The best point, and how far the simulator bears the front out.
    pub(crate) fn verdict(&self, scenario: &Scenario, phase: Phase) -> Vec<String> {
        let ranking = scenario.ranking(phase);
        let mut lines = Vec::from_iter(ranking.front.last().map(|best| {
            let caveat = if best.rtl_builds { "" } else { ", whose RTL does not build" };
            format!("Best for {}: {}{caveat}", phase.name(), self.describe(best.index))
        }));
        if let Some(smaller) = ranking.smallest_as_good.filter(|&index| Some(index) != ranking.best) {
            lines.push(format!("Smaller, and within the error of it: {}", self.describe(smaller)));
        }
        let estimated = Vec::from_iter(ranking.front.iter().filter(|point| point.is_estimated));
        if !estimated.is_empty() {
            let checked: Vec<(&FrontPoint, f64)> = estimated
                .iter()
                .copied()
                .filter_map(|point| Some((point, point.cycles as f64 / point.simulated_cycles? as f64)))
                .collect();
            let mut line = format!(
                "The cycle simulator rechecked {} of the {} estimated on this front",
                checked.len(),
                estimated.len()
            );
            if let Some(worst) = checked.iter().map(|(_, ratio)| (ratio - 1.0).abs()).reduce(f64::max) {
                line += &format!(", which the estimates are within {} of", percent(Some(worst)));
            }
            let swapped = checked
                .windows(2)
                .filter(|pair| pair[1].0.seconds / pair[1].1 >= pair[0].0.seconds / pair[0].1)
                .count();
            if swapped > 0 {
                line += &format!("; it finds {swapped} no faster than the one before");
            }
            line += match checked.len() < estimated.len() {
                true if self.has_every_point() => "; the rest take more cycles than were allowed for that.",
                true => "; the rest are rechecked once every point is done.",
                false => ".",
            };
            lines.push(line);
        }
        lines
    }

    pub(crate) fn front_table(&self, scenario: &Scenario, phase: Phase) -> Rows {
        let near = |is_near: bool| if is_near { "≈" } else { "" };
        let rows = scenario.ranking(phase).front.iter().map(|point| {
            vec![
                format!(
                    "{}{:.3}{}",
                    near(point.area_within_error),
                    point.kv260s,
                    if point.beyond_fit { "*" } else { "" }
                ),
                format!("{}{}", near(point.time_within_error), decimals(1e3 * point.seconds, 3)),
                Grouped(point.cycles).to_string(),
                point.simulated_cycles.map(|cycles| Grouped(cycles).to_string()).unwrap_or_default(),
                if point.rtl_builds { "yes" } else { "no" }.to_owned(),
                self.describe(point.index),
            ]
        });
        [row(["KV260s", "ms", "cycles", "simulated", "RTL builds", "machine"])]
            .into_iter()
            .chain(rows)
            .collect()
    }

    pub(crate) fn step_table(&self, scenario: &Scenario) -> Rows {
        let gain = |gain: &Option<Gain>| {
            gain.as_ref().map_or_else(String::new, |gain| {
                format!("{}{:.2}× ({:.2}×)", if gain.within_error { "≈" } else { "" }, gain.median, gain.most)
            })
        };
        let cells = |Step { key, from, to, supported, held_back, area_ratio, decode, prefill }: &Step| {
            let caveat = match held_back {
                Some(held) => format!(", held back to {} by {}", held.carried_mb_per_s, held.keys[0]),
                None if *supported => String::new(),
                None => ", unsupported".to_owned(),
            };
            vec![
                gain(decode),
                gain(prefill),
                format!("{area_ratio:.2}×"),
                format!("{key}: {from} to {to}{caveat}"),
            ]
        };
        let heading = row(["decode (most)", "prefill (most)", "area", "median gain of each step"]);
        [heading].into_iter().chain(scenario.steps.iter().map(cells)).collect()
    }
}

/// Figures to the right, and the last column as it comes.
fn write_table(out: &mut fmt::Formatter, rows: Rows) -> fmt::Result {
    let last = rows[0].len() - 1;
    text_table(rows, &[last]).lines().try_for_each(|line| write!(out, "\n  {line}"))
}

impl Display for Findings<'_> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}", self.summary().join("\n"))?;
        for scenario in self.scenarios.iter().filter(|_| self.sweep.machines() > 1) {
            write!(out, "\n\n== {}\n{}", scenario.name, scenario.headline())?;
            if scenario.points.is_empty() {
                write!(out, "\n{}", self.why_unranked())?;
            }
            for phase in Phase::ALL.into_iter().filter(|_| !scenario.points.is_empty()) {
                write!(out, "\n\n{}", self.verdict(scenario, phase).join("\n"))?;
                write_table(out, self.front_table(scenario, phase))?;
            }
            if !scenario.steps.is_empty() {
                writeln!(out)?;
                write_table(out, self.step_table(scenario))?;
            }
        }
        match (self.overall_verdict(), self.scenarios.first()) {
            (Some(verdict), _) => write!(out, "\n\n== All the work\n{verdict}")?,
            (None, Some(first)) if self.sweep.machines() == 1 => {
                write!(out, "\n\n{}", self.shared_work(first))?
            }
            (None, _) => return Ok(()),
        }
        write_table(out, self.speed_table())
    }
}
