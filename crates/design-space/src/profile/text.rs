//! A profile as a page of text.

use std::fmt::{self, Display};

use millstream_io::table::{Rows, row, text_table};

use super::{Profile, Share, UnitProfile};
use crate::numbers::{Grouped, decimals, percent, short};
use crate::{Change, Engine, Resource, Work};

/// A shorter wait, in percent of all cycles, is left out of the text.
const LEAST_WAIT: f64 = 0.05;
/// The verdict does not let a smaller gain pass for a remedy.
const SMALL_GAIN: f64 = 1.05;

fn share_table<'a>(heading: &str, shares: impl Iterator<Item = &'a Share>) -> Rows {
    let own = |cycles: u64| if cycles == 0 { String::new() } else { Grouped(cycles).to_string() };
    let cells = |share: &Share| {
        vec![
            share.name.clone(),
            Grouped(share.cycles).to_string(),
            percent(Some(share.cycle_share)),
            own(share.dram_cycles),
            own(share.matrix_cycles),
            own(share.vector_cycles),
            short(share.flops as f64),
            short(share.dram_bytes as f64),
            percent(share.multiplier_utilisation),
            percent(share.lane_utilisation),
        ]
    };
    let heading = [
        heading,
        "cycles",
        "",
        "own DRAM",
        "own matrix",
        "own vector",
        "FLOPs",
        "bytes",
        "multipliers",
        "lanes",
    ];
    [row(heading)].into_iter().chain(shares.map(cells)).collect()
}

impl Profile {
    /// One sentence on what binds, if that was asked.
    pub(crate) fn verdict(&self) -> Option<String> {
        let bottleneck = self.bottleneck.as_ref()?;
        let busy = |resource| format!("{:.0}%", 100.0 * self.busy_share(resource).unwrap_or(0.0));
        let own = busy(bottleneck.bound);
        let (finding, remedy) = match bottleneck.bound {
            Resource::Memory if bottleneck.has_sram_port => (
                format!("Memory binds: beside SRAM's own port, DRAM is busy {own} of the time"),
                "twice the bandwidth of both",
            ),
            Resource::Memory => {
                (format!("Memory binds: DRAM is busy {own} of the time"), "twice its bandwidth")
            }
            Resource::Matrix => {
                (format!("The matrix unit binds: it is busy {own} of the time"), "twice its width")
            }
            Resource::Vector => {
                (format!("The vector unit binds: it is busy {own} of the time"), "twice its width")
            }
            Resource::Sequencer if self.host_cycles > 0 => (
                format!("The sequencer binds: it issues or waits for the host {own} of the time"),
                "half the host's costs",
            ),
            Resource::Sequencer => {
                (format!("The sequencer binds: it is busy {own} of the time"), "twice its queues")
            }
            Resource::Latency => (
                format!(
                    "Latency binds: DRAM is busy {}, the matrix unit {} and the vector unit {} of the time",
                    busy(Resource::Memory),
                    busy(Resource::Matrix),
                    busy(Resource::Vector)
                ),
                "half the memory's latency",
            ),
        };
        let speedup = bottleneck.bound_speedup;
        let (link, only) = if speedup < SMALL_GAIN { ("but", "only ") } else { ("and", "") };
        let about = if bottleneck.bound_engine == Engine::Analytic { "an estimated " } else { "" };
        Some(format!("{finding}, {link} {remedy} would give {only}{about}{speedup:.2}× the speed."))
    }

    /// The speed, after all that it assumes.
    pub fn headline(&self) -> String {
        let Self { assumptions, cycles, engine, clock_mhz, .. } = self;
        let caveat = self.range_caveat().map_or_else(String::new, |caveat| format!("\n{caveat}"));
        let (cycles, kind, speed) = (Grouped(*cycles), engine.kind(), self.speed());
        format!("{assumptions}\n{cycles} cycles, {kind} at {clock_mhz} MHz: {speed}{caveat}")
    }

    fn speed(&self) -> String {
        let rate = decimals(self.tokens_per_s, 1);
        match self.assumptions.work() {
            Some(Work::Decode(_)) => format!("{rate} tokens/s"),
            Some(Work::Prefill { .. }) => {
                format!("{rate} tokens/s, and {} s to the first token", decimals(self.seconds, 2))
            }
            Some(Work::Round(_)) => {
                format!("{} tokens/s if no draft hits, and {rate} if all do", decimals(1.0 / self.seconds, 1))
            }
            None => format!("{} µs", decimals(1e6 * self.seconds, 2)),
        }
    }

    /// What to say of work that the analytic engine was asked for, and does not hold for.
    pub(crate) fn range_caveat(&self) -> Option<String> {
        let outcome = match self.engine {
            Engine::Cycle => "so it was simulated",
            Engine::Analytic => "so it may be out by a tenth or more; the cycle engine gives the true figure",
        };
        Some(format!("This is out of the analytic engine's range, since {}, {outcome}.", self.out_of_range?))
    }

    /// What sets each of the two floors.
    pub(crate) fn floors(&self) -> [String; 2] {
        let floor = |cycles: u64, whose: &str| {
            format!("{} is the {whose} floor, {:.1}% of that", Grouped(cycles), self.percent(cycles))
        };
        [
            format!(
                "{}: {} bytes {} at the limit of {}",
                floor(self.floor_cycles, "memory's"),
                Grouped(self.floor_bytes),
                self.floor_moved,
                self.floor_limit
            ),
            format!(
                "{}: {} FLOPs at the limit of matrix.weights_per_cycle and matrix.rows_per_cycle",
                floor(self.compute_floor_cycles, "multipliers'"),
                Grouped(self.flops)
            ),
        ]
    }

    /// It has only its heading if no change gains.
    pub(crate) fn change_table(&self) -> Rows {
        let cells = |change: &Change| {
            let programs = if change.recompiled { "" } else { ", on the same programs" };
            vec![
                format!("{:.2}×", change.speedup),
                Grouped(change.cycles).to_string(),
                format!("{}{programs}", change.engine.kind()),
                change.flags(),
            ]
        };
        let changes = self.bottleneck.iter().flat_map(|bottleneck| &bottleneck.changes);
        [row(["speed", "cycles", "", "the changes that buy the most"])]
            .into_iter()
            .chain(changes.map(cells))
            .collect()
    }

    pub(crate) fn operator_table(&self) -> Rows {
        share_table("operator", self.operators.iter())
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
        let heading = row(["unit", "busy", "lanes", "waiting for"]);
        text_table([heading].into_iter().chain(self.units.iter().map(cells)).collect(), &[0, 3])
    }
}

/// The alternate form, `{:#}`, also lists the layers.
impl Display for Profile {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        self.verdict().iter().try_for_each(|verdict| writeln!(out, "{verdict}\n"))?;
        writeln!(out, "{}", self.headline())?;
        if self.host_cycles > 0 {
            writeln!(out, "{} of them wait for the host", Grouped(self.host_cycles))?;
        }
        writeln!(out, "{}", self.floors().join("\n"))?;
        writeln!(
            out,
            "{} bytes read and {} written by {} instructions",
            Grouped(self.dram_read_bytes),
            Grouped(self.dram_write_bytes),
            Grouped(self.executed_instructions)
        )?;
        let changes = self.change_table();
        if changes.len() > 1 {
            writeln!(out, "\n{}", text_table(changes, &[2, 3]))?;
        }
        writeln!(out, "\n{}", text_table(self.operator_table(), &[0]))?;
        if out.alternate() {
            let layers = share_table("layer", self.layers.iter().map(|layer| &layer.total));
            writeln!(out, "\n{}", text_table(layers, &[0]))?;
        }
        write!(out, "\n{}", self.unit_table())
    }
}
