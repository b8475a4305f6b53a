//! The closed form of a product: its fetch, and how its multipliers and its drain begin and end.

use millstream_isa::{Machine, Waits};

use super::throughput::Throughput;
use super::transfer::Transfer;
use crate::cost::{LINE, LoopNest, Product, Runs, Work, stream_room};

#[derive(Default)]
pub(crate) struct ProductOccupancy {
    pub(crate) fetch_waits: Waits,
    pub(crate) fetch: Transfer,
    /// How often its weights would fill the stream buffer.
    pub(crate) buffers: f64,
    pub(crate) work: Work,
    /// From the arrival of the first weights until the multipliers can start.
    pub(crate) gathering: f64,
    /// What the multipliers have left when the last weights arrive.
    pub(crate) last_slice: f64,
    /// From the multipliers' start until the first sums are ready.
    pub(crate) first_sums: f64,
    /// From the multipliers' end to the drain's, if it has kept up.
    pub(crate) last_sums: f64,
    /// How far the drain can fall behind.
    pub(crate) drain_slack: f64,
    /// What the host is asked for.
    pub(crate) tasks: u64,
}

impl ProductOccupancy {
    pub(super) fn of(throughput: &Throughput, runs: &Runs, product: &Product, fetch_waits: Waits) -> Self {
        let machine = throughput.machine;
        let group_rows = machine.core.matrix.rows_per_cycle;
        if product.multiplications == 0 {
            let last_sums = machine.core.latencies.queue as f64;
            return Self { fetch_waits, last_sums, ..Default::default() };
        }
        let nest = LoopNest::new(machine, product);
        let LoopNest { last_tiles, last_halves, last_batch, .. } = nest;
        let work = nest.work(runs);
        let fetch = fetch(throughput, runs, product, &work);
        let summing = product.summing_cycles(machine) as f64;

        // The end: the last batch goes through the last slice of the last panel, group by group.
        let last_slice =
            nest.over_groups(last_batch, |rows| nest.slice_cycles(last_tiles, rows, last_halves));
        let leading_group = nest.leading_group_cycles();
        let later_groups = if last_batch > group_rows { last_slice - leading_group } else { 0.0 };

        // The drain then has the last group left, or more if it has been slower than the multipliers since the first.
        let last_write = nest.last_write_cycles();
        let last_batch_drain = last_write * nest.over_groups(last_batch, |rows| nest.result_writes(rows));
        let last_drain = nest.last_group_drain_cycles().max(last_batch_drain + leading_group - last_slice);

        // The start: no sums are ready until the first batch has reached its last slice.
        let first_tiles = product.panel_tiles.min(product.tiles());
        let earlier_slices = nest.over_groups(product.rows.min(product.batch_rows), |rows| {
            nest.group_cycles(first_tiles, rows) - nest.slice_cycles(first_tiles, rows, last_halves)
        });

        let (gathering, last_panels) =
            if product.holds_panels() { held_panel_ends(&nest, product, &fetch) } else { (0.0, 0.0) };
        Self {
            fetch_waits,
            fetch,
            buffers: buffers_filled(machine, runs, product),
            work,
            gathering,
            last_slice: last_panels.max(later_groups + nest.step_cycles(last_tiles, 1)),
            first_sums: earlier_slices + leading_group + summing,
            last_sums: summing + last_drain,
            drain_slack: machine.core.drain_groups() as f64
                * last_write
                * nest.result_writes(group_rows.min(last_batch)),
            tasks: product.tasks,
        }
    }
}

fn fetch(throughput: &Throughput, runs: &Runs, product: &Product, work: &Work) -> Transfer {
    let machine = throughput.machine;
    let asking = work.asking + work.shut_out;
    let on_chip = Transfer {
        asking,
        latency: (machine.core.latencies.read() - machine.core.latencies.fill()) as f64,
        ..Transfer::default()
    };
    if !runs.in_dram {
        return Transfer { scratchpad: work.weight_reads, ..on_chip };
    }
    let through_port = 1.0 - runs.beside_port(machine);
    if through_port <= 0.0 {
        return on_chip;
    }
    // The multipliers hold a part of the stream buffer, and bursts in flight need room in the rest.
    let held_halves = if product.holds_panels() {
        product.halves()
    } else {
        product.slice_halves(machine).min(product.halves())
    };
    let held_bytes = product.panel_tiles.min(product.tiles()) * held_halves * product.half_bytes();
    let burst = machine.core.port.burst_bytes.min(runs.bytes);
    let room = stream_room(machine);
    let in_flight = (room.row_scales - 1)
        .min((room.codes - held_bytes - LINE).saturating_sub(machine.core.port.burst_bytes - burst) / burst)
        .max(1);
    let read = throughput.read(runs, machine.core.port.read_bytes_per_cycle, in_flight);
    Transfer {
        port: through_port * read.port,
        bursts: through_port * read.bursts,
        windowed: through_port * read.windowed,
        asking,
        ..read
    }
}

/// How often a fetch fills the stream buffer, or whichever queue of scales beside it fills sooner.
fn buffers_filled(machine: &Machine, runs: &Runs, product: &Product) -> f64 {
    let room = stream_room(machine);
    let by_codes = runs.total_bytes() as f64 / room.codes as f64;
    if product.transposed {
        return by_codes;
    }
    let tiles = (product.tiles() * product.batches()) as f64;
    let spans = product.group_scale_lines(product.halves());
    by_codes.max(tiles / room.row_scales as f64).max(tiles * spans as f64 / room.group_scales as f64)
}

/// A panel that is held cannot start until its last tile begins to arrive. Gives how long the first waits for that, and
/// what is left of the last two when the fetch ends.
fn held_panel_ends(nest: &LoopNest, product: &Product, fetch: &Transfer) -> (f64, f64) {
    let tile_arrival = fetch.cycles().max(fetch.windowed) / (product.tiles() * product.batches()) as f64;
    let panel = |tiles| nest.over_groups(nest.last_batch, |rows| nest.group_cycles(tiles, rows));
    let first_tiles = product.panel_tiles.min(product.tiles());
    let previous = if product.tiles() > first_tiles { panel(first_tiles) } else { 0.0 };
    let overrun = (previous - nest.last_tiles as f64 * tile_arrival).max(0.0);
    ((first_tiles - 1) as f64 * tile_arrival, overrun + panel(nest.last_tiles) - tile_arrival)
}
