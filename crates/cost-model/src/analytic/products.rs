//! The closed form of a product: its fetch, its multipliers and its drain.
//!
//! The matrix unit runs these loops, the outermost first:
//!
//! | Loop | Over | Of at most |
//! | --- | --- | --- |
//! | Batch | Activation rows | `matrix.accumulator_rows`, for which the weights are fetched once |
//! | Tile | Outputs | 16 |
//! | Slice | The tile's half-blocks | What the stream buffer holds for all the batch's rows |
//! | Group | The batch's rows | `matrix.rows_per_cycle` |
//!
//! Only the last piece of each loop can be short, so every sum below is [`by_pieces`]. A group's sums are ready after
//! its last slice, and drain while the multipliers go on.

use millstream_isa::format::BLOCKS_PER_SPAN;
use millstream_isa::{Machine, Waits};

use super::occupancy::{Throughput, Transfer, by_pieces};
use crate::cost::{LANES, LINE, Product, Runs, TILE, port_bytes};
use crate::units::{Drain, StreamBuffer};

#[derive(Default)]
pub(super) struct ProductOccupancy {
    pub(super) fetch_waits: Waits,
    pub(super) fetch: Transfer,
    /// How often its weights would fill the stream buffer.
    pub(super) buffers: f64,
    pub(super) multiplying: f64,
    /// Of that, what follows the arrival of the last weights.
    pub(super) last_slice: f64,
    /// Cycles of all the scratchpad's ports.
    pub(super) reads: f64,
    pub(super) writes: f64,
    /// From the multipliers' start until the first sums are ready, and the drain's work from there.
    pub(super) first_sums: f64,
    pub(super) draining: f64,
    /// From the multipliers' end to the drain's, if it has kept up.
    pub(super) last_sums: f64,
    /// How far the drain can fall behind.
    pub(super) drain_slack: f64,
    /// What the host is asked for.
    pub(super) tasks: u64,
}

fn last_piece(whole: u64, size: u64) -> u64 {
    (whole - 1) % size + 1
}

/// The loops of one product on one machine. Sizes of weights are in half-blocks, of 16 inputs by 16 outputs.
struct LoopNest<'a> {
    machine: &'a Machine,
    product: &'a Product,
    /// Half-blocks in a tile, and in a whole slice.
    tile_halves: u64,
    slice_halves: u64,
}

impl LoopNest<'_> {
    /// Adds up a function of the rows in each group of a batch.
    fn over_groups(&self, batch_rows: u64, of: impl Fn(u64) -> f64) -> f64 {
        by_pieces(batch_rows, self.machine.core.matrix.rows_per_cycle, of)
    }

    /// The same over every batch.
    fn over_all_groups(&self, of: impl Fn(u64) -> f64) -> f64 {
        by_pieces(self.product.rows, self.product.batch_rows, |rows| self.over_groups(rows, &of))
    }

    /// Adds up a function of the half-blocks in each slice of a tile.
    fn over_slices(&self, of: impl Fn(u64) -> f64) -> f64 {
        by_pieces(self.tile_halves, self.slice_halves, of)
    }

    /// Reads of the scratchpad for the activations that a group multiplies a slice by.
    fn activation_reads(&self, rows: u64, halves: u64) -> u64 {
        (rows * (halves * LINE / 2).max(4 * LANES)).div_ceil(port_bytes(self.machine))
    }

    /// One step of the multipliers, which may have to wait for the stream buffer.
    fn step_cycles(&self, halves: u64) -> f64 {
        let weight_bytes = halves * self.product.half_bytes();
        let reading = weight_bytes.div_ceil(self.machine.core.stream_buffer.read_bytes_per_cycle);
        self.product.step_cycles(self.machine).max(reading) as f64
    }

    /// A group on one slice: its steps, or its reads if they take longer.
    fn slice_cycles(&self, rows: u64, halves: u64) -> f64 {
        let stepping =
            by_pieces(halves, Product::step_halves(self.machine), |halves| self.step_cycles(halves));
        let reading = self.activation_reads(rows, halves).div_ceil(self.machine.scratchpad_reads());
        stepping.max(reading as f64)
    }

    /// A group on all the slices of a tile.
    fn tile_cycles(&self, rows: u64) -> f64 {
        self.over_slices(|halves| self.slice_cycles(rows, halves))
    }

    /// Writes of a group's results for one tile. A drain that is wider than a tile writes several rows at once.
    fn result_writes(&self, rows: u64) -> f64 {
        rows.div_ceil((self.machine.core.matrix.output_lanes / TILE).max(1)) as f64
    }

    /// The drain's cycles for one write. In the first tile, each row also waits for its scale.
    fn write_cycles(&self, outputs: u64, is_first_tile: bool) -> f64 {
        let core = &self.machine.core;
        let scale = if is_first_tile { core.latencies.read } else { 0 };
        (outputs.div_ceil(core.matrix.output_lanes) + scale) as f64
    }

    /// The same over all tiles.
    fn row_drain_cycles(&self) -> f64 {
        let first = self.product.outputs.min(TILE);
        let others =
            by_pieces(self.product.outputs - first, TILE, |outputs| self.write_cycles(outputs, false));
        self.write_cycles(first, true) + others
    }
}

impl Throughput<'_> {
    pub(super) fn product(&self, fetch: &Runs, product: &Product, fetch_waits: Waits) -> ProductOccupancy {
        let machine = self.machine;
        let matrix = &machine.core.matrix;
        let latencies = &machine.core.latencies;
        if product.multiplications == 0 {
            return ProductOccupancy { fetch_waits, last_sums: latencies.queue as f64, ..Default::default() };
        }
        let slice_halves = 2 * machine.slice_blocks() as u64;
        let nest = LoopNest { machine, product, tile_halves: product.halves(), slice_halves };
        let tiles = product.outputs.div_ceil(TILE);
        let adder_tree = (u64::from((matrix.weights_per_cycle / TILE).ilog2()) + latencies.sums) as f64;

        // The end: the last batch goes through the last slice of the last tile, group by group.
        let last_batch = last_piece(product.rows, product.batch_rows);
        let last_halves = last_piece(nest.tile_halves, slice_halves);
        let last_slice = nest.over_groups(last_batch, |rows| nest.slice_cycles(rows, last_halves));
        let leading_group = nest.slice_cycles(last_batch.min(matrix.rows_per_cycle), last_halves);
        let later_groups = if last_batch > matrix.rows_per_cycle { last_slice - leading_group } else { 0.0 };

        // The drain then has the last group left, or more if it has been slower than the multipliers since the first.
        let last_write = nest.write_cycles(last_piece(product.outputs, TILE), tiles == 1);
        let last_group_drain = last_write * nest.result_writes(last_piece(last_batch, matrix.rows_per_cycle));
        let last_batch_drain = last_write * nest.over_groups(last_batch, |rows| nest.result_writes(rows));
        let last_drain = last_group_drain.max(last_batch_drain + leading_group - last_slice);

        // A group holds its place in the drain's queue from its last read until its sums have gone, so by Little's
        // law groups cannot follow each other faster than this.
        let queue_places = Drain::room(machine) as f64;
        let least_group_cycles =
            (latencies.read as f64 + adder_tree + leading_group + last_group_drain) / queue_places;

        // The start: no sums are ready until the first batch has reached its last slice.
        let first_batch = product.rows.min(product.batch_rows);
        let earlier_slices = nest
            .over_groups(first_batch, |rows| nest.tile_cycles(rows) - nest.slice_cycles(rows, last_halves));

        let tile_cycles = nest.over_all_groups(|rows| nest.tile_cycles(rows).max(least_group_cycles));
        let tile_reads = nest
            .over_all_groups(|rows| nest.over_slices(|halves| nest.activation_reads(rows, halves) as f64));
        let tile_writes = nest.over_all_groups(|rows| nest.result_writes(rows));
        let held_bytes = slice_halves.min(nest.tile_halves) * product.half_bytes();
        ProductOccupancy {
            fetch_waits,
            fetch: self.fetch(fetch, held_bytes),
            buffers: self.buffers_filled(fetch, product),
            multiplying: tiles as f64 * tile_cycles,
            last_slice: later_groups + nest.step_cycles(1),
            reads: tiles as f64 * tile_reads / machine.scratchpad_reads() as f64,
            writes: tiles as f64 * tile_writes / machine.scratchpad_writes() as f64,
            first_sums: earlier_slices + leading_group + adder_tree,
            draining: nest.row_drain_cycles() * tile_writes,
            last_sums: adder_tree + last_drain,
            drain_slack: queue_places
                * last_write
                * nest.result_writes(matrix.rows_per_cycle.min(last_batch)),
            tasks: product.tasks,
        }
    }

    /// The multipliers hold `held_bytes` of the stream buffer, and bursts in flight need room in the rest.
    fn fetch(&self, runs: &Runs, held_bytes: u64) -> Transfer {
        let machine = self.machine;
        let burst = machine.core.port.burst_bytes.min(runs.bytes);

        // It asks for a piece a cycle, and takes a cycle to set up each pass.
        let piece = if runs.in_dram { burst } else { burst.min(port_bytes(machine)) };
        let pieces = runs.total_runs() as f64 * runs.bytes.div_ceil(piece) as f64;
        let asking = pieces + (runs.passes * (1 + runs.repeats)) as f64 + 1.0;

        let on_chip = Transfer { asking, latency: machine.core.latencies.read as f64, ..Transfer::default() };
        if !runs.in_dram {
            return Transfer { scratchpad: pieces / machine.scratchpad_reads() as f64, ..on_chip };
        }
        let through_port = 1.0 - runs.beside_port(machine);
        if through_port <= 0.0 {
            return on_chip;
        }
        let room = StreamBuffer::room(machine);
        let in_flight = (room.row_scales - 1).min((room.codes - held_bytes) / burst).max(1);
        let read = self.read(runs, machine.core.port.read_bytes_per_cycle, in_flight);
        Transfer {
            port: through_port * read.port,
            bursts: through_port * read.bursts,
            windowed: through_port * read.windowed,
            asking,
            ..read
        }
    }

    /// How often a fetch fills the stream buffer, or whichever queue of scales beside it fills sooner.
    fn buffers_filled(&self, runs: &Runs, product: &Product) -> f64 {
        let room = StreamBuffer::room(self.machine);
        let by_codes = runs.total_bytes() as f64 / room.codes as f64;
        if product.transposed {
            return by_codes;
        }
        let tiles = runs.total_runs() as f64;
        let spans = if product.format.has_group_scales() {
            product.halves().div_ceil(2 * BLOCKS_PER_SPAN as u64)
        } else {
            0
        };
        by_codes.max(tiles / room.row_scales as f64).max(tiles * spans as f64 / room.group_scales as f64)
    }
}
