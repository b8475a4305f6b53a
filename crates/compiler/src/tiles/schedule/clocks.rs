//! When operations would run, from their costs: a clock for each unit, for the sequencer and for the memory.

use std::collections::VecDeque;

use millstream_isa::Unit;

use crate::ir::{Kernel, TileOp, Timing};
use crate::tiles::price::{Cost, Pricer};

pub(super) struct Clocks<'a> {
    ops: &'a [TileOp],
    costs: &'a [Cost],
    queue: f64,
    /// How long the memory takes to fill the stream buffer, and to answer all the bursts that may be in flight.
    buffer_cycles: f64,
    window_cycles: f64,
    /// When each operation's inputs are complete.
    ready: Vec<f64>,
    /// No operation that is left is taken to start before this.
    now: f64,
    sequencer: f64,
    free: [f64; Unit::ALL.len()],
    /// For each unit, its latest operations' instructions and ends, as far back as fills its queue.
    queued: [VecDeque<(f64, f64)>; Unit::ALL.len()],
    memory: f64,
    /// The share of the scratchpad's reads that the matrix unit's latest operation takes.
    matrix_reads: f64,
    /// Over all operations so far.
    total_memory: f64,
    total_reads: f64,
}

/// The units that an operation keeps to itself: those that compute, or else the one that moves its data.
fn units(cost: &Cost) -> impl Iterator<Item = Unit> + use<'_> {
    let computes = cost.tally.uses(Unit::Matrix) || cost.tally.uses(Unit::Vector);
    let is_kept =
        move |unit: &Unit| matches!(unit, Unit::Matrix | Unit::Vector) == computes && cost.tally.uses(*unit);
    Unit::ALL.into_iter().filter(is_kept)
}

impl<'a> Clocks<'a> {
    pub(super) fn new(ops: &'a [TileOp], costs: &'a [Cost], pricer: &Pricer) -> Self {
        let core = &pricer.machine.core;
        Self {
            ops,
            costs,
            queue: core.sequencer.queue_instructions as f64,
            buffer_cycles: core.stream_buffer.bytes as f64 / pricer.rate,
            window_cycles: (core.port.bursts_in_flight * core.port.burst_bytes) as f64 / pricer.rate,
            ready: vec![0.0; ops.len()],
            now: 0.0,
            sequencer: 0.0,
            free: Default::default(),
            queued: Default::default(),
            memory: 0.0,
            matrix_reads: 0.0,
            total_memory: 0.0,
            total_reads: 0.0,
        }
    }

    /// How long a load can wait behind weights that have been asked for.
    pub(super) fn slowest_answer(&self) -> f64 {
        self.window_cycles
    }

    pub(super) fn advance_to(&mut self, now: f64) {
        self.now = self.now.max(now);
    }

    pub(super) fn start(&self, index: usize) -> f64 {
        let free = units(&self.costs[index]).map(|unit| self.free[unit as usize]);
        free.fold(self.ready[index].max(self.sequencer).max(self.now), f64::max)
    }

    pub(super) fn length(&self, index: usize) -> f64 {
        self.costs[index].alone()
    }

    pub(super) fn compete(&self, first: usize, second: usize) -> bool {
        units(&self.costs[first]).any(|unit| units(&self.costs[second]).any(|other| other == unit))
    }

    fn most_executed(&self, index: usize) -> f64 {
        self.costs[index].tally.executed.into_iter().fold(0.0, f64::max)
    }

    /// Whether the sequencer cannot get past it at once.
    pub(super) fn holds(&self, index: usize) -> bool {
        self.costs[index].tally.reads_data || self.most_executed(index) > self.queue
    }

    /// When the sequencer would get past it.
    pub(super) fn release(&self, index: usize) -> f64 {
        if !self.holds(index) {
            return self.sequencer;
        }
        let (Timing { start, end }, _) = self.foresee(index);
        end - (end - start) * (self.queue / self.most_executed(index)).min(1.0)
    }

    /// Its timing if it came next, and the memory's clock after it.
    fn foresee(&self, index: usize) -> (Timing, f64) {
        let tally = &self.costs[index].tally;
        let start = self.start(index);
        let work = tally.cycles.max(tally.issue);
        if tally.uses(Unit::Matrix) {
            // Weights are fetched ahead, as far as the stream buffer allows, unless their place or contents are not known.
            let must_wait = tally.reads_data || matches!(self.ops[index].kernel, Kernel::Attention(_));
            let may_fetch = if must_wait { self.ready[index] } else { 0.0 }.max(start - self.buffer_cycles);
            let fetched = self.memory.max(self.sequencer).max(may_fetch) + tally.memory;
            return (Timing { start, end: fetched.max(start + work) }, fetched);
        }
        let delay = if tally.uses(Unit::Vector) {
            // The vector unit gets the reads of the scratchpad that the matrix unit leaves.
            let share = ((1.0 - self.matrix_reads) * work / tally.scratchpad_reads.max(1.0)).clamp(0.1, 1.0);
            let beside = (self.free[Unit::Matrix as usize] - start).clamp(0.0, work / share);
            beside * (1.0 - share)
        } else {
            (self.memory - start).clamp(0.0, self.window_cycles)
        };
        (Timing { start, end: start + delay + work.max(tally.memory) }, self.memory + tally.memory)
    }

    pub(super) fn run(&mut self, index: usize, successors: &[usize]) -> Timing {
        let cost = &self.costs[index];
        let tally = &cost.tally;
        let release = self.release(index);
        let (timing, memory) = self.foresee(index);
        self.memory = memory;
        self.sequencer = release.max(self.sequencer + tally.issue);
        self.total_memory += tally.memory;
        self.total_reads += tally.scratchpad_reads;
        if tally.uses(Unit::Matrix) {
            self.matrix_reads = tally.scratchpad_reads / (timing.end - timing.start).max(1.0);
        }
        for unit in units(cost) {
            // Transfers follow each other without waiting for answers.
            let is_transfer = matches!(unit, Unit::Load | Unit::Store);
            self.free[unit as usize] = if is_transfer { timing.start + tally.cycles } else { timing.end };
            self.enqueue(unit, tally.executed[unit as usize], timing.end);
        }
        let complete = timing.end + tally.latency;
        successors.iter().for_each(|&later| self.ready[later] = self.ready[later].max(complete));
        Timing { end: complete, ..timing }
    }

    /// A full queue holds the sequencer until its oldest operation ends.
    fn enqueue(&mut self, unit: Unit, instructions: f64, end: f64) {
        let queued = &mut self.queued[unit as usize];
        queued.push_back((instructions, end));
        let mut later: f64 = queued.iter().skip(1).map(|entry| entry.0).sum();
        while later >= self.queue
            && let Some((_, oldest_end)) = queued.pop_front()
        {
            self.sequencer = self.sequencer.max(oldest_end);
            later -= queued.front().map_or(later, |entry| entry.0);
        }
    }

    /// How often a run of these operations could follow another, whose first weights are fetched during its end.
    pub(super) fn period(&self) -> f64 {
        let end = self.free.into_iter().fold(0.0, f64::max);
        let hidden = (end - self.memory).clamp(0.0, self.buffer_cycles);
        let busy = |unit: Unit| self.costs.iter().map(|cost| cost.tally.busy[unit as usize]).sum::<f64>();
        let is_memory_bound = self.total_memory > busy(Unit::Matrix);
        (if is_memory_bound { end - hidden } else { end }).max(self.total_memory).max(self.total_reads)
    }
}
