//! The matrix unit. For each batch of rows and each tile, it applies one slice of the tile to all the rows, and
//! then the next. A finished tile's sums drain while the next tile runs.

use millstream_isa::format::TILE_ROWS;
use millstream_isa::{GROUP, LINE_BYTES, Machine, Unit};

use super::{Core, claim};
use crate::cost::{Product, port_bytes};
use crate::queue::{Queue, Status};
use crate::{Lane, Wait, latency};

/// What a slice takes.
#[derive(Clone, Copy, Default)]
struct Slice {
    bytes: u64,
    cycles: u64,
    reads: u64,
}

/// One batch of a product's rows.
struct Batch {
    rows: u64,
    tiles_left: u64,
    slices: u64,
    /// Every slice of a tile but the last.
    whole: Slice,
    last: Slice,
    drain_cycles: u64,
}

impl Batch {
    fn new(machine: &Machine, product: &Product, rows_left: u64) -> Self {
        let (rows, slice_blocks) =
            (rows_left.min(machine.matrix.accumulator_rows), machine.slice_blocks() as u64);
        let slices = product.blocks.div_ceil(slice_blocks).max(1);
        let slice = |blocks: u64, bytes: u64| {
            let multiplying =
                (blocks * (TILE_ROWS * GROUP) as u64).div_ceil(machine.matrix.weights_per_cycle);
            let reading = (blocks * product.format.block_bytes() as u64)
                .div_ceil(machine.stream_buffer.read_bytes_per_cycle);
            let reads = (rows * blocks * LINE_BYTES as u64)
                .div_ceil(port_bytes(machine))
                .max(rows.div_ceil(machine.vector.lanes / GROUP as u64));
            let cycles = multiplying.max(reading) * rows.div_ceil(machine.matrix.rows_per_cycle);
            Slice { bytes, cycles: cycles.max(reads.div_ceil(machine.scratchpad.read_ports)), reads }
        };
        // The scales' bytes are spread over the slices.
        let bytes = product.tile_bytes * slice_blocks / product.blocks.max(slice_blocks);
        let before_last = slices - 1;
        Self {
            rows,
            tiles_left: product.tiles,
            slices,
            whole: slice(slice_blocks, bytes),
            last: slice(
                product.blocks - before_last * slice_blocks,
                product.tile_bytes - before_last * bytes,
            ),
            drain_cycles: (rows * TILE_ROWS as u64).div_ceil(machine.matrix.output_lanes),
        }
    }
}

struct Running {
    index: usize,
    start: u64,
    product: Product,
    rows_left: u64,
    batch: Batch,
    /// Of the present tile, the present slice included.
    slices_left: u64,
    /// What is left of the present slice; nothing before it has begun.
    slice: Slice,
}

#[derive(Default)]
pub(crate) struct Matrix {
    running: Option<Running>,
    /// The cycle after the last tile's sums have drained.
    drained: u64,
    drain_writes: u64,
    /// Instructions that lack only those writes.
    unwritten: u64,
}

impl Matrix {
    #[inline]
    pub(crate) fn step(&mut self, core: &mut Core, queue: &mut Queue<Product>) -> Status {
        if self.drain_writes > 0 && claim(&mut core.writes) {
            self.drain_writes -= 1;
            if self.drain_writes == 0 {
                let draining = self.drained.saturating_sub(core.now + 1);
                for _ in 0..std::mem::take(&mut self.unwritten) {
                    core.complete_in(Unit::Matrix, draining + latency::MATRIX);
                }
            }
        }
        let running = match &mut self.running {
            Some(running) => running,
            empty => {
                let (index, product) = queue.start(core.now, &core.semaphores)?;
                if product.tiles == 0 {
                    match self.unwritten {
                        0 => core.complete_in(Unit::Matrix, 1),
                        _ => self.unwritten += 1,
                    }
                    return Ok(());
                }
                let batch = Batch::new(core.machine, &product, product.rows);
                let (rows_left, slices_left) = (product.rows, batch.slices);
                empty.insert(Running {
                    index,
                    start: core.now,
                    product,
                    rows_left,
                    batch,
                    slices_left,
                    slice: Slice::default(),
                })
            }
        };
        let Running { batch, slice, slices_left, .. } = running;
        if slice.cycles == 0 {
            let next = if *slices_left == 1 { batch.last } else { batch.whole };
            if core.arrived < core.released + next.bytes {
                return Err(Wait::StreamBuffer);
            }
            *slice = next;
        }
        if *slices_left == 1 && slice.cycles == 1 && (self.drained > core.now + 1 || self.drain_writes > 0) {
            return Err(Wait::BackPressure);
        }
        let reads = slice.reads.min(core.reads);
        (slice.reads, core.reads) = (slice.reads - reads, core.reads - reads);
        if slice.cycles == 1 && slice.reads > 0 {
            return Err(Wait::ScratchpadPort);
        }
        slice.cycles -= 1;
        if slice.cycles == 0 {
            core.released += slice.bytes;
            *slices_left -= 1;
            if *slices_left == 0 {
                self.finish_tile(core);
            }
        }
        Ok(())
    }

    fn finish_tile(&mut self, core: &mut Core) {
        let Some(Running { index, start, product, rows_left, batch, slices_left, .. }) = &mut self.running
        else {
            return;
        };
        self.drained = core.now + 1 + batch.drain_cycles;
        self.drain_writes = batch.rows.div_ceil(core.machine.vector.lanes / GROUP as u64);
        (*slices_left, batch.tiles_left) = (batch.slices, batch.tiles_left - 1);
        if batch.tiles_left > 0 {
            return;
        }
        *rows_left -= batch.rows;
        if *rows_left > 0 {
            *batch = Batch::new(core.machine, product, *rows_left);
        } else {
            core.record(Lane::Unit(Unit::Matrix), *index, *start);
            self.unwritten = 1;
            self.running = None;
        }
    }
}
