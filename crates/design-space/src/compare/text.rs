//! A comparison as a page of text.

use std::fmt::{self, Display};

use super::{Arm, Change, Comparison};
use crate::numbers::{Grouped, percent};

/// Counters shown as text. The JSON has them all.
const SHOWN_CHANGES: usize = 8;

impl Display for Comparison {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let row = |out: &mut fmt::Formatter, name: &str, [a, b]: [String; 2]| {
            writeln!(out, "{name:<36}{a:>18}{b:>18}")
        };
        let arms = [&self.a, &self.b];
        writeln!(out, "B is A with {}.\n", self.settings.join(", "))?;
        row(out, "", ["A", "B"].map(str::to_owned))?;
        row(out, "cycles, simulated", arms.map(|arm| Grouped(arm.cycles).to_string()))?;
        row(
            out,
            "milliseconds",
            arms.map(|arm| format!("{:.3} at {} MHz", 1e3 * arm.seconds, arm.clock_mhz)),
        )?;
        let mark = |arm: &Arm| if arm.area.beyond_fit.is_empty() { "" } else { "unfitted " };
        row(
            out,
            "area in KV260s, estimated",
            arms.map(|arm| format!("{}{:.2}", mark(arm), arm.area.kv260s)),
        )?;
        row(out, "GB/s of this core", arms.map(|arm| format!("{:.2}", arm.core_gb_per_s)))?;
        row(
            out,
            "GB/s of all on the bus",
            arms.map(|arm| format!("{:.2} of {:.2}", arm.gb_per_s(), arm.peak_gb_per_s)),
        )?;
        if !self.evidence.is_empty() {
            writeln!(out, "\nCounters that changed:")?;
        }
        for Change { counter, a, b } in self.evidence.iter().take(SHOWN_CHANGES) {
            row(out, counter, [a, b].map(|count| Grouped(*count).to_string()))?;
        }
        if !self.doubts.is_empty() {
            return write!(out, "\nThere is no verdict.");
        }
        let (slower, verdict, ratio) = if self.speedup >= 1.0 {
            ("A", "faster", self.speedup)
        } else {
            ("B", "slower", 1.0 / self.speedup)
        };
        write!(
            out,
            "\nB is {ratio:.3}× {verdict}. It could have been at most {:.3}×: the settings govern {}, {} of {slower}'s time, and no arm can beat its floor.",
            self.most_speedup,
            self.governs,
            percent(Some(self.governed_share))
        )
    }
}
