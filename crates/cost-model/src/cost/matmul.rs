//! How a `matmul` is laid on a machine: one engine's part of it, the width of its panels, and its fetch.

use millstream_isa::op::{MatMul, Orientation};
use millstream_isa::operand::Space;
use millstream_isa::{DramLayout, Machine};

use super::loop_nest::LoopNest;
use super::product::{Product, array_halves};
use super::room::stream_room;
use super::runs::Runs;
use super::sizes::{LANES, LINE, TILE, count};

/// So many whole panels must fit the stream buffer, so that the fetch can still run well ahead of the one in use.
const BUFFERED_PANELS: u64 = 4;

/// The share of every matrix that SRAM holds.
pub fn pinned_share(machine: &Machine, dram: DramLayout) -> f64 {
    (machine.experiments.sram_bytes as f64 / dram.read_only_bytes.max(1) as f64).min(1.0)
}

/// The fetch and the product. A wide array takes the panels that are quickest, and of those the narrowest.
pub(super) fn lay_out(op: &MatMul, machine: &Machine, dram: DramLayout) -> (Runs, Product) {
    let (mut fetch, product) = by_single_tiles(op, machine, dram);
    if !machine.experiments.tile_packing || array_halves(machine) == 1 || product.multiplications == 0 {
        return (fetch, product);
    }
    if !product.transposed && u64::from(op.weights.stride) == fetch.bytes {
        fetch = Runs { bytes: fetch.count * fetch.bytes, count: 1, ..fetch };
    }
    let wider =
        panel_widths(machine, product.tiles()).filter_map(|tiles| by_panels(fetch, product, tiles, machine));
    let cycles = |(fetch, product): &(Runs, Product)| LoopNest::new(machine, product).work(fetch).cycles();
    let mut best = (fetch, product);
    let mut fewest = cycles(&best);
    for layout in wider {
        let found = cycles(&layout);
        if found < fewest {
            best = layout;
            fewest = found;
        }
    }
    best
}

/// The panels of more than one tile that the array can be cut into, ascending, and less than twice `tiles`: each
/// power of two, and each of those times the odd part of the array's width.
fn panel_widths(machine: &Machine, tiles: u64) -> impl Iterator<Item = u64> {
    let halves = array_halves(machine);
    let odd_part = halves >> halves.trailing_zeros();
    let mut widths = Vec::from_iter((0..=halves.ilog2()).flat_map(|level| [1 << level, odd_part << level]));
    widths.retain(|width| (2..=halves).contains(width) && width / 2 < tiles);
    widths.sort_unstable();
    widths.dedup();
    widths.into_iter()
}

/// The same work in panels of so many tiles, if the fetch can bring them.
fn by_panels(fetch: Runs, product: Product, panel_tiles: u64, machine: &Machine) -> Option<(Runs, Product)> {
    let product = Product { panel_tiles, ..product };
    let tiles = panel_tiles.min(product.tiles());
    if product.transposed {
        // A panel's half-blocks are neighbours in each stored tile. The runs of a fetch are all of one length.
        let bytes = tiles * fetch.bytes;
        let fetch = Runs { bytes, passes: product.tiles() / tiles, pass_stride: bytes, ..fetch };
        return product.tiles().is_multiple_of(tiles).then_some((fetch, product));
    }
    let room = stream_room(machine);
    let held = BUFFERED_PANELS * tiles;
    let fits = held * product.halves() * product.half_bytes() + machine.core.port.burst_bytes <= room.codes
        && held <= room.row_scales
        && held * product.group_scale_lines(product.halves()) <= room.group_scales;
    fits.then_some((fetch, product))
}

/// Engines work in step, so one stands for all. A slice of the inputs is timed as one more tile.
fn by_single_tiles(op: &MatMul, machine: &Machine, dram: DramLayout) -> (Runs, Product) {
    let matrix = &machine.core.matrix;
    let experiments = &machine.experiments;
    let transposed = op.orientation == Orientation::Transposed;
    let (rows, mut inputs, mut outputs) = (count(op.rows), count(op.inputs), count(op.outputs));
    let multiplications = rows * inputs * outputs;
    let all_tiles = outputs.div_ceil(TILE);
    let blocks = inputs.div_ceil(LANES);
    let mut tiles = all_tiles.div_ceil(experiments.engines);
    let copies = all_tiles as f64 / tiles.max(1) as f64;
    let slice_blocks = blocks.div_ceil(if transposed { 1 } else { experiments.input_slices }).max(1);
    let slices = blocks.div_ceil(slice_blocks).max(1);
    outputs = outputs.min(tiles * TILE);
    if slices > 1 {
        (tiles, inputs, outputs) = (tiles * slices, slice_blocks * LANES, tiles * slices * TILE);
    }
    let tile_bytes = op.format.tile_bytes(inputs as usize) as u64;
    let is_kept = experiments.keep_weights && tile_bytes <= machine.core.stream_buffer.bytes;
    let batch_rows = if is_kept { rows.max(1) } else { matrix.accumulator_rows };
    let batches = rows.div_ceil(batch_rows) * inputs.min(1);
    let in_dram = op.weights.space == Space::Dram;
    let is_weights = in_dram && op.weights.address.get() < dram.read_only_bytes;
    let stored = Runs {
        in_dram,
        address: op.weights.address.get(),
        stride: (u64::from(op.weights.stride) / slices).next_multiple_of(LINE),
        repeats: batches.saturating_sub(1),
        other_copies: (copies - 1.0).max(0.0),
        pinned: if is_weights { pinned_share(machine, dram) } else { 0.0 },
        ..Runs::default()
    };
    let fetch = match op.orientation {
        Orientation::Plain => Runs { bytes: tile_bytes, count: tiles, passes: batches.min(1), ..stored },
        // Each tile of outputs takes half a block from every stored tile.
        Orientation::Transposed => {
            let bytes = op.format.block_bytes() as u64 / 2;
            let address = stored.address.wrapping_add(op.format.block_offset(0) as u64);
            let passes = tiles * batches.min(1);
            Runs { address, bytes, count: inputs.div_ceil(TILE), passes, pass_stride: bytes, ..stored }
        }
    };
    let tasks =
        if in_dram && multiplications > 0 { rows.div_ceil(matrix.accumulator_rows) * slices } else { 0 };
    let product = Product {
        format: op.format,
        transposed,
        rows,
        inputs,
        outputs,
        batch_rows,
        panel_tiles: 1,
        multiplications,
        tasks,
    };
    (fetch, product)
}
