//! A sweep's points as CSV.

use std::collections::HashSet;

use super::{Axis, Findings, Phase};
use crate::setting::plain;

const FIGURES: [&str; 17] = [
    "cycles",
    "floor_cycles",
    "prefill_cycles",
    "prefill_tokens",
    "clock_mhz",
    "luts",
    "dsps",
    "ram_blocks",
    "kv260s",
    "beyond_fit",
    "on_decode_front",
    "on_prefill_front",
    "reason",
    "clock_supported",
    "rtl_builds",
    "held_back_by",
    "out_of_range",
];

/// A spreadsheet would run a cell that starts like a formula.
pub fn inert(text: String) -> String {
    if text.trim_start_matches(' ').starts_with(['=', '+', '-', '@', '\t', '\r']) {
        format!("'{text}")
    } else {
        text
    }
}

fn cell(value: Option<impl ToString>) -> String {
    value.map(|value| value.to_string()).unwrap_or_default()
}

impl Findings<'_> {
    /// Writes a heading, and a row for each point.
    pub(super) fn write_csv(&self, out: impl std::io::Write) -> std::io::Result<()> {
        let keys: Vec<&str> =
            self.sweep.axes.iter().flat_map(Axis::keys).filter(|key| !FIGURES.contains(key)).collect();
        let fronts = Phase::ALL.map(|phase| -> HashSet<usize> {
            self.scenarios
                .iter()
                .flat_map(|scenario| &scenario.ranking(phase).front)
                .map(|point| point.index)
                .collect()
        });
        let mut csv = ::csv::Writer::from_writer(out);
        csv.write_record(["index", "model"].iter().chain(&keys).chain(&FIGURES))?;
        for point in self.points {
            let area = point.area.as_ref();
            let figures: [String; FIGURES.len()] = [
                cell(point.cycles),
                cell(point.floor_cycles),
                cell(point.prefill_cycles),
                cell(point.prefill_tokens),
                cell(point.clock_mhz.or_else(|| point.settings.get("clock_mhz")?.as_u64())),
                cell(area.map(|area| area.luts)),
                cell(area.map(|area| area.dsps)),
                cell(area.map(|area| area.ram_blocks)),
                cell(area.map(|area| area.kv260s)),
                cell(area.map(|area| area.beyond_fit.join(" "))),
                fronts[0].contains(&point.index).to_string(),
                fronts[1].contains(&point.index).to_string(),
                cell(point.reason.as_ref()),
                cell(point.clock_supported),
                cell(point.rtl_builds),
                cell(point.held_back.first().map(|held| held.keys.join(" "))),
                cell(point.out_of_range.as_ref()),
            ];
            let settings = keys.iter().map(|key| cell(point.settings.get(*key).map(plain)));
            csv.write_record(
                [point.index.to_string(), point.model.clone()]
                    .into_iter()
                    .chain(settings)
                    .chain(figures)
                    .map(inert),
            )?;
        }
        csv.flush()
    }
}
