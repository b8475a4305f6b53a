//! A sweep's findings as tables, for a terminal and for a page.

use std::collections::BTreeMap;
use std::fmt::{self, Display};

use super::findings::{Doubling, FrontPoint, Gain};
use super::{Findings, Phase, Scenario};
use crate::Engine;
use crate::numbers::{Grouped, percent};

/// A heading and then the rows.
pub(crate) type Table = Vec<Vec<String>>;

/// The commonest reasons are listed. The files have them all.
const SHOWN_REASONS: usize = 5;

fn row<const N: usize>(cells: [&str; N]) -> Vec<String> {
    cells.map(str::to_owned).into()
}

impl Findings<'_> {
    /// What was swept, what failed, and how to read the marks.
    pub(crate) fn summary(&self) -> Vec<String> {
        let mut reasons = BTreeMap::<&str, usize>::new();
        self.points
            .iter()
            .filter_map(|point| point.reason.as_deref())
            .for_each(|reason| *reasons.entry(reason).or_default() += 1);
        let (failed, all) = (reasons.values().sum::<usize>(), self.sweep.count().unwrap_or(0));
        let mut lines = vec![format!(
            "{} of {all} points are {}, of which {failed} cannot work. Areas are estimates. Both are of one core.",
            self.points.len(),
            self.sweep.engine.kind()
        )];
        let mut reasons = Vec::from_iter(reasons);
        reasons.sort_by_key(|&(_, count)| std::cmp::Reverse(count));
        lines.extend(reasons.iter().take(SHOWN_REASONS).map(|(reason, count)| format!("{count} × {reason}")));
        lines.push(format!(
            "≈ marks a difference, from the row above or from no gain, that is within the error: {} in time and {} in area. * marks an area beyond the fitted range.",
            percent(Some(self.time_error)),
            percent(Some(self.area_error))
        ));
        lines
    }

    /// The best point, and how far the simulator bears the front out.
    pub(crate) fn verdict(&self, scenario: &Scenario, phase: Phase) -> Vec<String> {
        let ranking = scenario.ranking(phase);
        let mut lines = vec![format!("Best for {}: {}", phase.name(), self.describe(ranking.best))];
        if ranking.smallest_as_good != ranking.best {
            lines.push(format!(
                "Smaller, and within the error of it: {}",
                self.describe(ranking.smallest_as_good)
            ));
        }
        if self.sweep.engine == Engine::Analytic {
            let checked: Vec<(&FrontPoint, f64)> = ranking
                .front
                .iter()
                .filter_map(|point| Some((point, point.cycles as f64 / point.simulated_cycles? as f64)))
                .collect();
            let mut line = format!(
                "The cycle simulator rechecked {} of the front's {} points",
                checked.len(),
                ranking.front.len()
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
            lines.push(
                line + if checked.len() < ranking.front.len() {
                    "; the rest wait for every point, or for a larger --recheck-cycles."
                } else {
                    "."
                },
            );
        }
        lines
    }

    pub(crate) fn front_table(&self, scenario: &Scenario, phase: Phase) -> Table {
        let near = |is_near: bool| if is_near { "≈" } else { "" };
        let rows = scenario.ranking(phase).front.iter().map(|point| {
            vec![
                format!(
                    "{}{:.3}{}",
                    near(point.area_within_error),
                    point.kv260s,
                    if point.beyond_fit { "*" } else { "" }
                ),
                format!("{}{:.3}", near(point.time_within_error), 1e3 * point.seconds),
                Grouped(point.cycles).to_string(),
                point.simulated_cycles.map(|cycles| Grouped(cycles).to_string()).unwrap_or_default(),
                self.describe(point.index),
            ]
        });
        [row(["KV260s", "ms", "cycles", "rechecked", "machine"])].into_iter().chain(rows).collect()
    }

    pub(crate) fn doubling_table(&self, scenario: &Scenario) -> Table {
        let gain = |gain: &Gain| {
            format!("{}{:.2}× ({:.2}×)", if gain.within_error { "≈" } else { "" }, gain.median, gain.most)
        };
        let rows = scenario.doublings.iter().map(
            |Doubling { key, from, to, doublings, area_ratio, decode, prefill }| {
                let whole = if doublings.is_none() { ", in all" } else { "" };
                vec![
                    gain(decode),
                    gain(prefill),
                    format!("{area_ratio:.2}×"),
                    format!("{key}: {from} to {to}{whole}"),
                ]
            },
        );
        [row(["decode (most)", "prefill (most)", "area", "median gain of each doubling"])]
            .into_iter()
            .chain(rows)
            .collect()
    }
}

/// Figures to the right, and the last column as it comes.
fn write_table(out: &mut fmt::Formatter, table: &Table) -> fmt::Result {
    let width = |column: usize| table.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
    let widths: Vec<usize> = (0..table[0].len() - 1).map(width).chain([0]).collect();
    table.iter().filter(|_| table.len() > 1).try_for_each(|row| {
        writeln!(out)?;
        row.iter().zip(&widths).try_for_each(|(cell, &width)| write!(out, "  {cell:>width$}"))
    })
}

impl Display for Findings<'_> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}", self.summary().join("\n"))?;
        for scenario in &self.scenarios {
            write!(out, "\n\n== {}", scenario.name)?;
            for phase in Phase::ALL {
                write!(out, "\n\n{}", self.verdict(scenario, phase).join("\n"))?;
                write_table(out, &self.front_table(scenario, phase))?;
            }
            writeln!(out)?;
            write_table(out, &self.doubling_table(scenario))?;
        }
        Ok(())
    }
}
