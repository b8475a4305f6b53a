//! The front end: a pipeline that reads, decodes, resolves and checks instructions, and issues them in order.

use std::collections::VecDeque;

use millstream_isa::access::Limits;
use millstream_isa::op::ScalarFn;
use millstream_isa::{Entry, Fault, INSTRUCTION_BYTES, Instruction, Machine, Op, Sequencer, Unit};

use super::loops::Loops;
use super::{Beat, Core, ReadPort, claim};
use crate::cost::{Cost, Product, Runs, Steps, Stored, cost};
use crate::host::Host;
use crate::queue::{Queue, Status, Ticket};
use crate::routes::Shadow;
use crate::{Traffic, Wait};

#[derive(Default)]
pub(crate) struct Queues {
    pub(crate) load: Queue<Runs>,
    pub(crate) fetch: Queue<(Runs, Product)>,
    pub(crate) matrix: Queue<Product>,
    pub(crate) vector: Queue<Steps>,
    pub(crate) store: Queue<Stored>,
    /// For each unit, the cycle of issue and the index of its instructions that are not complete.
    pub(crate) outstanding: [VecDeque<(u64, usize)>; 4],
}

/// What the stages before the checker need to know.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Plain,
    Multiply,
    Read,
    /// With its count and its length.
    Loop(u32, u32),
    /// No instruction: it sets the index of a loop that goes round.
    Index,
}

pub(crate) struct Front<'a> {
    program: &'a [Instruction],
    limits: Limits,
    /// Carries each instruction out as it is read, so the stages only have to count.
    sequencer: Sequencer,
    shadow: Shadow<'a>,
    loops: Loops,
    /// The index, the unit and the resolved form of each instruction in the pipeline.
    pending: VecDeque<(usize, Option<Unit>, Op)>,
    word: Option<Kind>,
    decoded: Option<Kind>,
    resolved: Option<Kind>,
    /// A bit for each of the checker's stages that holds an instruction.
    checking: u64,
    /// The first cycles in which registers can be read, and in which the resolved instruction can go on.
    registers_ready: u64,
    result_ready: u64,
    stopped: bool,
    host: Host,
    /// What the host asks for the next product, once that is known, and when it is done with that.
    host_cycles: Option<Option<u64>>,
    host_done: u64,
    /// The last instruction to issue, and the cycles that the next will be charged.
    pub(crate) last: usize,
    uncharged: u64,
    traffic: Vec<Traffic>,
    pub(crate) fault: Option<Fault>,
}

impl<'a> Front<'a> {
    pub(crate) fn new(
        machine: &Machine,
        program: &'a [Instruction],
        entry: Entry,
        limits: Limits,
        sequencer: Sequencer,
        shadow: Shadow<'a>,
    ) -> Self {
        let own_bytes = Traffic { dram_read_bytes: INSTRUCTION_BYTES as u64, ..Traffic::default() };
        let host = Host::of(machine);
        Self {
            program,
            limits,
            sequencer,
            shadow,
            loops: Loops::new(Entry { instructions: program.len() as u32, ..entry }),
            pending: VecDeque::new(),
            word: None,
            decoded: None,
            resolved: None,
            checking: 0,
            registers_ready: host.submission + machine.core.latencies.start,
            result_ready: 0,
            stopped: false,
            host_cycles: None,
            host_done: host.submission,
            host,
            last: 0,
            uncharged: 0,
            traffic: vec![own_bytes; program.len()],
            fault: None,
        }
    }

    pub(crate) fn has_stopped(&self) -> bool {
        self.stopped
    }

    /// Gives this cycle to the oldest unfinished instruction, or else to the next to issue.
    #[inline]
    pub(crate) fn charge(&mut self, oldest: Option<usize>) {
        *oldest.map_or(&mut self.uncharged, |index| &mut self.traffic[index].cycles) += 1;
    }

    pub(crate) fn into_traffic(mut self) -> Vec<Traffic> {
        if let Some(last) = self.traffic.get_mut(self.last) {
            last.cycles += self.uncharged;
        }
        self.traffic
    }

    #[inline]
    pub(crate) fn step(
        &mut self,
        core: &mut Core,
        queues: &mut Queues,
        port: &mut ReadPort,
        beat: Option<Beat>,
    ) -> Status {
        let mut status = Err(Wait::Idle);
        if core.now < self.host_done {
            status = Err(Wait::Host);
        } else if !self.stopped {
            self.loops.prefetch(core.machine, port);
            status = self.advance(core, queues);
        }
        self.loops.arrived_bytes += beat.map_or(0, |beat| beat.bytes);
        status
    }

    /// Registers are written in the resolve stage, which takes an instruction only when it is empty.
    #[inline]
    fn advance(&mut self, core: &mut Core, queues: &mut Queues) -> Status {
        let (now, stages) = (core.now, [self.word, self.decoded, self.resolved]);
        let checked = 1 << (core.latencies.check - 1);
        let status = if self.checking & checked == 0 { Ok(()) } else { self.issue(core, queues) };
        if status.is_err() && stages.iter().all(Option::is_some) {
            return status;
        }
        let (empty, finished) = (stages == [None; 3] && self.checking == 0, self.loops.is_finished());
        self.stopped = empty && finished;

        let resolves = self.resolved.is_none() && now >= self.registers_ready;
        if status.is_ok() {
            let executed = self.resolved.take_if(|_| now >= self.result_ready);
            match executed {
                Some(Kind::Read) => self.registers_ready = u64::MAX,
                Some(Kind::Loop(turns, length)) => self.loops.enter(turns.into(), length.into()),
                Some(Kind::Plain | Kind::Multiply | Kind::Index) | None => {}
            }
            let entering = executed.is_some_and(|kind| kind != Kind::Index);
            self.checking = (self.checking & !checked) << 1 | u64::from(entering);
        }
        if resolves {
            self.resolved = self.decoded.take();
            self.result_ready =
                now + if self.resolved == Some(Kind::Multiply) { core.latencies.scalar_multiply } else { 1 };
        }
        self.decoded = self.decoded.or_else(|| self.word.take());
        // Nothing is read past a loop until its count is known.
        if self.word.is_none() && !finished && !stages.iter().any(|kind| matches!(kind, Some(Kind::Loop(..))))
        {
            match self.loops.end_body() {
                Some(goes_round) => self.word = goes_round.then_some(Kind::Index),
                None if self.loops.read() => self.word = self.carry_out(),
                None if empty => return Err(Wait::Memory),
                None => {}
            }
        }
        status
    }

    fn carry_out(&mut self) -> Option<Kind> {
        let index = self.sequencer.advance()?;
        let op =
            self.sequencer.issue(&self.program[index].op).and_then(|op| op.check(&self.limits).map(|()| op));
        let op = op.inspect_err(|&code| self.fault = Some(Fault { code, index })).ok()?;
        self.shadow.follow(index, &op);
        self.pending.push_back((index, op.unit(), op));
        Some(if let Op::Read(read) = op {
            self.sequencer.set(read.dst, self.shadow.word(read.src.index()).into());
            Kind::Read
        } else if let Op::Loop(repeat) = op {
            Kind::Loop(repeat.count.get() as u32, repeat.length)
        } else if matches!(op, Op::Scalar(scalar) if scalar.function == ScalarFn::Mul) {
            Kind::Multiply
        } else {
            Kind::Plain
        })
    }

    #[inline]
    fn issue(&mut self, core: &mut Core, queues: &mut Queues) -> Status {
        let &(index, unit, _) = self.pending.front().ok_or(Wait::Idle)?;
        match unit {
            Some(unit)
                if core.semaphores.outstanding(unit) >= core.machine.core.sequencer.queue_instructions =>
            {
                return Err(Wait::BackPressure);
            }
            Some(Unit::Matrix) => self.await_host(core)?,
            Some(_) => {}
            None => core.semaphores.pass(&core.semaphores.thresholds(self.program[index].waits))?,
        }
        let (.., op) = self.pending.pop_front().ok_or(Wait::Idle)?;
        self.dispatch(core, queues, index, &op);
        Ok(())
    }

    /// A product that costs the host anything waits for the matrix unit to be idle, and then for the host.
    fn await_host(&mut self, core: &Core) -> Status {
        let asked = *self.host_cycles.get_or_insert_with(|| {
            match cost(&self.pending[0].2, core.machine, self.limits.dram) {
                Cost::Matrix { product, .. } => self.host.tasks(product.tasks),
                Cost::Sequencer | Cost::Load(_) | Cost::Vector(_) | Cost::Store(_) => None,
            }
        });
        match asked {
            Some(_) if core.semaphores.outstanding(Unit::Matrix) > 0 => Err(Wait::Semaphore(Unit::Matrix)),
            Some(cycles @ 1..) => {
                (self.host_cycles, self.host_done) = (Some(None), core.now + cycles);
                Err(Wait::Host)
            }
            Some(0) | None => {
                self.host_cycles = None;
                Ok(())
            }
        }
    }

    fn dispatch(&mut self, core: &mut Core, queues: &mut Queues, index: usize, op: &Op) {
        let ticket = |waits| Ticket {
            index,
            thresholds: core.semaphores.thresholds(waits),
            from: core.now + core.latencies.queue,
        };
        let (own, traffic) = (ticket(self.program[index].waits), &mut self.traffic[index]);
        let cost = cost(op, core.machine, self.limits.dram);
        match cost {
            Cost::Sequencer => {}
            Cost::Load(runs) => queues.load.push(own, runs),
            Cost::Matrix { fetch, product, fetch_waits } => {
                queues.fetch.push(ticket(fetch_waits), (fetch, product));
                queues.matrix.push(own, product);
            }
            Cost::Vector(steps) => queues.vector.push(own, steps),
            Cost::Store(stored) => queues.store.push(own, stored),
        }
        *traffic += cost.traffic(core.machine);
        traffic.cycles += std::mem::take(&mut self.uncharged);
        self.last = index;
        if let Some(unit) = op.unit() {
            core.semaphores.issued[unit as usize] += 1;
            queues.outstanding[unit as usize].push_back((core.now, index));
        } else if let Op::Read(_) = op {
            claim(&mut core.reads);
            self.registers_ready = core.now + core.latencies.read;
        }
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
