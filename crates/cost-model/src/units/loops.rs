//! The program counter, the running loops, and the buffer that instructions are prefetched into.

use millstream_isa::{Entry, INSTRUCTION_BYTES, Machine};

use super::{Client, ReadPort};

const INSTRUCTION: u64 = INSTRUCTION_BYTES as u64;

struct Running {
    body: std::ops::Range<u64>,
    turns_left: u64,
}

pub(crate) struct Loops {
    entry: Entry,
    /// The outermost is first.
    running: Vec<Running>,
    next: u64,
    requested: u64,
    pub(crate) arrived_bytes: u64,
}

impl Loops {
    pub(crate) fn new(entry: Entry) -> Self {
        Self { entry, running: Vec::new(), next: 0, requested: 0, arrived_bytes: 0 }
    }

    pub(crate) fn is_finished(&self) -> bool {
        self.running.is_empty() && self.next == u64::from(self.entry.instructions)
    }

    /// The body of the outermost loop stays in the buffer, whose size is a power of two.
    #[inline]
    pub(crate) fn prefetch(&mut self, machine: &Machine, port: &mut ReadPort) {
        let kept = self.running.first().map_or(self.next, |outermost| outermost.body.start);
        let room = kept + machine.core.sequencer.loop_buffer_instructions.max(4).next_power_of_two()
            - self.requested;
        let wanted = (u64::from(self.entry.instructions) - self.requested)
            .min(machine.core.port.burst_bytes / INSTRUCTION);
        // A short burst wastes the port, so it is asked for only when the sequencer would otherwise starve.
        let (count, due) = (wanted.min(room), room >= wanted || self.next >= self.requested);
        let address = self.entry.address + self.requested * INSTRUCTION;
        if due && count > 0 && port.request(Client::Instructions, (address, count * INSTRUCTION), 1.0) {
            self.requested += count;
        }
    }

    /// At the end of a body, goes round or leaves, and says whether it went round.
    pub(crate) fn end_body(&mut self) -> Option<bool> {
        let innermost = self.running.last_mut().filter(|innermost| innermost.body.end == self.next)?;
        innermost.turns_left -= 1;
        if innermost.turns_left == 0 {
            self.running.pop();
            return Some(false);
        }
        self.next = innermost.body.start;
        Some(true)
    }

    /// Moves past the next instruction, if it has arrived.
    pub(crate) fn read(&mut self) -> bool {
        let present = (self.next + 1) * INSTRUCTION <= self.arrived_bytes;
        self.next += u64::from(present);
        present
    }

    /// Enters a loop whose body is next.
    pub(crate) fn enter(&mut self, turns: u64, length: u64) {
        match turns {
            0 => self.next += length,
            _ => self.running.push(Running { body: self.next..self.next + length, turns_left: turns }),
        }
    }
}
