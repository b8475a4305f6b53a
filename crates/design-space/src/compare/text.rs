//! A comparison as a page of text.

use std::fmt::{self, Display};

use millstream_io::table::{row, text_table};

use super::{Arm, Change, Comparison};
use crate::numbers::{Grouped, decimals, percent};
use crate::{ANALYTIC_ERROR, Engine};

/// Counters shown as text. The JSON has them all.
const SHOWN_CHANGES: usize = 8;

impl Comparison {
    fn table(&self) -> String {
        let both = |name: &str, cell: fn(&Arm) -> String| vec![name.to_owned(), cell(&self.a), cell(&self.b)];
        let mut rows = vec![
            row(["", "A", "B"]),
            both("precision", |arm| arm.precision.clone()),
            both("RTL", |arm| if arm.label.rtl_builds { "builds" } else { "does not build" }.to_owned()),
            both("clock", |arm| {
                format!(
                    "{}{} MHz",
                    if arm.label.clock_supported { "" } else { "unsupported " },
                    arm.clock_mhz
                )
            }),
            both("cycles", |arm| format!("{} {}", arm.engine.kind(), Grouped(arm.cycles))),
            both("milliseconds", |arm| decimals(1e3 * arm.seconds, 3)),
            both("area in KV260s, estimated", |arm| {
                format!(
                    "{}{:.2}",
                    if arm.area.beyond_fit.is_empty() { "" } else { "unfitted " },
                    arm.area.kv260s
                )
            }),
            both("GB/s of this core", |arm| decimals(arm.core_gb_per_s, 2)),
            both("GB/s of all on the bus", |arm| {
                format!("{} of {}", decimals(arm.gb_per_s(), 2), decimals(arm.peak_gb_per_s, 2))
            }),
        ];
        if !self.evidence.is_empty() {
            rows.extend([row([""]), row(["Counters that changed:"])]);
        }
        let change = |Change { counter, a, b }: &Change| {
            vec![counter.clone(), Grouped(*a).to_string(), Grouped(*b).to_string()]
        };
        rows.extend(self.evidence.iter().take(SHOWN_CHANGES).map(change));
        text_table(rows, &[0])
    }

    fn verdict(&self) -> String {
        if !self.doubts.is_empty() {
            return "There is no verdict.".to_owned();
        }
        let (slower, verdict, ratio) = if self.speedup >= 1.0 {
            ("A", "faster", self.speedup)
        } else {
            ("B", "slower", 1.0 / self.speedup)
        };
        let is_estimated = [&self.a, &self.b].iter().any(|arm| arm.engine == Engine::Analytic);
        let is_unsure = is_estimated && ratio < 1.0 + ANALYTIC_ERROR;
        let caveat = if is_unsure { ", which is within the analytic engine's error" } else { "" };
        format!(
            "B is {ratio:.3}× {verdict}{caveat}. It could have been at most {:.3}×: the settings govern {}, {} of {slower}'s time, and no arm can beat its floor.",
            self.most_speedup,
            self.governs,
            percent(Some(self.governed_share))
        )
    }
}

impl Display for Comparison {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        writeln!(out, "{}.\nA is {}", self.assumptions.headline(), self.assumptions.label)?;
        writeln!(out, "B is A with {}.\n", self.settings.join(", "))?;
        writeln!(out, "{}\n\n{}", self.table(), self.verdict())?;
        match &self.outputs {
            Some([a, b]) => write!(out, "On the emulator, A's logits are {a}, and B's are {b}."),
            None => write!(out, "There are no weights here, so no output was checked."),
        }
    }
}
