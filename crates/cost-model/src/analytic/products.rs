//! The closed form of a product: its fetch, its multipliers and its drain.

use millstream_isa::Waits;
use millstream_isa::format::BLOCKS_PER_SPAN;

use super::pace::{Speeds, Transfer, by_pieces};
use crate::cost::{LANES, LINE, Product, Runs, TILE, port_bytes};
use crate::units::{Drain, StreamBuffer};

#[derive(Default)]
pub(super) struct ProductPace {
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

impl Speeds<'_> {
    pub(super) fn product(&self, fetch: &Runs, product: &Product, fetch_waits: Waits) -> ProductPace {
        let latencies = &self.machine.core.latencies;
        if product.multiplications == 0 {
            return ProductPace { fetch_waits, last_sums: latencies.queue as f64, ..ProductPace::default() };
        }
        let machine = self.machine;
        let (matrix, stream_buffer) = (&machine.core.matrix, &machine.core.stream_buffer);
        let (tiles, halves, slice) =
            (product.outputs.div_ceil(TILE), product.halves(), 2 * machine.slice_blocks() as u64);
        let reads = |rows: u64, halves: u64| {
            (rows * (halves * LINE / 2).max(4 * LANES)).div_ceil(port_bytes(machine))
        };
        let step = |halves: u64| {
            product
                .step_cycles(machine)
                .max((halves * product.half_bytes()).div_ceil(stream_buffer.read_bytes_per_cycle))
                as f64
        };
        let group = |rows: u64, halves: u64| {
            by_pieces(halves, Product::step_halves(machine), step)
                .max(reads(rows, halves).div_ceil(machine.scratchpad_reads()) as f64)
        };
        let by_groups = |rows: u64, of: &dyn Fn(u64) -> f64| by_pieces(rows, matrix.rows_per_cycle, of);
        let by_batches =
            |of: &dyn Fn(u64) -> f64| by_pieces(product.rows, product.batch_rows, |rows| by_groups(rows, of));
        let tile = |rows: u64| by_pieces(halves, slice, |halves| group(rows, halves));

        let writes = |rows: u64| rows.div_ceil((matrix.output_lanes / TILE).max(1)) as f64;
        // In the first tile, each row waits for its step.
        let row = |outputs: u64, first: bool| {
            (outputs.div_ceil(matrix.output_lanes) + if first { latencies.read } else { 0 }) as f64
        };
        let first_outputs = product.outputs.min(TILE);
        let row_drain = row(first_outputs, true)
            + by_pieces(product.outputs - first_outputs, TILE, |outputs| row(outputs, false));
        let (last_batch, last_halves) =
            (last_piece(product.rows, product.batch_rows), last_piece(halves, slice));
        let last_slice = by_groups(last_batch, &|rows| group(rows, last_halves));
        let last_row = row(last_piece(product.outputs, TILE), tiles == 1);
        let last_group = last_piece(last_batch, matrix.rows_per_cycle);
        let first_group = group(last_batch.min(matrix.rows_per_cycle), last_halves);
        let last_drain = (last_row * writes(last_group))
            .max(last_row * by_groups(last_batch, &writes) + first_group - last_slice);
        let adders = (u64::from((matrix.weights_per_cycle / TILE).ilog2()) + latencies.sums) as f64;
        let first_batch = product.rows.min(product.batch_rows);
        let held_groups = Drain::room(machine) as f64;
        // A group holds its place in the drain's queue from its last read until its sums have gone.
        let queueing =
            (latencies.read as f64 + adders + first_group + last_row * writes(last_group)) / held_groups;
        let (transfer, buffers) = self.fetch(fetch, product, slice.min(halves) * product.half_bytes());
        ProductPace {
            fetch_waits,
            fetch: transfer,
            buffers,
            multiplying: tiles as f64 * by_batches(&|rows| tile(rows).max(queueing)),
            last_slice: if last_batch > matrix.rows_per_cycle { last_slice - first_group } else { 0.0 }
                + step(1),
            reads: tiles as f64
                * by_batches(&|rows| by_pieces(halves, slice, |halves| reads(rows, halves) as f64))
                / machine.scratchpad_reads() as f64,
            writes: tiles as f64 * by_batches(&writes) / machine.scratchpad_writes() as f64,
            first_sums: by_groups(first_batch, &|rows| tile(rows) - group(rows, last_halves))
                + first_group
                + adders,
            draining: row_drain * by_batches(&writes),
            last_sums: adders + last_drain,
            drain_slack: held_groups * last_row * writes(matrix.rows_per_cycle.min(last_batch)),
            tasks: product.tasks,
        }
    }

    /// Also gives how often it fills the stream buffer, of which the multipliers hold `slice_bytes`.
    fn fetch(&self, runs: &Runs, product: &Product, slice_bytes: u64) -> (Transfer, f64) {
        let latencies = &self.machine.core.latencies;
        let (machine, room, count) =
            (self.machine, StreamBuffer::room(self.machine), runs.total_runs() as f64);
        let (burst, passes) =
            (machine.core.port.burst_bytes.min(runs.bytes), (runs.passes * (1 + runs.repeats)) as f64);
        let in_flight = (room.row_scales - 1).min((room.codes - slice_bytes) / burst).max(1);
        // It asks for a piece a cycle, and takes a cycle to set up each pass.
        let pieces = count
            * runs.bytes.div_ceil(if runs.in_dram { burst } else { burst.min(port_bytes(machine)) }) as f64;
        let mut transfer =
            Transfer { asking: pieces + passes + 1.0, latency: latencies.read as f64, ..Transfer::default() };
        if !runs.in_dram {
            transfer.scratchpad = pieces / machine.scratchpad_reads() as f64;
        } else if runs.beside_port(machine) < 1.0 {
            let (read, through) = (
                self.read(runs, machine.core.port.read_bytes_per_cycle, in_flight),
                1.0 - runs.beside_port(machine),
            );
            transfer = Transfer {
                port: through * read.port,
                bursts: through * read.bursts,
                windowed: through * read.windowed,
                asking: transfer.asking,
                ..read
            };
        }
        let (mut buffers, plain) = (runs.total_bytes() as f64 / room.codes as f64, !product.transposed);
        if plain {
            let spans = if product.format.has_group_scales() {
                product.halves().div_ceil(2 * BLOCKS_PER_SPAN as u64)
            } else {
                0
            };
            buffers = buffers
                .max(count / room.row_scales as f64)
                .max(count * spans as f64 / room.group_scales as f64);
        }
        (transfer, buffers)
    }
}
