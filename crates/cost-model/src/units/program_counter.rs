//! The program counter, the running loops, and the buffer that instructions are prefetched into.

use std::ops::Range;

use millstream_isa::{Entry, INSTRUCTION_BYTES, Machine};

use super::{Client, Core, ReadPort};
use crate::cost::burst_instructions;

const INSTRUCTION: u64 = INSTRUCTION_BYTES as u64;

/// What became of a cycle's request for instructions.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Prefetch {
    NotDue,
    Refused,
    /// It became due, or was granted.
    Moved,
}

#[derive(Clone, Default, PartialEq, Hash)]
pub(super) struct ProgramCounter {
    /// The bodies of the running loops. The outermost is first.
    bodies: Vec<Range<u64>>,
    next: u64,
    /// The instruction that is executed after the last one read. It stands in for the loops' counts, so that one turn's
    /// state can equal another's.
    successor: u64,
    requested: u64,
    /// The next burst was found to be due in an earlier cycle.
    is_asking: bool,
    pub(super) arrived_bytes: u64,
}

impl ProgramCounter {
    pub(super) fn is_finished(&self, entry: Entry) -> bool {
        self.bodies.is_empty() && self.next == u64::from(entry.instructions)
    }

    /// The next instruction, and the loops that it is in.
    pub(super) fn place(&self) -> (u64, usize) {
        (self.next, self.bodies.len())
    }

    /// The first instruction that must stay in the buffer. The body of the outermost loop does.
    fn first_kept(&self) -> u64 {
        self.bodies.first().map_or(self.next, |outermost| outermost.start)
    }

    pub(super) fn prefetch(&mut self, core: &Core, port: &mut ReadPort) -> Prefetch {
        let unrequested = u64::from(core.entry.instructions) - self.requested;
        if !self.is_asking {
            let wanted_until = self.first_kept() + core.machine.core.sequencer.loop_buffer_instructions;
            self.is_asking = unrequested > 0 && self.requested < wanted_until;
            return if self.is_asking { Prefetch::Moved } else { Prefetch::NotDue };
        }
        let count = unrequested.min(burst_instructions(core.machine));
        let address = core.entry.address + self.requested * INSTRUCTION;
        if !port.request(Client::Instructions, (address, count * INSTRUCTION), 1.0) {
            return Prefetch::Refused;
        }
        self.requested += count;
        self.is_asking = false;
        Prefetch::Moved
    }

    /// At the end of a body, goes round or leaves, and says whether it went round.
    pub(super) fn end_body(&mut self) -> Option<bool> {
        let innermost = self.bodies.last().filter(|innermost| innermost.end == self.next)?;
        let goes_round = self.successor == innermost.start;
        if goes_round {
            self.next = innermost.start;
        } else {
            self.bodies.pop();
        }
        Some(goes_round)
    }

    /// Whether the next instruction is in the buffer.
    pub(super) fn has_arrived(&self) -> bool {
        (self.next + 1) * INSTRUCTION <= self.arrived_bytes
    }

    /// Moves past it. The one that is executed after it lies so much further on.
    pub(super) fn pass(&mut self, successor: i64) {
        self.successor = self.next.wrapping_add_signed(successor);
        self.next += 1;
    }

    /// Comes to a loop whose body is next.
    pub(super) fn enter(&mut self, length: u64, is_skipped: bool) {
        if is_skipped {
            self.next += length;
        } else {
            self.bodies.push(self.next..self.next + length);
        }
    }

    /// The program's length is compared only with `next`, outside any loop, and with a burst past `requested`. Neither of
    /// those ever goes back.
    pub(super) fn horizon(&self, machine: &Machine) -> u64 {
        (self.next + 1).max(self.requested + burst_instructions(machine))
    }

    /// Counts from the first instruction that still matters, and gives that.
    pub(super) fn rebase(&mut self) -> u32 {
        let origin = self.first_kept().min(self.arrived_bytes / INSTRUCTION);
        for body in &mut self.bodies {
            *body = body.start - origin..body.end - origin;
        }
        self.next -= origin;
        self.successor -= origin;
        self.requested -= origin;
        self.arrived_bytes -= origin * INSTRUCTION;
        origin as u32
    }
}
