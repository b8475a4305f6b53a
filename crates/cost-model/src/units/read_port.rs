//! The port through which instructions, loads and weights are read: a request and a beat each cycle, each
//! through a register.

use std::collections::VecDeque;

use millstream_isa::Machine;

use super::Float;
use crate::cost::{PORT_REGISTERS, load_beat_bytes};
use crate::{Component, MemoryPort};

/// Who a burst is for.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Client {
    Instructions,
    Load,
    Fetch,
}

impl Client {
    pub(crate) fn component(self) -> Component {
        match self {
            Self::Instructions => Component::Sequencer,
            Self::Load => Component::LOAD,
            Self::Fetch => Component::Fetch,
        }
    }
}

#[derive(Clone, Copy, PartialEq, Hash)]
pub(crate) struct Beat {
    pub(crate) client: Client,
    pub(crate) bytes: u64,
    pub(crate) ends_burst: bool,
}

#[derive(Clone, Default, PartialEq, Hash)]
pub(crate) struct ReadPort {
    /// Bursts that have been asked for, with the bytes still to come.
    bursts: VecDeque<(Client, u64)>,
    /// The address and length of a burst that the memory has not accepted yet, and its load on DRAM.
    offered: Option<(u64, u64, Float)>,
    arrived: Option<Beat>,
    /// It can take a request in this cycle.
    open: bool,
}

impl ReadPort {
    /// Asks for a burst, unless another has been asked for in this cycle or the memory is full.
    #[inline]
    pub(crate) fn request(&mut self, client: Client, (address, bytes): (u64, u64), load: f64) -> bool {
        let granted = std::mem::take(&mut self.open);
        if granted {
            self.bursts.push_back((client, bytes));
            self.offered = Some((address, bytes, Float(load)));
        }
        granted
    }

    pub(crate) fn is_open(&self) -> bool {
        self.open
    }

    pub(crate) fn is_idle(&self) -> bool {
        self.bursts.is_empty() && self.arrived.is_none()
    }

    /// Deals with the memory for one cycle, and gives the beat that it sent in the last.
    #[inline]
    pub(crate) fn clock(
        &mut self,
        memory: &mut impl MemoryPort,
        now: u64,
        machine: &Machine,
    ) -> Option<Beat> {
        let beat = self.arrived.take();
        let held = self.bursts.len() + usize::from(beat.is_some_and(|beat| beat.ends_burst));
        if let Some((client, left)) = self.bursts.front_mut().filter(|_| memory.read_ready(now)) {
            let width = match client {
                Client::Load => load_beat_bytes(machine),
                Client::Instructions | Client::Fetch => machine.core.port.read_bytes_per_cycle,
            };
            let bytes = width.min(*left);
            *left -= bytes;
            self.arrived = Some(Beat { client: *client, bytes, ends_burst: *left == 0 });
            if *left == 0 {
                self.bursts.pop_front();
                memory.finish_read();
            }
        }
        self.offered.take_if(|&mut (address, bytes, load)| memory.read_weighted(now, address, bytes, load.0));
        self.open = self.has_room(held, machine);
        beat
    }

    /// It has room for the bursts that the memory holds, and for one in each register.
    fn has_room(&self, held: usize, machine: &Machine) -> bool {
        self.offered.is_none() && (held as u64) < machine.core.port.bursts_in_flight + PORT_REGISTERS
    }

    /// The first cycle from `now` in which it may do anything, if the last cycle brought no request. If a component
    /// awaits it, being open counts as that.
    pub(crate) fn next_change(
        &self,
        memory: &impl MemoryPort,
        now: u64,
        machine: &Machine,
        is_awaited: bool,
    ) -> u64 {
        if self.arrived.is_some() || is_awaited && self.has_room(self.bursts.len(), machine) {
            now
        } else if self.bursts.is_empty() {
            u64::MAX
        } else {
            memory.next_read_change(now)
        }
    }
}
