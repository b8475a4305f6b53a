//! Matrix products that do not depend on each other, as one list of tasks in the order of their weights.

use millstream_isa::op::{MatMul, Orientation};

use super::cost::CYCLES_PER_TASK;
use super::footprint::{Footprint, Touches};
use crate::backend::Backend;
use crate::matrix::{self, Piece};
use crate::memory::Memory;
use crate::part::share;
use crate::prefetch::{ReadAhead, STREAMS, Streams};

/// Rows are shared out only when there are more threads than tiles, and in runs no shorter than this.
const LEAST_ROWS: usize = 8;

struct Product {
    op: MatMul,
    cycles: usize,
    first_task: usize,
    /// Those that the tasks share out. The others are the further teeth of combs.
    tiles: usize,
    tiles_per_task: usize,
    spacing: Option<usize>,
    /// Consecutive tasks that share the rows of the same tiles.
    row_shares: usize,
}

impl Product {
    /// It `is_one_of_many` if the stage has a product for each thread.
    fn cut(op: &MatMul, cycles: usize, first_task: usize, threads: usize, is_one_of_many: bool) -> Self {
        // Combs make fewer tasks, and there must be enough for every thread.
        let spacing =
            matrix::comb_spacing(op).filter(|_| is_one_of_many || matrix::tiles(op) >= STREAMS * threads);
        let tiles = spacing.unwrap_or(matrix::tiles(op));
        // The outputs of a transposed matrix are spread all through it, so only the whole of it is a stream.
        let stays_whole = is_one_of_many && op.orientation == Orientation::Transposed;
        let tiles_per_task =
            if stays_whole { tiles } else { tiles.div_ceil(cycles.div_ceil(CYCLES_PER_TASK)) };
        let row_shares = threads.div_ceil(tiles).min(op.rows.index() / LEAST_ROWS).max(1);
        Self { op: *op, cycles, first_task, tiles, tiles_per_task, spacing, row_shares }
    }

    fn tasks(&self) -> usize {
        self.tiles.div_ceil(self.tiles_per_task) * self.row_shares
    }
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
        self.footprint.add(touches);
        self.weight_bytes += matrix::weight_bytes(op);
        let is_one_of_many = self.list.len() + 1 >= threads;
        if self.list.len() + 1 == threads {
            self.tasks = 0;
            for product in &mut self.list {
                *product = Product::cut(&product.op, product.cycles, self.tasks, threads, true);
                self.tasks += product.tasks();
            }
        }
        let product = Product::cut(op, cycles, self.tasks, threads, is_one_of_many);
        self.tasks += product.tasks();
        self.list.push(product);
    }

    pub(super) fn tasks(&self) -> usize {
        self.tasks
    }

    pub(super) fn weight_bytes(&self) -> usize {
        self.weight_bytes
    }

    fn task(&self, task: usize) -> (&MatMul, Piece) {
        let product = &self.list[self.list.partition_point(|product| product.first_task <= task) - 1];
        let &Product { ref op, first_task, tiles, tiles_per_task, spacing, row_shares, .. } = product;
        let (within, all_rows) = (task - first_task, op.rows.index());
        let (run, rows) = match row_shares {
            1 => (within, 0..all_rows),
            _ => (within / row_shares, share(all_rows, row_shares, within % row_shares)),
        };
        (op, Piece { rows, tiles: run * tiles_per_task..tiles.min((run + 1) * tiles_per_task), spacing })
    }

    /// Where to prefetch a task's weights from.
    pub(super) fn weights(&self, task: usize, memory: Memory) -> Streams {
        let (op, piece) = self.task(task);
        piece.weights(op, memory)
    }

    /// About so many `bytes` of the weights of a task and of those that follow it.
    pub(super) fn weights_from(&self, task: usize, bytes: usize, memory: Memory) -> ReadAhead {
        let (op, piece) = self.task(task);
        let own = piece.weights(op, memory);
        let streams = if piece.spacing.is_some() { own } else { Streams::covering(own.first, bytes) };
        ReadAhead { streams, stream_bytes: streams.spacing.min(bytes / STREAMS) }
    }

    /// # Safety
    /// As for [`Backend::multiply`], but other threads may be running other tasks.
    pub(super) unsafe fn run(&self, task: usize, backend: &dyn Backend, memory: Memory, ahead: Streams) {
        let (op, piece) = self.task(task);
        // SAFETY: the caller's promise, and each task has outputs of its own.
        unsafe { backend.multiply(op, &piece, memory, ahead) }
    }
}
