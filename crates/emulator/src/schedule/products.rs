//! Matrix products that do not depend on each other, as one list of tasks in the order of their weights.

use millstream_isa::format::TILE_ROWS;
use millstream_isa::op::{MatMul, Orientation};

use super::cost::CYCLES_PER_TASK;
use super::footprint::{Footprint, Touches};
use crate::backend::Backend;
use crate::matrix;
use crate::memory::Memory;
use crate::part::{Part, share};

/// Rows are shared out only when there are more threads than tiles, and in runs no shorter than this.
const LEAST_ROWS: usize = 8;

struct Product {
    op: MatMul,
    first_task: usize,
    tiles_per_task: usize,
    /// Consecutive tasks that share the rows of the same tiles.
    row_shares: usize,
}

#[derive(Default)]
pub(super) struct Products {
    list: Vec<Product>,
    pub(super) footprint: Footprint,
    tasks: usize,
    weight_bytes: usize,
}

impl Products {
    pub(super) fn clear(&mut self) {
        self.list.clear();
        self.footprint.clear();
        self.tasks = 0;
        self.weight_bytes = 0;
    }

    pub(super) fn push(&mut self, op: &MatMul, touches: &Touches, cycles: usize, threads: usize) {
        let tiles = op.outputs.index().div_ceil(TILE_ROWS);
        // The outputs of a transposed matrix are spread all through it, so only the whole of it is a stream.
        let stays_whole = op.orientation == Orientation::Transposed && self.list.len() >= 2 * threads;
        let tiles_per_task =
            if stays_whole { tiles } else { tiles.div_ceil(cycles.div_ceil(CYCLES_PER_TASK)) };
        let row_shares = threads.div_ceil(tiles).min(op.rows.index() / LEAST_ROWS).max(1);
        self.list.push(Product { op: *op, first_task: self.tasks, tiles_per_task, row_shares });
        self.footprint.add(touches);
        self.tasks += tiles.div_ceil(tiles_per_task) * row_shares;
        self.weight_bytes += matrix::weight_bytes(op);
    }

    pub(super) fn tasks(&self) -> usize {
        self.tasks
    }

    pub(super) fn weight_bytes(&self) -> usize {
        self.weight_bytes
    }

    fn task(&self, task: usize) -> (&MatMul, Part) {
        let product = &self.list[self.list.partition_point(|product| product.first_task <= task) - 1];
        let Product { op, first_task, tiles_per_task, row_shares } = product;
        let within = task - first_task;
        let width = tiles_per_task * TILE_ROWS;
        let first = within / row_shares * width;
        let rows = share(op.rows.index(), *row_shares, within % row_shares);
        (op, Part { rows, cols: first..op.outputs.index().min(first + width) })
    }

    /// Where to prefetch a task's weights from.
    pub(super) fn weights(&self, task: usize, memory: Memory) -> *const u8 {
        let (op, part) = self.task(task);
        matrix::weights_from(op, part.cols.start, memory)
    }

    /// # Safety
    /// As for [`Backend::multiply`], but other threads may be running other tasks.
    pub(super) unsafe fn run(&self, task: usize, backend: &dyn Backend, memory: Memory, ahead: *const u8) {
        let (op, part) = self.task(task);
        // SAFETY: the caller's promise, and each task has outputs of its own.
        unsafe { backend.multiply(op, part, memory, ahead) }
    }
}
