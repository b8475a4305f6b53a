//! The matrix unit. For each batch of rows and each panel of tiles, it applies one slice of the panel to every group
//! of rows, and then the next. The activations are read a few groups ahead of the multipliers.

use std::collections::VecDeque;

use millstream_isa::Machine;
use millstream_isa::machine::sizes::HELD_GROUPS;

use super::drain::{Drain, Finishing};
use super::queue::{Queue, Status, misrouted};
use super::{Core, Mark, rebase};
use crate::cost::{Cost, Product, TILE, activation_ports, activation_reads, weight_reads, write_cycles};
use crate::{Component, Wait};

/// A slice of a panel, for a group of rows whose activations have been read.
#[derive(Clone, PartialEq, Hash)]
struct Slice {
    from: u64,
    /// Of each tile, in the slice and in a step.
    halves: u64,
    step_halves: u64,
    step_cycles: u64,
    /// What a step reads of all the tiles: a whole step, and a shorter last one.
    read_bytes: [u64; 2],
    /// What must have arrived before any of it, and how much more for each half-block.
    earlier_bytes: u64,
    arriving_bytes: u64,
    /// For the last slice, the cycles from its end until the sums are ready.
    summing_cycles: Option<u64>,
    /// The bytes of codes and the lines of group scales that leave the stream buffer with it.
    freed_codes: u64,
    freed_group_scales: u64,
    ends_instruction: bool,
}

/// An instruction's place in its walk.
#[derive(Clone, PartialEq, Hash)]
struct Walker {
    product: Product,
    /// The product's own, which every slice needs.
    tile_halves: u64,
    half_bytes: u64,
    slice_halves: u64,
    step_halves: u64,
    step_cycles: u64,
    /// The first row of the batch, and of the group within that.
    batch: u64,
    row: u64,
    output: u64,
    half: u64,
    /// Reads that the group has had.
    reads: u64,
}

impl Walker {
    /// The next so many half-blocks of a panel of so many tiles. Only the batch's last group frees any weights.
    #[inline]
    fn slice(&self, machine: &Machine, tiles: u64, halves: u64, is_last_group: bool) -> Slice {
        let product = &self.product;
        let half_bytes = self.half_bytes;
        let end = self.half + halves;
        let is_last = end == self.tile_halves;
        let holds_panel = product.holds_panels();
        let first_held = if holds_panel { 0 } else { self.half };
        let freed_tiles = if is_last_group && (is_last || !holds_panel) { tiles } else { 0 };
        Slice {
            from: 0,
            halves,
            step_halves: self.step_halves,
            step_cycles: self.step_cycles,
            read_bytes: [self.step_halves, halves % self.step_halves]
                .map(|halves| tiles * product.read_bytes(halves)),
            earlier_bytes: if holds_panel {
                ((tiles - 1) * self.tile_halves + self.half) * half_bytes
            } else {
                0
            },
            arriving_bytes: if holds_panel { half_bytes } else { tiles * half_bytes },
            summing_cycles: is_last.then(|| product.summing_cycles(machine)),
            freed_codes: freed_tiles * (end - first_held) * half_bytes,
            freed_group_scales: freed_tiles
                * (product.group_scale_lines(end) - product.group_scale_lines(first_held)),
            ends_instruction: false,
        }
    }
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
    /// Half-blocks of the oldest slice that are done, and reads of the stream buffer that the next step has had.
    half: u64,
    weight_reads: u64,
    /// The first cycle in which the multipliers can take more.
    free: u64,
    drain: Drain,
}

impl Matrix {
    #[inline]
    pub(crate) fn step(&mut self, core: &mut Core, queue: &mut Queue) -> Status {
        let room = Room {
            for_slice: (self.slices.len() as u64) < HELD_GROUPS,
            for_sums: self.drain.has_room(core.machine),
        };
        let is_walker_held = self.walker.is_some() && !room.for_slice;
        let is_drain_waiting = self.drain.is_waiting();
        let multipliers = (self.weight_reads, self.free);

        if !is_drain_waiting {
            self.drain.step(core);
        }
        let multiplied = self.multiply(core);
        let walked = self.walk(core, queue, room);

        let is_walker_waiting = is_walker_held || walked.is_err_and(|wait| wait != Wait::ScratchpadPort);
        if multipliers == (self.weight_reads, self.free) && is_drain_waiting && is_walker_waiting {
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
        let working = (core.now < self.free).then_some(Ok(()));
        let Some(slice) = self.slices.front().filter(|slice| slice.from <= core.now) else { return working };
        let halves = slice.step_halves.min(slice.halves - self.half);
        if core.stream.available < slice.earlier_bytes + (self.half + halves) * slice.arriving_bytes {
            return working.or(Some(Err(Wait::StreamBuffer)));
        }
        if self.weight_reads + 1
            < weight_reads(core.machine, slice.read_bytes[usize::from(halves < slice.step_halves)])
        {
            self.weight_reads += 1;
            return Some(Ok(()));
        }
        if working.is_some() {
            return working;
        }
        self.half += halves;
        self.weight_reads = 0;
        self.free = core.now + slice.step_cycles;
        if self.half == slice.halves {
            if let Some(cycles) = slice.summing_cycles {
                self.drain.sums.push_back(self.free + cycles);
            }
            core.stream.leaving.codes += slice.freed_codes;
            core.stream.leaving.group_scales += slice.freed_group_scales;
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
                ends_instruction: true,
                ..Finishing::default()
            });
        } else {
            core.mark(Mark::Start(Component::MATRIX));
            self.walker = Some(Walker {
                product,
                tile_halves: product.halves(),
                half_bytes: product.half_bytes(),
                slice_halves: product.slice_halves(core.machine),
                step_halves: product.step_halves(core.machine),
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
        let halves_left = walker.tile_halves - walker.half;
        let halves = halves_left.min(walker.slice_halves);
        let last_slice = halves == halves_left;
        if last_slice && !room.for_sums {
            return Err(Wait::BackPressure);
        }
        let batch_rows = product.batch_rows.min(product.rows - walker.batch);
        let rows = machine.core.matrix.rows_per_cycle.min(batch_rows - walker.row);
        let needed = activation_reads(machine, rows, halves);
        let granted = core.reads.min(needed - walker.reads).min(activation_ports(machine));
        walker.reads += granted;
        core.reads -= granted;
        if walker.reads < needed {
            return if granted == 0 { Err(Wait::ScratchpadPort) } else { Ok(()) };
        }

        let last_group = walker.row + rows == batch_rows;
        let last_batch = walker.batch + batch_rows == product.rows;
        let outputs = product.panel_outputs().min(product.outputs - walker.output);
        let last_panel = walker.output + outputs == product.outputs;
        let tiles = outputs.div_ceil(TILE);
        let ends = last_group && last_slice && last_panel && last_batch;
        self.slices.push_back(Slice {
            from: core.now + core.latencies.read(),
            ends_instruction: ends,
            ..walker.slice(machine, tiles, halves, last_group)
        });
        if last_slice {
            self.drain.groups.push_back(Finishing {
                from: core.now + core.latencies.queue,
                rows,
                rows_per_write: product.rows_per_write(machine),
                write_cycles: write_cycles(machine, outputs),
                first_panel: walker.output == 0,
                row_scales: if last_group && !product.transposed { tiles } else { 0 },
                ends_instruction: ends,
            });
        }
        walker.reads = 0;
        if ends {
            self.walker = None;
        } else if !last_group {
            walker.row += rows;
        } else if !last_slice {
            (walker.row, walker.half) = (0, walker.half + halves);
        } else if !last_panel {
            (walker.row, walker.half, walker.output) = (0, 0, walker.output + outputs);
        } else {
            (walker.row, walker.half, walker.output, walker.batch) = (0, 0, 0, walker.batch + batch_rows);
        }
        Ok(())
    }
}
