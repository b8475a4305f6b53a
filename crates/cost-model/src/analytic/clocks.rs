//! A clock for each unit, moved on an instruction at a time, in program order. Only loads go out of turn, since they
//! run far ahead of their places and everything gives way to them.

use std::collections::VecDeque;

use millstream_isa::Unit;
use millstream_isa::machine::Latencies;

use super::execution::Execution;
use super::front::{Front, IssuedLoad, VectorLoop};
use super::memory::Memory;
use super::script::Item;
use super::semaphores::{Semaphores, thresholds};
use super::shared::{Need, Shared, Use};
use crate::closed_form::{Occupancy, ProductOccupancy, Throughput, Transfer};

/// A load that takes this share of the ports for writing comes in one run, with no gaps for others to use.
const DENSE: f64 = 0.75;

/// What the instructions so far would take of the port and the bus, have waited for the host, and have kept the vector
/// unit waiting for the scratchpad.
type Sums = [f64; 4];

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
    /// The ends of the loads that have run ahead of their places.
    early_loads: VecDeque<f64>,
    /// The ports for writing again, on which the drain gives way to loads.
    drain_port: Shared,
    /// The scratchpad's ports for reading and for writing, on which the vector unit gives way.
    ports: [Shared; 2],
    write_ports: f64,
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
            sums: [0.0, 0.0, front.submission(), 0.0],
            front,
            memory: Memory::new(throughput.machine),
            semaphores: Semaphores::new(),
            free: [0.0; 4],
            drain_free: 0.0,
            early_loads: VecDeque::new(),
            drain_port: Shared::default(),
            ports: Default::default(),
            write_ports: throughput.machine.scratchpad_writes() as f64,
            frontier: 0.0,
            charges: Vec::new(),
            marks: Vec::new(),
        }
    }

    /// Runs the execution. Gives each instruction's cycles, the host's part of them, and the vector unit's waits for ports.
    pub(super) fn finish(mut self) -> (Vec<f64>, f64, f64) {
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
        (cycles, self.sums[2], self.sums[3])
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
        let turn = VectorLoop::of(body, &self.execution.forms, self.occupancies, self.latencies);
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
            .for_each(|later| self.semaphores.complete(Unit::Vector, end + turn.tail - later as f64 * each));
        self.free[Unit::Vector as usize] = end;
        self.charge(last, end + turn.tail);
    }

    fn run(&mut self, number: usize, issued: f64) -> f64 {
        let form = &self.execution.forms[number];
        let occupancy = &self.occupancies[number];
        let Some(unit) = form.unit else { return issued };
        if let Occupancy::Load(load) = occupancy {
            self.count_memory(load, true);
            if self.early_loads.is_empty() {
                self.run_next_load(f64::MAX);
            }
            return self.early_loads.pop_front().unwrap_or(issued);
        }
        let queued = issued + self.latencies.queue as f64;
        let mut earlier = self.semaphores.completed;
        earlier[Unit::Load as usize] -= self.early_loads.len();
        let ready = self.semaphores.passed(thresholds(form.waits, earlier), queued).unwrap_or(queued);
        let walk = if let Occupancy::Vector(vector) = occupancy { vector.walk } else { 0.0 };
        self.run_loads_before(ready.max(self.free[unit as usize]) + walk);
        let start = ready.max(self.free[unit as usize]);
        let end = match occupancy {
            Occupancy::Sequencer(_) | Occupancy::Load(_) => issued,
            Occupancy::Product(product) => self.product(product, ready),
            Occupancy::Store(store) => self.store(store, start),
            Occupancy::Vector(vector) => {
                self.free[unit as usize] =
                    self.walk(start, vector.walk, [vector.reads, vector.writes], 1.0) + 1.0;
                (self.free[unit as usize] + vector.tail).max(*self.semaphores.latest(unit) + vector.results)
            }
        };
        self.semaphores.complete(unit, end);
        end
    }

    fn run_loads_before(&mut self, until: f64) {
        loop {
            self.front.advance(until, &mut self.memory, &self.semaphores);
            if !self.run_next_load(until) {
                return;
            }
        }
    }

    /// Runs it if it is known to start before `until`, and says whether it has.
    fn run_next_load(&mut self, until: f64) -> bool {
        let Some(&IssuedLoad { transfer, queued, waits }) = self.front.loads.front() else { return false };
        let start = self.semaphores.passed(waits, queued.max(self.free[Unit::Load as usize]));
        let Some(start) = start.filter(|&start| start < until) else { return false };
        self.front.loads.pop_front();
        let end = self.load(transfer, start);
        self.semaphores.complete(Unit::Load, end);
        self.early_loads.push_back(end);
        true
    }

    /// The vector unit's steps, which are `stepping` of so many cycles.
    fn walk(&mut self, start: f64, cycles: f64, work: [f64; 2], stepping: f64) -> f64 {
        let needs = work.map(|work| Need { share: work / (cycles * stepping).max(1.0), stepping });
        let end = self
            .ports
            .iter_mut()
            .zip(needs)
            .fold(start + cycles, |end, (port, need)| end.max(port.take(start, cycles, need)));
        self.sums[3] += end - start - cycles;
        let idle = start - self.free[Unit::Vector as usize];
        self.ports.iter_mut().zip(needs).for_each(|(port, need)| port.used(Use { start, end, idle, need }));
        end
    }

    fn claim(&mut self, port: usize, (start, end): (f64, f64), work: f64) {
        let debt = self.ports[port].claim(start, end, work);
        self.sums[3] += debt;
        self.free[Unit::Vector as usize] += debt;
        *self.semaphores.latest(Unit::Vector) += debt;
    }

    fn uses_memory(&mut self, time: f64, transfer: &Transfer, is_read: bool) {
        self.front.advance(time, &mut self.memory, &self.semaphores);
        self.count_memory(transfer, is_read);
    }

    fn count_memory(&mut self, transfer: &Transfer, is_read: bool) {
        self.sums[0] += if is_read { transfer.port.max(transfer.windowed) } else { 0.0 };
        self.sums[1] += transfer.bus;
    }

    fn load(&mut self, load: &Transfer, start: f64) -> f64 {
        self.free[Unit::Load as usize] = start + 1.0;
        if load.port == 0.0 {
            return start + 2.0;
        }
        self.front.advance(start, &mut self.memory, &self.semaphores);
        let (first, end) = self.memory.read(start + 1.0, load, &self.semaphores);
        let end = end.max(*self.semaphores.latest(Unit::Load) - load.latency - 1.0 + load.cycles());
        self.free[Unit::Load as usize] = start + 1.0 + load.bursts.max(end - first - load.lead);
        let is_dense = load.scratchpad >= DENSE * (end - first);
        let arriving =
            (if is_dense { end - load.scratchpad } else { first } + load.latency, end + load.latency);
        self.claim(1, arriving, load.scratchpad);
        let debt = self.drain_port.claim(arriving.0, arriving.1, load.scratchpad);
        if debt > 0.0 {
            self.drain_free += debt;
            self.free[Unit::Matrix as usize] += debt;
            *self.semaphores.latest(Unit::Matrix) += debt;
        }
        end + load.latency + 1.0
    }

    fn store(&mut self, store: &Transfer, start: f64) -> f64 {
        let (free, end) = if store.bus > 0.0 {
            self.uses_memory(start, store, false);
            self.memory.write(start, store, &self.semaphores)
        } else {
            // What stays on chip waits for the answers to earlier stores.
            let end = start.max(*self.semaphores.latest(Unit::Store) - store.latency) + store.port;
            self.claim(1, (end - store.port, end), store.beats / self.write_ports);
            (end, end)
        };
        let end = end.max(*self.semaphores.latest(Unit::Store) - store.latency - 1.0 + store.cycles());
        self.free[Unit::Store as usize] = free;
        self.claim(0, (start, free), store.scratchpad);
        end + store.latency + 1.0
    }

    /// When a drain ends that would go from `start` to `end` if no load wrote meanwhile.
    fn drain_beside_loads(&mut self, start: f64, end: f64, writes: f64) -> f64 {
        let start = start.max(self.drain_free).min(end);
        let need = Need { share: writes / (end - start).max(1.0), stepping: 1.0 };
        let end = self.drain_port.take(start, end - start, need);
        self.drain_port.used(Use { start, end, idle: (start - self.drain_free).max(0.0), need });
        end
    }

    fn product(&mut self, product: &ProductOccupancy, ready: f64) -> f64 {
        self.uses_memory(self.memory.expected_end(), &product.fetch, true);
        let ready = (ready + 1.0 + self.latencies.read() as f64).max(self.free[Unit::Matrix as usize]);
        let (start, fetch) = self.memory.feed(ready, product, &self.semaphores);
        let fetched = fetch.and_then(|fetch| fetch.served).unwrap_or((start, start));
        let end = (start + product.work.multiplying)
            .max(fetched.1 + product.fetch.latency + 1.0 + self.latencies.fill() as f64 + product.last_slice);
        let drained = (end + product.last_sums)
            .max((start + product.first_sums).max(self.drain_free) + product.work.draining);
        let drained = self.drain_beside_loads(start + product.first_sums, drained, product.work.writes);
        let end = end.max(drained - product.last_sums - product.drain_slack);
        (self.free[Unit::Matrix as usize], self.drain_free) = (end, drained);
        self.claim(0, fetched, product.fetch.scratchpad);
        self.claim(0, (start, end), product.work.activation_reads);
        self.claim(1, (start, drained), product.work.writes);
        drained + self.latencies.drain() as f64
    }
}
