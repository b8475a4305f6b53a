//! The components, each stepped once a cycle, and what they share.

mod drain;
mod fetch;
mod load;
mod loops;
mod matrix;
mod read_port;
mod sequencer;
mod store;
mod stream_buffer;
mod vector;

pub(crate) use drain::Drain;
pub(crate) use fetch::Fetch;
pub(crate) use load::Load;
pub(crate) use matrix::Matrix;
use millstream_isa::machine::Latencies;
use millstream_isa::{Machine, Unit};
pub(crate) use read_port::{Beat, Client, ReadPort};
pub(crate) use sequencer::{Front, Queues};
pub(crate) use store::Store;
pub(crate) use stream_buffer::StreamBuffer;
pub(crate) use vector::Vector;

use crate::cost::{Runs, port_bytes};
use crate::queue::Semaphores;
use crate::{Component, Event};

/// The state that all components see.
pub(crate) struct Core<'a> {
    pub(crate) machine: &'a Machine,
    pub(crate) latencies: &'a Latencies,
    pub(crate) now: u64,
    pub(crate) semaphores: Semaphores,
    /// The scratchpad's ports that are still free in this cycle.
    pub(crate) reads: u64,
    pub(crate) writes: u64,
    pub(crate) stream: StreamBuffer,
    /// Products whose fetch has passed its waits, and that have not started.
    pub(crate) fetched: u64,
    /// A bit for each unit that completes an instruction in this cycle.
    pub(crate) completing: u8,
    pub(crate) trace: Option<&'a mut dyn FnMut(Event)>,
}

impl Core<'_> {
    /// Notes that a component's work on an instruction, begun at `start`, ends with this cycle.
    pub(crate) fn record(&mut self, component: Component, index: usize, start: u64) {
        if let Some(trace) = &mut self.trace {
            trace(Event { component, index, start, end: self.now + 1 });
        }
    }

    /// The unit's semaphore counts its oldest instruction from the next cycle.
    pub(crate) fn complete(&mut self, unit: Unit) {
        self.completing |= 1 << unit as u8;
    }
}

/// Takes one of a kind of port, if any is free.
#[inline]
fn claim(ports: &mut u64) -> bool {
    let free = *ports > 0;
    *ports -= u64::from(free);
    free
}

/// An instruction's way through its runs, a piece at a time.
#[derive(Clone, Copy)]
struct Cursor {
    index: usize,
    start: u64,
    runs: Runs,
    bytes_left: u64,
    pass: u64,
    run: u64,
    offset: u64,
}

impl Cursor {
    fn new((index, runs): (usize, Runs), start: u64) -> Self {
        Self { index, start, runs, bytes_left: runs.total_bytes(), pass: 0, run: 0, offset: 0 }
    }

    /// The address and length of the next piece, which stays within its run: a burst of DRAM, or one access to the
    /// scratchpad.
    #[inline]
    fn piece(&self, machine: &Machine) -> (u64, u64) {
        let Runs { address, stride, pass_stride, bytes, in_dram, .. } = self.runs;
        let address = address + self.pass * pass_stride + self.run * stride + self.offset;
        let burst = machine.core.port.burst_bytes;
        let most = if in_dram { burst } else { burst.min(port_bytes(machine)) };
        (address, most.min(bytes - self.offset))
    }

    #[inline]
    fn advance(&mut self, bytes: u64) {
        self.bytes_left -= bytes;
        self.offset += bytes;
        if self.offset == self.runs.bytes {
            (self.run, self.offset) = (self.run + 1, 0);
            if self.run == self.runs.count {
                (self.pass, self.run) = (self.pass + 1, 0);
                if self.pass == self.runs.passes {
                    self.pass = 0;
                }
            }
        }
    }

    fn is_between_passes(&self) -> bool {
        self.run + self.offset == 0
    }
}
