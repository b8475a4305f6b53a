//! A profile as a page of text.

use std::fmt::{self, Display};

use super::{Engine, Profile, Share, UnitProfile};
use crate::numbers::{Grouped, decimals, percent};
use crate::table::{row, text_table};

/// A shorter wait, in percent of all cycles, is left out of the text.
const LEAST_WAIT: f64 = 0.05;

fn share_table<'a>(heading: &str, shares: impl Iterator<Item = &'a Share>) -> String {
    let cells = |share: &Share| {
        vec![
            share.name.clone(),
            Grouped(share.cycles).to_string(),
            percent(Some(share.cycle_share)),
            Grouped(share.flops).to_string(),
            percent(Some(share.flop_share)),
            Grouped(share.dram_bytes).to_string(),
            percent(Some(share.byte_share)),
            percent(share.multiplier_utilisation),
            percent(share.lane_utilisation),
        ]
    };
    let heading = row([heading, "cycles", "", "FLOPs", "", "DRAM bytes", "", "multipliers", "lanes"]);
    text_table([heading].into_iter().chain(shares.map(cells)).collect(), &[0])
}

impl Profile {
    /// The speed, after all that it assumes.
    pub fn headline(&self) -> String {
        let Self { assumptions, cycles, engine, tokens_per_s, clock_mhz, .. } = self;
        let rate = decimals(*tokens_per_s, 1);
        format!(
            "{assumptions}\n{} cycles, {}: {rate} tokens/s at {clock_mhz} MHz",
            Grouped(*cycles),
            engine.kind()
        )
    }

    fn percent(&self, cycles: u64) -> f64 {
        100.0 * cycles as f64 / self.cycles as f64
    }

    /// The longest first.
    fn waits(&self, unit: &UnitProfile) -> String {
        let mut waits =
            Vec::from_iter(unit.waits.iter().filter(|&(_, &cycles)| self.percent(cycles) >= LEAST_WAIT));
        waits.sort_by_key(|&(_, cycles)| std::cmp::Reverse(cycles));
        let wait = |(reason, &cycles): (&&str, &u64)| {
            format!("{} {:.1}%", reason.replace('_', " "), self.percent(cycles))
        };
        Vec::from_iter(waits.into_iter().map(wait)).join(", ")
    }

    fn unit_table(&self) -> String {
        let cells = |unit: &UnitProfile| {
            vec![
                unit.name.to_owned(),
                percent(Some(unit.busy_share)),
                percent(unit.lane_utilisation),
                self.waits(unit),
            ]
        };
        let heading =
            row(["unit", "busy", "lanes", if self.engine == Engine::Cycle { "waiting for" } else { "" }]);
        text_table([heading].into_iter().chain(self.units.iter().map(cells)).collect(), &[0, 3])
    }
}

/// The alternate form, `{:#}`, also lists the layers.
impl Display for Profile {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        writeln!(out, "{}", self.headline())?;
        if self.host_cycles > 0 {
            writeln!(out, "{} of them wait for the host", Grouped(self.host_cycles))?;
        }
        writeln!(
            out,
            "{} is the floor, {:.1}% of that: {} bytes at the limit of {}",
            Grouped(self.floor_cycles),
            self.percent(self.floor_cycles),
            Grouped(self.floor_bytes),
            self.floor_limit
        )?;
        writeln!(
            out,
            "{} is the multipliers' floor, {:.1}% of that",
            Grouped(self.compute_floor_cycles),
            self.percent(self.compute_floor_cycles)
        )?;
        writeln!(
            out,
            "{} bytes read and {} written by {} instructions",
            Grouped(self.dram_read_bytes),
            Grouped(self.dram_write_bytes),
            Grouped(self.executed_instructions)
        )?;
        writeln!(out, "\n{}", share_table("operator", self.operators.iter()))?;
        if out.alternate() {
            writeln!(out, "\n{}", share_table("layer", self.layers.iter().map(|layer| &layer.total)))?;
        }
        write!(out, "\n{}", self.unit_table())
    }
}
