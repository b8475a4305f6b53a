//! The matrix unit. For each batch of rows and each tile, it applies one slice of the tile to every group of
//! rows, and then the next. The activations are read a few groups ahead of the multipliers.

use std::collections::VecDeque;

use millstream_isa::format::BLOCKS_PER_SPAN;

use super::drain::{Drain, Finishing};
use super::queue::{Queue, Status, misrouted};
use super::{Core, Mark, rebase};
use crate::cost::{Cost, LANES, LINE, Product, TILE, port_bytes};
use crate::{Component, Wait};

/// Groups whose activations the unit can hold.
const HELD_GROUPS: usize = 4;
/// Half-blocks that share a line of group scales.
const SPAN_HALVES: u64 = 2 * BLOCKS_PER_SPAN as u64;

/// A slice of a tile, for a group of rows whose activations have been read.
#[derive(Clone, PartialEq, Hash)]
struct Slice {
    from: u64,
    halves: u64,
    half_bytes: u64,
    step_cycles: u64,
    ends_sums: bool,
    /// For the last group, the lines of group scales that leave the stream buffer with the slice.
    frees: Option<u64>,
    ends_instruction: bool,
}

/// An instruction's place in its walk.
#[derive(Clone, PartialEq, Hash)]
struct Walker {
    product: Product,
    half_bytes: u64,
    step_cycles: u64,
    /// The first row of the batch, and of the group within that.
    batch: u64,
    row: u64,
    output: u64,
    half: u64,
    /// Reads that the group has had.
    reads: u64,
}

/// What the walker may add to. Room that is freed in a cycle is seen in the next.
#[derive(Clone, Copy)]
struct Room {
    for_slice: bool,
    for_sums: bool,
}

#[derive(Clone, Default, PartialEq, Hash)]
pub(crate) struct Matrix {
    walker: Option<Walker>,
    slices: VecDeque<Slice>,
    /// Half-blocks of the oldest slice that are done, and bytes that have been read of the next.
    half: u64,
    read_bytes: u64,
    /// The first cycle in which the multipliers can take more.
    free: u64,
    drain: Drain,
}

impl Matrix {
    #[inline]
    pub(crate) fn step(&mut self, core: &mut Core, queue: &mut Queue) -> Status {
        let room =
            Room { for_slice: self.slices.len() < HELD_GROUPS, for_sums: self.drain.has_room(core.machine) };
        let is_walker_held = self.walker.is_some() && !room.for_slice;
        let is_drain_waiting = self.drain.is_waiting();
        let multipliers = (self.read_bytes, self.free);

        if !is_drain_waiting {
            self.drain.step(core);
        }
        let multiplied = self.multiply(core);
        let walked = self.walk(core, queue, room);

        let is_walker_waiting = is_walker_held || walked.is_err_and(|wait| wait != Wait::ScratchpadPort);
        if multipliers == (self.read_bytes, self.free) && is_drain_waiting && is_walker_waiting {
            let slice_due = self.slices.front().map_or(u64::MAX, |slice| slice.from);
            let alarm = queue.alarm(core.now).or_at(self.free, core.now).or_at(slice_due, core.now);
            let needs_weights = !self.slices.is_empty() || walked == Err(Wait::StreamBuffer);
            core.sleep(Component::MATRIX, alarm.or_stream(needs_weights));
        }
        multiplied.unwrap_or(walked)
    }

    pub(super) fn rebase(&mut self, now: u64) {
        self.slices.iter_mut().for_each(|slice| rebase(&mut slice.from, now));
        rebase(&mut self.free, now);
        self.drain.rebase(now);
    }

    /// `None` if the multipliers have nothing to do.
    #[inline]
    fn multiply(&mut self, core: &mut Core) -> Option<Status> {
        let read_width = core.machine.core.stream_buffer.read_bytes_per_cycle;
        let working = (core.now < self.free).then_some(Ok(()));
        let Some(slice) = self.slices.front().filter(|slice| slice.from <= core.now) else { return working };
        let halves = Product::step_halves(core.machine).min(slice.halves - self.half);
        if core.stream.available < (self.half + halves) * slice.half_bytes {
            return working.or(Some(Err(Wait::StreamBuffer)));
        }
        if self.read_bytes + read_width < halves * slice.half_bytes {
            self.read_bytes += read_width;
            return Some(Ok(()));
        }
        if working.is_some() {
            return working;
        }
        self.half += halves;
        self.read_bytes = 0;
        self.free = core.now + slice.step_cycles;
        if self.half == slice.halves {
            if slice.ends_sums {
                let adder_levels = u64::from((core.machine.core.matrix.weights_per_cycle / TILE).ilog2());
                self.drain.sums.push_back(self.free + adder_levels + core.latencies.sums);
            }
            if let Some(group_scales) = slice.frees {
                core.stream.leaving.codes += slice.halves * slice.half_bytes;
                core.stream.leaving.group_scales += group_scales;
            }
            if slice.ends_instruction {
                core.mark(Mark::End(Component::MATRIX));
            }
            self.half = 0;
            self.slices.pop_front();
        }
        Some(Ok(()))
    }

    fn start(&mut self, core: &mut Core, queue: &mut Queue, sums_room: bool) -> Status {
        let Cost::Matrix { product, .. } = *queue.next(core.now, core.semaphores)? else { misrouted() };
        let empty = product.multiplications == 0;
        // A product starts only after its fetch has.
        if core.stream.fetches_ahead == 0 {
            return Err(Wait::StreamBuffer);
        }
        if empty && !sums_room {
            return Err(Wait::BackPressure);
        }
        queue.start(core.now, core.semaphores)?;
        core.stream.fetches_ahead -= 1;
        if empty {
            core.mark(Mark::Pass(Component::MATRIX));
            self.drain.groups.push_back(Finishing {
                from: core.now + core.latencies.queue,
                rows: 0,
                outputs: 0,
                first_tile: false,
                frees_row_scales: false,
                ends_instruction: true,
            });
        } else {
            core.mark(Mark::Start(Component::MATRIX));
            self.walker = Some(Walker {
                product,
                half_bytes: product.half_bytes(),
                step_cycles: product.step_cycles(core.machine),
                batch: 0,
                row: 0,
                output: 0,
                half: 0,
                reads: 0,
            });
        }
        Ok(())
    }

    #[inline]
    fn walk(&mut self, core: &mut Core, queue: &mut Queue, room: Room) -> Status {
        let Some(walker) = &mut self.walker else { return self.start(core, queue, room.for_sums) };
        if !room.for_slice {
            return Ok(());
        }
        let machine = core.machine;
        let product = &walker.product;
        let halves_left = product.halves() - walker.half;
        let halves = halves_left.min(2 * machine.slice_blocks() as u64);
        let last_slice = halves == halves_left;
        if last_slice && !room.for_sums {
            return Err(Wait::BackPressure);
        }
        let batch_rows = product.batch_rows.min(product.rows - walker.batch);
        let rows = machine.core.matrix.rows_per_cycle.min(batch_rows - walker.row);
        // A read takes at least a group's width of each row.
        let bytes = rows * (halves * LINE / 2).max(4 * LANES);
        let needed = (bytes + port_bytes(machine) - 1) >> port_bytes(machine).ilog2();
        let granted = core.reads.min(needed - walker.reads);
        walker.reads += granted;
        core.reads -= granted;
        if walker.reads < needed {
            return if granted == 0 { Err(Wait::ScratchpadPort) } else { Ok(()) };
        }

        let last_group = walker.row + rows == batch_rows;
        let last_batch = walker.batch + batch_rows == product.rows;
        let outputs = product.outputs - walker.output;
        let ends = last_group && last_slice && outputs <= TILE && last_batch;
        let end = walker.half + halves;
        let spans = if last_slice { end.div_ceil(SPAN_HALVES) } else { end / SPAN_HALVES }
            - walker.half / SPAN_HALVES;
        self.slices.push_back(Slice {
            from: core.now + core.latencies.read,
            halves,
            half_bytes: walker.half_bytes,
            step_cycles: walker.step_cycles,
            ends_sums: last_slice,
            frees: last_group.then_some(if product.format.has_group_scales() { spans } else { 0 }),
            ends_instruction: ends,
        });
        if last_slice {
            self.drain.groups.push_back(Finishing {
                from: core.now + core.latencies.queue,
                rows,
                outputs: outputs.min(TILE),
                first_tile: walker.output == 0,
                frees_row_scales: last_group && !product.transposed,
                ends_instruction: ends,
            });
        }
        walker.reads = 0;
        if ends {
            self.walker = None;
        } else if !last_group {
            walker.row += rows;
        } else if !last_slice {
            (walker.row, walker.half) = (0, end);
        } else if outputs > TILE {
            (walker.row, walker.half, walker.output) = (0, 0, walker.output + TILE);
        } else {
            (walker.row, walker.half, walker.output, walker.batch) = (0, 0, 0, walker.batch + batch_rows);
        }
        Ok(())
    }
}
