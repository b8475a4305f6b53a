//! A profile as a page of text.

use std::fmt::{self, Display};

use super::{Engine, Profile, Share};
use crate::numbers::{Grouped, percent};

impl Profile {
    fn percent(&self, cycles: u64) -> f64 {
        100.0 * cycles as f64 / self.cycles as f64
    }

    fn table<'a>(
        out: &mut fmt::Formatter,
        heading: &str,
        shares: impl Iterator<Item = &'a Share>,
    ) -> fmt::Result {
        let row = |out: &mut fmt::Formatter, name: &str, cells: [String; 8]| {
            write!(out, "{name:<18}")?;
            cells
                .iter()
                .zip([16, 7, 22, 7, 19, 7, 13, 7])
                .try_for_each(|(cell, width)| write!(out, "{cell:>width$}"))?;
            writeln!(out)
        };
        writeln!(out)?;
        row(
            out,
            heading,
            ["cycles", "", "FLOPs", "", "DRAM bytes", "", "multipliers", "lanes"].map(str::to_owned),
        )?;
        for share in shares {
            let [cycles, flops, bytes] =
                [share.cycles, share.flops, share.dram_bytes].map(|count| Grouped(count).to_string());
            let [of_cycles, of_flops, of_bytes] =
                [share.cycle_share, share.flop_share, share.byte_share].map(Some).map(percent);
            let [multipliers, lanes] = [share.multiplier_utilisation, share.lane_utilisation].map(percent);
            row(out, &share.name, [cycles, of_cycles, flops, of_flops, bytes, of_bytes, multipliers, lanes])?;
        }
        Ok(())
    }
}

/// The alternate form, `{:#}`, also lists the layers.
impl Display for Profile {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        writeln!(
            out,
            "{} cycles, {}: {:.1} tokens/s at {} MHz",
            Grouped(self.cycles),
            self.engine.kind(),
            self.tokens_per_s,
            self.clock_mhz
        )?;
        if self.host_cycles > 0 {
            writeln!(out, "{} of them wait for the host", Grouped(self.host_cycles))?;
        }
        let (floor, bytes, share) =
            (Grouped(self.floor_cycles), Grouped(self.floor_bytes), self.percent(self.floor_cycles));
        writeln!(
            out,
            "{floor} is the floor, {share:.1}% of that: {bytes} bytes at the limit of {}",
            self.floor_limit
        )?;
        let (read, written) = (Grouped(self.dram_read_bytes), Grouped(self.dram_write_bytes));
        writeln!(
            out,
            "{read} bytes read and {written} written by {} instructions",
            Grouped(self.executed_instructions)
        )?;
        Self::table(out, "operator", self.operators.iter())?;
        if out.alternate() {
            Self::table(out, "layer", self.layers.iter().map(|layer| &layer.total))?;
        }
        let waiting = if self.engine == Engine::Cycle { "   waiting for" } else { "" };
        write!(out, "\n{:<12}{:>7}{:>8}{waiting}", "unit", "busy", "lanes")?;
        for unit in &self.units {
            let lanes = percent(unit.lane_utilisation);
            let mut waits: Vec<_> =
                unit.waits.iter().filter(|&(_, &cycles)| self.percent(cycles) >= 0.05).collect();
            waits.sort_by_key(|&(_, cycles)| std::cmp::Reverse(cycles));
            let waits: Vec<_> = waits
                .iter()
                .map(|&(reason, &cycles)| {
                    format!("{} {:.1}%", reason.replace('_', " "), self.percent(cycles))
                })
                .collect();
            write!(
                out,
                "\n{:<12}{:>6.1}%{lanes:>8}   {}",
                unit.name,
                100.0 * unit.busy_share,
                waits.join(", ")
            )?;
        }
        Ok(())
    }
}
