//! The port through which instructions, loads and weights are read: a request and a beat each cycle.

use std::collections::VecDeque;

use millstream_isa::{Machine, MemoryPort};

use crate::cost::port_bytes;

/// Who a burst is for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Client {
    Instructions,
    Load,
    Fetch,
}

#[derive(Default)]
pub(crate) struct ReadPort {
    /// Bursts that have been asked for, with the bytes still to come.
    bursts: VecDeque<(Client, u64)>,
    /// The cycle after the last request.
    next_request: u64,
}

impl ReadPort {
    /// Asks for a burst, unless another has been asked for in this cycle or the memory is full.
    #[inline]
    pub(crate) fn request(
        &mut self,
        memory: &mut impl MemoryPort,
        now: u64,
        client: Client,
        (address, bytes): (u64, u64),
    ) -> bool {
        let accepted = self.next_request <= now && memory.read(now, address, bytes);
        if accepted {
            self.bursts.push_back((client, bytes));
            self.next_request = now + 1;
        }
        accepted
    }

    /// This cycle's beat, if there is one.
    #[inline]
    pub(crate) fn beat(
        &mut self,
        memory: &mut impl MemoryPort,
        now: u64,
        machine: &Machine,
    ) -> Option<(Client, u64)> {
        let (client, left) = self.bursts.front_mut().filter(|_| memory.read_ready(now))?;
        // A load goes straight into the scratchpad, so its beats are no wider than a port of that.
        let taken = if *client == Client::Load { port_bytes(machine).min(*left) } else { *left };
        let beat = (*client, taken.min(machine.memory.read_bytes_per_cycle));
        *left -= beat.1;
        if *left == 0 {
            self.bursts.pop_front();
            memory.finish_read();
        }
        Some(beat)
    }
}
