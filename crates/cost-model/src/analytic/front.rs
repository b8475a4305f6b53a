//! When each instruction issues. This runs ahead of the units, as far as what it waits for is known.

use std::collections::VecDeque;

use millstream_isa::machine::Latencies;
use millstream_isa::{INSTRUCTION_BYTES, MAX_OUTSTANDING, Machine, Unit};

use super::execution::Execution;
use super::form::Form;
use super::memory::Memory;
use super::script::Item;
use super::semaphores::{Semaphores, Thresholds, thresholds};
use crate::closed_form::{Occupancy, Throughput, Transfer};
use crate::cost::{FRONT_STAGES, Kind, Runs, burst_instructions};
use crate::host::Host;

/// A loop of vector instructions has found its pace after so many turns.
const SETTLING_TURNS: usize = 2;

/// One turn of a loop that uses the vector unit alone.
#[derive(Default)]
pub(super) struct VectorLoop {
    pub(super) issuing: f64,
    pub(super) instructions: usize,
    pub(super) cycles: f64,
    /// Those of the cycles that are steps.
    pub(super) walking: f64,
    pub(super) reads: f64,
    pub(super) writes: f64,
    /// From the end of the last turn until its instructions are complete.
    pub(super) tail: f64,
}

/// A load that has issued and has not run.
#[derive(Clone, Copy)]
pub(super) struct IssuedLoad<'a> {
    pub(super) transfer: &'a Transfer,
    /// When it is at the head of its queue, at the earliest.
    pub(super) queued: f64,
    pub(super) waits: Thresholds,
}

pub(super) struct Front<'a> {
    machine: &'a Machine,
    execution: &'a Execution,
    occupancies: &'a [Occupancy],
    host: Host,
    /// The next item, and the first cycle in which it can issue.
    next: usize,
    now: f64,
    issued: [usize; 4],
    /// For the items that have issued and not run: when, and how long they waited for the host.
    pub(super) times: VecDeque<(f64, f64)>,
    pub(super) loads: VecDeque<IssuedLoad<'a>>,
    /// A burst of instructions, and when each that has been asked for arrives.
    burst: (usize, Transfer),
    arrivals: Vec<f64>,
}

impl VectorLoop {
    pub(super) fn of(
        body: &[Item],
        forms: &[Form],
        occupancies: &[Occupancy],
        latencies: &Latencies,
    ) -> Self {
        let mut turn = Self::default();
        let mut instructions = Vec::new();
        for item in body {
            let Item::Issue(form) = item else {
                turn.issuing += Kind::Index.issue_cycles(latencies) as f64;
                continue;
            };
            let occupancy = &occupancies[*form as usize];
            turn.issuing += occupancy.issue_cycles(latencies);
            if let Occupancy::Vector(vector) = occupancy {
                instructions.push((vector, forms[*form as usize].waits.slack(Unit::Vector)));
                turn.walking += vector.walk;
                turn.reads += vector.reads;
                turn.writes += vector.writes;
            }
        }
        // Instructions overlap unless they wait for each other, in this turn or the last, so a few turns are run.
        let mut completions = Vec::<f64>::new();
        let mut free = 0.0f64;
        let ends = [(); 2 * SETTLING_TURNS].map(|()| {
            for (vector, slack) in &instructions {
                let awaited = slack.and_then(|slack| completions.iter().rev().nth(slack.into()));
                free = free.max(awaited.copied().unwrap_or(0.0)) + vector.busy();
                completions
                    .push((free + vector.tail).max(completions.last().unwrap_or(&0.0) + vector.results));
            }
            free
        });
        Self {
            instructions: instructions.len(),
            cycles: (free - ends[SETTLING_TURNS - 1]) / SETTLING_TURNS as f64,
            tail: completions.last().map_or(0.0, |last| last - free),
            ..turn
        }
    }

    /// The last instructions of so many turns, which are all that a wait can name.
    pub(super) fn counted(&self, turns: u32) -> usize {
        (self.instructions * turns as usize).min(MAX_OUTSTANDING as usize + 1)
    }
}

impl<'a> Front<'a> {
    pub(super) fn new(
        throughput: &Throughput<'a>,
        execution: &'a Execution,
        occupancies: &'a [Occupancy],
    ) -> Self {
        let machine = throughput.machine;
        let host = Host::of(throughput.machine);
        let each = burst_instructions(machine);
        let burst = Runs::contiguous(each.min(execution.instructions as u64) * INSTRUCTION_BYTES as u64);
        Self {
            machine,
            execution,
            occupancies,
            next: 0,
            now: (machine.core.latencies.start + 1 + machine.core.latencies.check + host.submission) as f64,
            issued: [0; 4],
            times: VecDeque::new(),
            loads: VecDeque::new(),
            burst: (each as usize, throughput.read(&burst, machine.core.port.read_bytes_per_cycle, u64::MAX)),
            arrivals: Vec::new(),
            host,
        }
    }

    pub(super) fn submission(&self) -> f64 {
        self.host.submission as f64
    }

    /// Issues at least until the units have an item, and then whatever is known to issue before `until`.
    pub(super) fn advance(&mut self, until: f64, memory: &mut Memory, semaphores: &Semaphores) {
        while self.next < self.execution.script.len() && (self.times.is_empty() || self.now < until) {
            let Some(times) = self.issue(memory, semaphores) else { return };
            self.times.push_back(times);
            self.next += 1;
        }
    }

    /// When a unit's queue had room, if that is known.
    fn room(&self, unit: Unit, semaphores: &Semaphores) -> Option<f64> {
        let count = (self.issued[unit as usize] + 1)
            .saturating_sub(self.machine.core.sequencer.queue_instructions as usize);
        Some(self.now.max(semaphores.reached(unit as usize, count)?))
    }

    fn issue(&mut self, memory: &mut Memory, semaphores: &Semaphores) -> Option<(f64, f64)> {
        let script = &self.execution.script;
        let latencies = &self.machine.core.latencies;
        let before = self.now;
        let number = match script[self.next] {
            Item::Issue(number) => number as usize,
            other => {
                self.now = match other {
                    Item::Turn => self.now + Kind::Index.issue_cycles(latencies) as f64,
                    Item::Room => self.room(Unit::Vector, semaphores)?,
                    Item::VectorTurns { length, turns } => {
                        let turn = VectorLoop::of(
                            &script[self.next - length as usize..self.next],
                            &self.execution.forms,
                            self.occupancies,
                            latencies,
                        );
                        self.issued[Unit::Vector as usize] += turn.counted(turns);
                        self.now + turn.issuing * f64::from(turns)
                    }
                    Item::Issue(_) | Item::Measure | Item::Repeat(_) => self.now,
                };
                return Some((before, 0.0));
            }
        };
        let form = &self.execution.forms[number];
        let occupancy = &self.occupancies[number];
        let mut now = match form.unit {
            Some(unit) => self.room(unit, semaphores)?,
            None => semaphores.passed(thresholds(form.waits, self.issued), self.now)?,
        };
        self.prefetch(
            form.index,
            if self.next == 0 { self.submission() } else { before },
            memory,
            semaphores,
        );
        let decoding = (FRONT_STAGES + latencies.check) as f64;
        now = now.max(self.arrivals[form.index / self.burst.0] + decoding);
        let mut hosted = 0.0;
        if let Occupancy::Product(product) = occupancy {
            let mut host = self.host;
            if let Some(cycles) = host.tasks(product.tasks) {
                hosted = cycles as f64;
                now = now.max(semaphores.reached(Unit::Matrix as usize, self.issued[Unit::Matrix as usize])?)
                    + hosted;
            }
            self.host = host;
            let waits = thresholds(product.fetch_waits, self.issued);
            memory.queue(product.fetch, product.buffers, now + latencies.queue as f64, waits);
        }
        if let Occupancy::Load(transfer) = occupancy {
            let waits = thresholds(form.waits, self.issued);
            self.loads.push_back(IssuedLoad { transfer, queued: now + latencies.queue as f64, waits });
        }
        form.unit.into_iter().for_each(|unit| self.issued[unit as usize] += 1);
        self.now = now + occupancy.issue_cycles(latencies);
        Some((now, hosted))
    }

    /// Asks at `time` for every burst of instructions that has room once those before `first` have gone.
    fn prefetch(&mut self, first: usize, time: f64, memory: &mut Memory, semaphores: &Semaphores) {
        let (each, burst) = self.burst;
        let buffer = self.machine.core.sequencer.loop_buffer_instructions as usize;
        while self.arrivals.len() * each < first + buffer
            && self.arrivals.len() * each < self.execution.instructions
        {
            self.arrivals.push(memory.read(time + 1.0, &burst, semaphores).1 + burst.latency);
        }
    }
}
