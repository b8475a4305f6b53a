//! The front end: fetches instructions into the loop buffer, and issues them to the queues in order.

use std::collections::VecDeque;

use millstream_isa::access::Limits;
use millstream_isa::{Entry, Fault, INSTRUCTION_BYTES, Instruction, MemoryPort, Op, Sequencer, Unit};

use super::{Client, Core, ReadPort, claim};
use crate::cost::{Cost, Product, Runs, Steps, cost, longest_burst};
use crate::queue::{Queue, Status, Ticket};
use crate::routes::Shadow;
use crate::{Traffic, Wait, latency};

const INSTRUCTION: u64 = INSTRUCTION_BYTES as u64;

#[derive(Default)]
pub(crate) struct Queues {
    pub(crate) load: Queue<Runs>,
    pub(crate) fetch: Queue<Runs>,
    pub(crate) matrix: Queue<Product>,
    pub(crate) vector: Queue<Steps>,
    pub(crate) store: Queue<(Runs, u64)>,
    /// For each unit, the cycle of issue and the index of its instructions that are not complete.
    pub(crate) outstanding: [VecDeque<(u64, usize)>; 4],
}

pub(crate) struct Front<'a> {
    program: &'a [Instruction],
    entry: Entry,
    limits: Limits,
    sequencer: Sequencer,
    shadow: Shadow<'a>,
    /// The instruction to issue; `None` at the end.
    pub(crate) next: Option<usize>,
    busy_until: u64,
    /// The body of the outermost running loop, which must stay in the buffer.
    kept: std::ops::Range<usize>,
    /// Bytes of the program.
    requested: u64,
    pub(crate) arrived: u64,
    pub(crate) traffic: Vec<Traffic>,
    pub(crate) fault: Option<Fault>,
}

impl<'a> Front<'a> {
    pub(crate) fn new(
        program: &'a [Instruction],
        entry: Entry,
        limits: Limits,
        mut sequencer: Sequencer,
        shadow: Shadow<'a>,
    ) -> Self {
        let traffic = vec![Traffic { dram_read_bytes: INSTRUCTION, ..Traffic::default() }; program.len()];
        let next = sequencer.advance();
        Self {
            program,
            entry,
            limits,
            sequencer,
            shadow,
            next,
            busy_until: 0,
            kept: 0..0,
            requested: 0,
            arrived: 0,
            traffic,
            fault: None,
        }
    }

    /// Whether every instruction has been fetched and issued.
    pub(crate) fn finished(&self) -> bool {
        self.next.is_none() && self.arrived == self.program.len() as u64 * INSTRUCTION
    }

    #[inline]
    pub(crate) fn prefetch(&mut self, core: &Core, port: &mut ReadPort, memory: &mut impl MemoryPort) {
        let next = self.next.unwrap_or(self.program.len());
        let oldest = if self.kept.contains(&next) { self.kept.start } else { next } as u64;
        let room_end = (oldest + core.machine.sequencer.loop_buffer_instructions)
            .min(self.program.len() as u64)
            * INSTRUCTION;
        let (room, address) = (room_end.saturating_sub(self.requested), self.entry.address + self.requested);
        let burst = longest_burst(core.machine, address);
        // A short burst is worth its latency only when the sequencer is about to run dry.
        let due = room >= burst || room > 0 && self.requested < (next as u64 + 1) * INSTRUCTION + burst;
        if due && port.request(memory, core.now, Client::Instructions, (address, room.min(burst))) {
            self.requested += room.min(burst);
        }
    }

    #[inline]
    pub(crate) fn step(&mut self, core: &mut Core, queues: &mut Queues) -> Status {
        if core.now < self.busy_until {
            return Ok(());
        }
        let index = self.next.ok_or(Wait::Idle)?;
        if self.arrived < (index as u64 + 1) * INSTRUCTION {
            return Err(Wait::Memory);
        }
        let instruction = &self.program[index];
        match instruction.op.unit() {
            Some(unit) if core.semaphores.outstanding(unit) >= core.machine.sequencer.queue_instructions => {
                return Err(Wait::BackPressure);
            }
            Some(_) => {}
            None => core.semaphores.pass(&core.semaphores.thresholds(instruction.waits))?,
        }
        match self.sequencer.issue(&instruction.op).and_then(|op| op.check(&self.limits).map(|()| op)) {
            Ok(op) => self.issue(core, queues, index, &op),
            Err(code) => self.fault = Some(Fault { code, index }),
        }
        Ok(())
    }

    fn issue(&mut self, core: &mut Core, queues: &mut Queues, index: usize, op: &Op) {
        self.shadow.follow(index, op);
        let ticket = |waits| Ticket {
            index,
            thresholds: core.semaphores.thresholds(waits),
            from: core.now + latency::QUEUE,
        };
        let (own, traffic) = (ticket(self.program[index].waits), &mut self.traffic[index]);
        let mut cycles = latency::ISSUE;
        match cost(op, core.machine) {
            Cost::Sequencer(needed) => cycles = needed,
            Cost::Load(runs) => {
                traffic.dram_read_bytes += runs.dram_bytes();
                queues.load.push(own, runs);
            }
            Cost::Matrix { fetch, product, fetch_waits } => {
                traffic.dram_read_bytes += fetch.dram_bytes();
                traffic.products += product.products;
                queues.fetch.push(ticket(fetch_waits), fetch);
                queues.matrix.push(own, product);
            }
            Cost::Vector(steps) => {
                traffic.elements += steps.elements;
                queues.vector.push(own, steps);
            }
            Cost::Store(runs, reads) => {
                traffic.dram_write_bytes += runs.dram_bytes();
                queues.store.push(own, (runs, reads));
            }
        }
        traffic.issued += 1;
        if let Some(unit) = op.unit() {
            core.semaphores.issued[unit as usize] += 1;
            queues.outstanding[unit as usize].push_back((core.now, index));
        } else if let Op::Read(read) = op {
            claim(&mut core.reads);
            self.sequencer.set(read.dst, self.shadow.word(read.src.index()).into());
        } else if let (Op::Loop(repeat), false) = (op, self.kept.contains(&index)) {
            self.kept = index + 1..index + 1 + repeat.length as usize;
        }
        (self.busy_until, self.next) = (core.now + cycles, self.sequencer.advance());
    }
}

impl Queues {
    /// The index of the oldest instruction that a unit has not completed.
    pub(crate) fn oldest(&self) -> Option<usize> {
        Unit::ALL
            .iter()
            .filter_map(|&unit| self.outstanding[unit as usize].front())
            .min()
            .map(|&(_, index)| index)
    }
}
