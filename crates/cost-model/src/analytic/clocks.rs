//! A clock for each unit, moved on an instruction at a time, in program order.

use millstream_isa::Unit;
use millstream_isa::machine::Latencies;

use super::execution::Execution;
use super::front::{Front, VectorLoop};
use super::memory::Memory;
use super::script::Item;
use super::semaphores::{Semaphores, thresholds};
use super::shared::{Need, Shared};
use crate::closed_form::{Occupancy, ProductOccupancy, Throughput, Transfer};

/// What the instructions so far would take of the port and the bus, and have waited for the host.
type Sums = [f64; 3];

pub(super) struct Clocks<'a> {
    latencies: &'a Latencies,
    execution: &'a Execution,
    occupancies: &'a [Occupancy],
    front: Front<'a>,
    memory: Memory,
    semaphores: Semaphores,
    /// When each unit can begin its next instruction.
    free: [f64; 4],
    drain_free: f64,
    /// The scratchpad's ports for reading and for writing, on which the vector unit gives way.
    ports: [Shared; 2],
    sums: Sums,
    /// The end of all that has run, and each instruction that has moved it, with how far.
    frontier: f64,
    charges: Vec<(usize, f64)>,
    /// The charges and the sums at each open `Measure`.
    marks: Vec<(usize, Sums)>,
}

impl<'a> Clocks<'a> {
    pub(super) fn new(
        throughput: &Throughput<'a>,
        execution: &'a Execution,
        occupancies: &'a [Occupancy],
    ) -> Self {
        let front = Front::new(throughput, execution, occupancies);
        Self {
            latencies: &throughput.machine.core.latencies,
            execution,
            occupancies,
            sums: [0.0, 0.0, front.submission()],
            front,
            memory: Memory::new(throughput.machine),
            semaphores: Semaphores::new(),
            free: [0.0; 4],
            drain_free: 0.0,
            ports: Default::default(),
            frontier: 0.0,
            charges: Vec::new(),
            marks: Vec::new(),
        }
    }

    /// Runs the execution. Gives each instruction's cycles, and the host's part of them.
    pub(super) fn finish(mut self) -> (Vec<f64>, f64) {
        let mut last = 0;
        for (place, &item) in self.execution.script.iter().enumerate() {
            self.front.advance(0.0, &mut self.memory, &self.semaphores);
            let (issued, hosted) = self.front.times.front().copied().unwrap_or_default();
            self.sums[2] += hosted;
            match item {
                Item::Issue(form) => {
                    let end = self.run(form as usize, issued);
                    last = self.execution.forms[form as usize].index;
                    self.charge(last, end);
                }
                Item::VectorTurns { length, turns } => self.vector_turns(
                    &self.execution.script[place - length as usize..place],
                    turns,
                    issued,
                    last,
                ),
                Item::Measure => self.marks.push((self.charges.len(), self.sums)),
                Item::Repeat(times) => self.repeat(times.into(), last),
                Item::Turn | Item::Room => {}
            }
            self.front.times.pop_front();
        }
        let mut cycles = vec![0.0; self.execution.instructions];
        self.charges.iter().for_each(|&(index, charge)| cycles[index] += charge);
        (cycles, self.sums[2])
    }

    fn charge(&mut self, index: usize, end: f64) {
        if end > self.frontier {
            self.charges.push((index, end - std::mem::replace(&mut self.frontier, end)));
        }
    }

    /// A loop in its steady state leaves the machine as it finds it, so no clock moves. Weights that were fetched ahead
    /// can make the measured turns quicker than the memory allows the rest.
    fn repeat(&mut self, times: f64, last: usize) {
        let Some((first, before)) = self.marks.pop() else { return };
        let sums: Sums = std::array::from_fn(|sum| self.sums[sum] - before[sum]);
        let measured: f64 = self.charges[first..].iter().map(|(_, charge)| charge).sum();
        let more = times * measured.max(sums[0]).max(sums[1]);
        self.sums.iter_mut().zip(sums).for_each(|(sum, more)| *sum += times * more);
        self.charges[first..].iter_mut().for_each(|(_, charge)| *charge *= 1.0 + more / measured);
        self.charges.extend((measured == 0.0).then_some((last, more)));
    }

    fn vector_turns(&mut self, body: &[Item], turns: u32, issued: f64, last: usize) {
        let turn = VectorLoop::of(body, self.occupancies, self.latencies);
        let times = f64::from(turns);
        let start = issued.max(self.free[Unit::Vector as usize]);
        let issuing = issued + times * turn.issuing;
        if turn.instructions == 0 {
            return self.charge(last, issuing);
        }
        let walking = self.walk(
            start,
            times * turn.cycles,
            [times * turn.reads, times * turn.writes],
            turn.walking / turn.cycles,
        );
        let end = walking.max(issuing);
        let each = (end - start) / (times * turn.instructions as f64);
        (0..turn.counted(turns))
            .rev()
            .for_each(|later| self.semaphores.complete(Unit::Vector, end - later as f64 * each));
        self.free[Unit::Vector as usize] = end;
        self.charge(last, end);
    }

    fn run(&mut self, number: usize, issued: f64) -> f64 {
        let form = &self.execution.forms[number];
        let occupancy = &self.occupancies[number];
        let Some(unit) = form.unit else { return issued };
        let queued = issued + self.latencies.queue as f64;
        let ready = self
            .semaphores
            .passed(thresholds(form.waits, self.semaphores.completed), queued)
            .unwrap_or(queued);
        let start = ready.max(self.free[unit as usize]);
        let end = match occupancy {
            Occupancy::Sequencer(_) => issued,
            Occupancy::Load(load) => self.load(load, start),
            Occupancy::Product(product) => self.product(product, ready),
            Occupancy::Store(store) => self.store(store, start),
            Occupancy::Vector(vector) => {
                self.free[unit as usize] =
                    self.walk(start, vector.walk, [vector.reads, vector.writes], 1.0) + vector.tail;
                self.free[unit as usize]
            }
        };
        self.semaphores.complete(unit, end);
        end
    }

    /// The vector unit's steps, which are `stepping` of so many cycles.
    fn walk(&mut self, start: f64, cycles: f64, work: [f64; 2], stepping: f64) -> f64 {
        let needs = work.map(|work| Need { share: work / (cycles * stepping).max(1.0), stepping });
        let end = self
            .ports
            .iter_mut()
            .zip(needs)
            .fold(start + cycles, |end, (port, need)| end.max(port.take(start, cycles, need)));
        self.ports.iter_mut().zip(needs).for_each(|(port, need)| port.used(start, end, need));
        end
    }

    fn claim(&mut self, port: usize, (start, end): (f64, f64), work: f64) {
        let debt = self.ports[port].claim(start, end, work);
        self.free[Unit::Vector as usize] += debt;
        *self.semaphores.latest(Unit::Vector) += debt;
    }

    fn uses_memory(&mut self, time: f64, transfer: &Transfer, is_read: bool) {
        self.front.advance(time, &mut self.memory, &self.semaphores);
        self.sums[0] += if is_read { transfer.port.max(transfer.windowed) } else { 0.0 };
        self.sums[1] += transfer.bus;
    }

    fn load(&mut self, load: &Transfer, start: f64) -> f64 {
        self.free[Unit::Load as usize] = start + 1.0;
        if load.port == 0.0 {
            return start + 2.0;
        }
        self.uses_memory(start, load, true);
        let (first, end) = self.memory.read(start + 1.0, load, &self.semaphores);
        let end = end.max(*self.semaphores.latest(Unit::Load) - load.latency - 1.0 + load.cycles());
        self.free[Unit::Load as usize] = start + 1.0 + load.bursts.max(end - first - load.lead);
        self.claim(1, (first + load.latency, end + load.latency), load.scratchpad);
        end + load.latency + 1.0
    }

    fn store(&mut self, store: &Transfer, start: f64) -> f64 {
        let (free, end) = if store.bus > 0.0 {
            self.uses_memory(start, store, false);
            self.memory.write(start, store, &self.semaphores)
        } else {
            // What stays on chip waits for the answers to earlier stores.
            let end = start.max(*self.semaphores.latest(Unit::Store) - store.latency) + store.port;
            (end, end)
        };
        let end = end.max(*self.semaphores.latest(Unit::Store) - store.latency - 1.0 + store.cycles());
        self.free[Unit::Store as usize] = free;
        self.claim(0, (start, free), store.scratchpad);
        end + store.latency + 1.0
    }

    fn product(&mut self, product: &ProductOccupancy, ready: f64) -> f64 {
        self.uses_memory(self.memory.expected_end(), &product.fetch, true);
        let ready = (ready + 1.0 + self.latencies.read as f64).max(self.free[Unit::Matrix as usize]);
        let (start, fetch) = self.memory.feed(ready, product, &self.semaphores);
        let fetched = fetch.and_then(|fetch| fetch.served).unwrap_or((start, start));
        let end = (start + product.work.multiplying)
            .max(fetched.1 + product.fetch.latency + 2.0 + product.last_slice);
        let drained = (end + product.last_sums)
            .max((start + product.first_sums).max(self.drain_free) + product.work.draining);
        let end = end.max(drained - product.last_sums - product.drain_slack);
        (self.free[Unit::Matrix as usize], self.drain_free) = (end, drained);
        self.claim(0, fetched, product.fetch.scratchpad);
        self.claim(0, (start, end), product.work.activation_reads);
        self.claim(1, (start, drained), product.work.writes);
        drained + self.latencies.drain as f64
    }
}
