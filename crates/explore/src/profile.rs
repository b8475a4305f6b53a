//! Where the cycles went, as data and as a page of text.

use std::collections::BTreeMap;
use std::fmt::{self, Display};

use serde::Serialize;

/// The simulated cost of some work. Operators add up exactly to the totals, and so do layers.
#[derive(Clone, Debug, Serialize)]
pub struct Profile {
    /// Cycles from an idle machine to an idle machine, summed over the calls. The host's time is not included.
    pub cycles: u64,
    /// The fewest cycles in which the memory could move the bytes that the model must move.
    pub floor_cycles: u64,
    /// Those bytes.
    pub floor_bytes: u64,
    /// The machine's key that limits the rate of reading.
    pub floor_limit: &'static str,
    /// Counted from the model.
    pub flops: u64,
    /// What the program reads, in whole lines.
    pub dram_read_bytes: u64,
    /// What it writes, in whole lines.
    pub dram_write_bytes: u64,
    /// Tokens that the main network ran on.
    pub tokens: usize,
    /// Submissions to the device.
    pub calls: usize,
    /// Instructions issued, counting each time round a loop.
    pub executed_instructions: u64,
    /// The clock that times assume.
    pub clock_mhz: u64,
    /// At that clock.
    pub tokens_per_s: f64,
    /// By operator, over all layers, the costliest first.
    pub operators: Vec<Share>,
    /// By layer, in order, after what belongs to no layer.
    pub layers: Vec<LayerProfile>,
    /// How each unit spent its time.
    pub units: Vec<LaneProfile>,
}

/// A part of the work.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Share {
    /// The operator's label, or the layer's name.
    pub name: String,
    /// Cycles in which one of its instructions was the oldest unfinished one.
    pub cycles: u64,
    /// Counted from the model.
    pub flops: u64,
    /// Read and written.
    pub dram_bytes: u64,
}

/// One layer's part of the work.
#[derive(Clone, Debug, Serialize)]
pub struct LayerProfile {
    /// From 0; `None` for the embedding, the last norm and the head.
    pub layer: Option<usize>,
    /// The sum of its operators.
    #[serde(flatten)]
    pub total: Share,
    /// In the order in which they first run.
    pub operators: Vec<Share>,
}

/// How a unit spent its time.
#[derive(Clone, Debug, Serialize)]
pub struct LaneProfile {
    /// The unit.
    pub name: &'static str,
    /// Cycles of work.
    pub busy_cycles: u64,
    /// Those, as a share of all.
    pub busy_share: f64,
    /// The other cycles, by reason. A unit's name stands for waiting on its semaphore.
    pub waits: BTreeMap<&'static str, u64>,
    /// For the matrix and vector units, the share of multipliers or lanes that had work in the busy cycles.
    pub lane_utilisation: Option<f64>,
}

impl Share {
    pub(crate) fn add(&mut self, other: &Self) {
        self.cycles += other.cycles;
        self.flops += other.flops;
        self.dram_bytes += other.dram_bytes;
    }

    /// The share with this name, added to the list if it is new.
    pub(crate) fn named<'a>(shares: &'a mut Vec<Self>, name: &str) -> &'a mut Self {
        let place = shares.iter().position(|share| share.name == name).unwrap_or_else(|| {
            shares.push(Self { name: name.to_owned(), ..Self::default() });
            shares.len() - 1
        });
        &mut shares[place]
    }
}

/// A number with its thousands set apart.
struct Grouped(u64);

impl Display for Grouped {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let digits = self.0.to_string();
        let groups: Vec<_> = digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy).collect();
        formatter.pad(&groups.join(","))
    }
}

impl Profile {
    fn percent(&self, cycles: u64) -> f64 {
        100.0 * cycles as f64 / self.cycles as f64
    }

    fn table<'a>(
        &self,
        out: &mut fmt::Formatter,
        heading: &str,
        shares: impl Iterator<Item = &'a Share>,
    ) -> fmt::Result {
        writeln!(out, "\n{heading:<20}{:>15}{:>8}{:>20}{:>18}", "cycles", "share", "FLOPs", "DRAM bytes")?;
        for Share { name, cycles, flops, dram_bytes } in shares {
            let percent = self.percent(*cycles);
            writeln!(
                out,
                "{name:<20}{:>15}{percent:>7.1}%{:>20}{:>18}",
                Grouped(*cycles),
                Grouped(*flops),
                Grouped(*dram_bytes)
            )?;
        }
        Ok(())
    }
}

/// The alternate form, `{:#}`, also lists the layers.
impl Display for Profile {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        writeln!(
            out,
            "{} cycles, simulated: {:.1} tokens/s at {} MHz",
            Grouped(self.cycles),
            self.tokens_per_s,
            self.clock_mhz
        )?;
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
        self.table(out, "operator", self.operators.iter())?;
        if out.alternate() {
            self.table(out, "layer", self.layers.iter().map(|layer| &layer.total))?;
        }
        write!(out, "\n{:<12}{:>7}{:>8}   waiting for", "unit", "busy", "lanes")?;
        for unit in &self.units {
            let lanes =
                unit.lane_utilisation.map_or_else(String::new, |share| format!("{:.1}%", 100.0 * share));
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
