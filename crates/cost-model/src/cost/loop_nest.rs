//! The sums of a [product's](super::product) turns over all its loops. They decide how many tiles a panel has, so
//! both engines depend on them.

use millstream_isa::Machine;

use super::pieces::{by_pieces, last_piece};
use super::product::{Product, activation_ports, activation_reads, weight_reads, write_cycles};
use super::runs::Runs;

/// The cycles that a product takes of each part of the core that could set its pace.
#[derive(Clone, Copy, Default)]
pub(crate) struct Work {
    /// The multipliers, with their waits for the stream buffer, the activations and room in the drain.
    pub(crate) multiplying: f64,
    pub(crate) draining: f64,
    /// The fetch's requests.
    pub(crate) asking: f64,
    /// Those in which it cannot read the scratchpad, because activations take every port.
    pub(crate) shut_out: f64,
    /// All the scratchpad's ports.
    pub(crate) activation_reads: f64,
    pub(crate) weight_reads: f64,
    pub(crate) writes: f64,
}

impl Work {
    /// What it takes among other products, if DRAM keeps up.
    pub(crate) fn cycles(&self) -> f64 {
        let reading = self.activation_reads + self.weight_reads;
        self.multiplying.max(self.draining).max(self.asking + self.shut_out).max(reading)
    }
}

/// The loops of a product that is not empty, on one machine.
pub(crate) struct LoopNest<'a> {
    machine: &'a Machine,
    product: &'a Product,
    /// The tiles of the last panel, the half-blocks of a last slice, and the rows of the last batch.
    pub(crate) last_tiles: u64,
    pub(crate) last_halves: u64,
    pub(crate) last_batch: u64,
}

impl<'a> LoopNest<'a> {
    pub(crate) fn new(machine: &'a Machine, product: &'a Product) -> Self {
        Self {
            machine,
            product,
            last_tiles: last_piece(product.tiles(), product.panel_tiles),
            last_halves: last_piece(product.halves(), product.slice_halves(machine)),
            last_batch: last_piece(product.rows, product.batch_rows),
        }
    }

    pub(crate) fn work(&self, fetch: &Runs) -> Work {
        let Self { machine, product, .. } = *self;
        let panels = product.tiles().div_ceil(product.panel_tiles) as f64;
        let least_group_cycles = self.least_group_cycles();
        let panel_cycles =
            |tiles| self.over_all_groups(|rows| self.group_cycles(tiles, rows).max(least_group_cycles));
        let over_reads = |of: &dyn Fn(u64) -> u64| {
            panels
                * self.over_all_groups(|rows| {
                    self.over_slices(|halves| of(activation_reads(machine, rows, halves)) as f64)
                })
        };
        let panel_writes = self.over_all_groups(|rows| self.result_writes(rows));
        let pieces = fetch.total_runs() as f64 * fetch.bytes.div_ceil(fetch.piece_bytes(machine)) as f64;
        let read_ports = machine.scratchpad_reads() as f64;
        Work {
            multiplying: by_pieces(product.tiles(), product.panel_tiles, panel_cycles),
            draining: self.row_drain_cycles() * panel_writes,
            // The fetch asks for a piece a cycle, and takes a cycle to start and one to set up each pass.
            asking: pieces + (fetch.passes * (1 + fetch.repeats)) as f64 + 1.0,
            shut_out: if fetch.in_dram || activation_ports(machine) < machine.scratchpad_reads() {
                0.0
            } else {
                over_reads(&|reads| reads / machine.scratchpad_reads())
            },
            activation_reads: over_reads(&|reads| reads) / read_ports,
            weight_reads: if fetch.in_dram { 0.0 } else { pieces / read_ports },
            writes: panels * panel_writes / machine.scratchpad_writes() as f64,
        }
    }

    /// Adds up a function of the rows in each group of a batch.
    pub(crate) fn over_groups(&self, batch_rows: u64, of: impl Fn(u64) -> f64) -> f64 {
        by_pieces(batch_rows, self.machine.core.matrix.rows_per_cycle, of)
    }

    /// The same over every batch.
    fn over_all_groups(&self, of: impl Fn(u64) -> f64) -> f64 {
        by_pieces(self.product.rows, self.product.batch_rows, |rows| self.over_groups(rows, &of))
    }

    /// Adds up a function of the half-blocks in each slice of a tile.
    fn over_slices(&self, of: impl Fn(u64) -> f64) -> f64 {
        by_pieces(self.product.halves(), self.product.slice_halves(self.machine), of)
    }

    /// One step of the multipliers, which may have to wait for the stream buffer.
    pub(crate) fn step_cycles(&self, tiles: u64, halves: u64) -> f64 {
        let reading = weight_reads(self.machine, tiles * self.product.read_bytes(halves));
        self.product.step_cycles(self.machine).max(reading) as f64
    }

    /// A group on one slice: its steps, or its reads if they take longer.
    pub(crate) fn slice_cycles(&self, tiles: u64, rows: u64, halves: u64) -> f64 {
        let stepping = by_pieces(halves, self.product.step_halves(self.machine), |halves| {
            self.step_cycles(tiles, halves)
        });
        let reading = activation_reads(self.machine, rows, halves).div_ceil(activation_ports(self.machine));
        stepping.max(reading as f64)
    }

    /// A group on all the slices of a panel.
    pub(crate) fn group_cycles(&self, tiles: u64, rows: u64) -> f64 {
        self.over_slices(|halves| self.slice_cycles(tiles, rows, halves))
    }

    /// The last batch's first group, on the last slice of the last panel.
    pub(crate) fn leading_group_cycles(&self) -> f64 {
        let rows = self.last_batch.min(self.machine.core.matrix.rows_per_cycle);
        self.slice_cycles(self.last_tiles, rows, self.last_halves)
    }

    /// A group holds its place in the drain's queue from its last read until its sums have gone, so by Little's law
    /// groups cannot follow each other faster than this.
    fn least_group_cycles(&self) -> f64 {
        let latency = self.machine.core.latencies.read() + self.product.summing_cycles(self.machine);
        (latency as f64 + self.leading_group_cycles() + self.last_group_drain_cycles())
            / self.machine.core.drain_groups() as f64
    }

    /// Writes of a group's results for one panel.
    pub(crate) fn result_writes(&self, rows: u64) -> f64 {
        rows.div_ceil(self.product.rows_per_write(self.machine)) as f64
    }

    /// The drain's cycles for one write. In the first panel, each row also waits for its step.
    fn write_cycles(&self, outputs: u64, is_first_panel: bool) -> f64 {
        let step = if is_first_panel { self.machine.core.latencies.read() } else { 0 };
        (write_cycles(self.machine, outputs) + step) as f64
    }

    /// The same in the last panel.
    pub(crate) fn last_write_cycles(&self) -> f64 {
        let Product { outputs, .. } = *self.product;
        let panel = self.product.panel_outputs();
        self.write_cycles(last_piece(outputs, panel), outputs <= panel)
    }

    /// All the writes of the last group there.
    pub(crate) fn last_group_drain_cycles(&self) -> f64 {
        let rows = last_piece(self.last_batch, self.machine.core.matrix.rows_per_cycle);
        self.last_write_cycles() * self.result_writes(rows)
    }

    /// One write in each panel.
    fn row_drain_cycles(&self) -> f64 {
        let panel = self.product.panel_outputs();
        let first = self.product.outputs.min(panel);
        let others =
            by_pieces(self.product.outputs - first, panel, |outputs| self.write_cycles(outputs, false));
        self.write_cycles(first, true) + others
    }
}
