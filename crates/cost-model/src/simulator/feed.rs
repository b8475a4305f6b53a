//! The instructions that a program executes, in order. No register or route depends on time, so the feed can run ahead
//! of the hardware.

use std::collections::VecDeque;

use millstream_isa::access::Limits;
use millstream_isa::{Arguments, DramLayout, Fault, Instruction, Machine, Op, Sequencer};

use crate::closed_form::traffic;
use crate::cost::{Cost, Kind, cost};
use crate::host::Host;
use crate::routes::Shadow;
use crate::units::{Backlogs, Decoded, Instructions};
use crate::{Component, Router, Traffic};

/// An executed instruction, with what only the accounts need.
pub(super) struct Executed {
    pub(super) decoded: Decoded,
    pub(super) index: usize,
    pub(super) traffic: Traffic,
}

/// What the hardware has looked at in a stretch.
pub(super) struct Inputs {
    instructions: Vec<Decoded>,
    /// By the components' numbers.
    costs: [Vec<Cost>; Component::ALL.len()],
}

impl Inputs {
    pub(super) fn bytes(&self) -> usize {
        size_of_val(&*self.instructions) + self.costs.iter().map(Vec::len).sum::<usize>() * size_of::<Cost>()
    }
}

pub(super) struct Feed<'a> {
    machine: &'a Machine,
    program: &'a [Instruction],
    limits: Limits,
    sequencer: Sequencer,
    shadow: Shadow<'a>,
    host: Host,
    keeps_addresses: bool,
    /// The index of the next instruction to execute, if there is one.
    next: Option<usize>,
    /// Those that the ledger has yet to hear of, and how many of them the hardware has taken.
    executed: VecDeque<Executed>,
    taken: usize,
    pub(super) backlogs: Backlogs,
    /// Of the instruction after those, and the same once the hardware has come to it.
    fault_ahead: Option<Fault>,
    fault: Option<Fault>,
}

impl<'a> Feed<'a> {
    pub(super) fn new(
        machine: &'a Machine,
        program: &'a [Instruction],
        dram: DramLayout,
        arguments: &Arguments,
        router: &'a mut dyn Router,
    ) -> Self {
        let loop_buffer = machine.core.sequencer.loop_buffer_instructions as usize;
        let mut sequencer = Sequencer::new(program.len(), loop_buffer, arguments);
        Self {
            machine,
            program,
            limits: Limits { scratchpad_bytes: machine.core.scratchpad.bytes, dram },
            next: sequencer.advance(),
            sequencer,
            shadow: Shadow::new(machine.core.scratchpad.bytes, router),
            host: Host::of(machine),
            keeps_addresses: true,
            executed: VecDeque::new(),
            taken: 0,
            backlogs: Backlogs::default(),
            fault_ahead: None,
            fault: None,
        }
    }

    /// For a memory that never looks at an address. Work that differs only in where its data lies is then equal.
    pub(super) fn drop_addresses(&mut self) {
        self.keeps_addresses = false;
    }

    #[inline]
    pub(super) fn fault(&self) -> Option<Fault> {
        self.fault
    }

    /// How many instructions the sequencer has taken in this stretch.
    pub(super) fn taken(&self) -> usize {
        self.taken
    }

    /// Of this stretch.
    pub(super) fn inputs(&self) -> Inputs {
        Inputs {
            instructions: self.executed.range(..self.taken).map(|executed| executed.decoded).collect(),
            costs: self
                .backlogs
                .each_ref()
                .map(|backlog| backlog.costs.range(..backlog.seen).copied().collect()),
        }
    }

    /// Whether the next stretch would find these.
    pub(super) fn continues_with(&mut self, inputs: &Inputs) -> bool {
        let mut instructions = inputs.instructions.iter().enumerate();
        instructions.all(|(place, decoded)| self.peek(place) == Some(decoded))
            && self
                .backlogs
                .iter()
                .zip(&inputs.costs)
                .all(|(backlog, costs)| backlog.costs.iter().take(costs.len()).eq(costs))
    }

    /// Ends a stretch in which the sequencer took so many instructions, and each component started so many.
    pub(super) fn retire(
        &mut self,
        taken: usize,
        started: [usize; Component::ALL.len()],
    ) -> impl Iterator<Item = Executed> {
        for (backlog, started) in self.backlogs.iter_mut().zip(started) {
            backlog.costs.drain(..started);
            (backlog.seen, backlog.started) = (0, 0);
        }
        self.taken = 0;
        self.executed.drain(..taken)
    }

    fn peek(&mut self, place: usize) -> Option<&Decoded> {
        while self.executed.len() <= place {
            let index = self.next.take()?;
            self.fault_ahead = self.execute(index).err();
        }
        Some(&self.executed[place].decoded)
    }

    fn execute(&mut self, index: usize) -> Result<(), Fault> {
        let Instruction { op, waits } = &self.program[index];
        let op = self.sequencer.issue(op).map_err(|code| Fault { code, index })?;
        op.check(&self.limits).map_err(|code| Fault { code, index })?;
        self.shadow.follow(index, &op);
        if let Op::Read(read) = op {
            self.sequencer.set(read.dst, self.shadow.read(read.src.index()).into());
        }
        let kind = Kind::of(&op);
        let mut cost = cost(&op, self.machine, self.limits.dram);
        if !self.keeps_addresses {
            cost.drop_addresses(self.machine);
        }
        let (fetch_waits, host_cycles) = match cost {
            Cost::Matrix { product, fetch_waits, .. } => (Some(fetch_waits), self.host.tasks(product.tasks)),
            Cost::Sequencer | Cost::Load(_) | Cost::Vector(_) | Cost::Store(_) => (None, None),
        };
        for component in cost.components() {
            self.backlogs[component.number()].costs.push_back(cost);
        }
        self.next = self.sequencer.advance();
        let successor = self.next.unwrap_or(self.program.len()) as i64 - index as i64;
        self.executed.push_back(Executed {
            index,
            traffic: traffic(&op, &cost, self.machine),
            decoded: Decoded { kind, waits: *waits, unit: op.unit(), fetch_waits, host_cycles, successor },
        });
        Ok(())
    }
}

impl Instructions for Feed<'_> {
    fn take(&mut self) -> Option<Decoded> {
        let decoded = self.peek(self.taken).copied();
        match decoded {
            Some(_) => self.taken += 1,
            None => self.fault = self.fault_ahead,
        }
        decoded
    }
}
