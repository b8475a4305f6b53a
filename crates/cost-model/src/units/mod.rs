//! The components, each stepped once a cycle unless it sleeps, and what they share.

mod drain;
mod fetch;
mod load;
mod matrix;
mod program_counter;
mod queue;
mod read_port;
mod sequencer;
mod sleep;
mod store;
mod stream_buffer;
mod vector;

use std::hash::{Hash, Hasher};

use fetch::Fetch;
use load::Load;
use matrix::Matrix;
use millstream_isa::machine::Latencies;
use millstream_isa::{Entry, Machine, Unit};
pub(crate) use queue::{Backlogs, Status};
use queue::{Queues, Semaphores};
pub(crate) use read_port::Client;
use read_port::{Beat, ReadPort};
use sequencer::Front;
pub(crate) use sequencer::{Decoded, Instructions};
use sleep::Alarm;
pub(crate) use sleep::Sleepers;
use store::Store;
pub(crate) use stream_buffer::StreamBuffer;
use vector::Vector;

use crate::Component;
use crate::cost::Runs;

/// All that the core keeps from one cycle to the next.
#[derive(Clone, PartialEq, Hash)]
pub(crate) struct Hardware {
    pub(crate) semaphores: Semaphores,
    pub(crate) stream: StreamBuffer,
    pub(crate) queues: Queues,
    pub(crate) port: ReadPort,
    pub(crate) front: Front,
    pub(crate) load: Load,
    pub(crate) fetch: Fetch,
    pub(crate) matrix: Matrix,
    pub(crate) vector: Vector,
    pub(crate) store: Store,
}

impl Hardware {
    pub(crate) fn new(machine: &Machine) -> Self {
        Self {
            semaphores: Semaphores::default(),
            stream: StreamBuffer::new(machine),
            queues: Queues::default(),
            port: ReadPort::default(),
            front: Front::new(machine),
            load: Load::default(),
            fetch: Fetch::default(),
            matrix: Matrix::default(),
            vector: Vector::default(),
            store: Store::default(),
        }
    }

    /// Makes `now` cycle 0, and counts instructions from those that still matter, so that a state which recurs is equal.
    /// Gives the place in the program that is called 0 from now on.
    pub(crate) fn rebase(&mut self, now: u64) -> u32 {
        let Self { semaphores, stream, queues, front, matrix, vector, store, port: _, load: _, fetch: _ } =
            self;
        queues.rebase(now, semaphores);
        semaphores.rebase();
        stream.rebase(now);
        matrix.rebase(now);
        vector.rebase(now);
        store.rebase(now);
        front.rebase(now)
    }

    /// About how much of the host's memory it takes. Only the queues can be long.
    pub(crate) fn bytes(&self) -> usize {
        4 * size_of::<Self>() + self.queues.bytes()
    }
}

/// Counts from another origin. What lies before that is only ever asked whether it has passed.
fn rebase(count: &mut u64, origin: u64) {
    *count = count.saturating_sub(origin);
}

/// A float in the hardware's state. It is equal only to the same bits.
#[derive(Clone, Copy, Default)]
struct Float(f64);

impl PartialEq for Float {
    fn eq(&self, other: &Self) -> bool {
        self.0.to_bits() == other.0.to_bits()
    }
}

impl Hash for Float {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.to_bits().hash(state);
    }
}

/// What the hardware tells of its work. Each is about the oldest instruction that has not come so far.
#[derive(Clone, Copy)]
pub(crate) enum Mark {
    Issue,
    Start(Component),
    /// The component takes an instruction that has no work for it.
    Pass(Component),
    /// The component makes its last step.
    End(Component),
    Complete(Unit),
}

/// What all components see in a cycle.
pub(crate) struct Core<'a> {
    pub(crate) machine: &'a Machine,
    pub(crate) latencies: &'a Latencies,
    pub(crate) entry: Entry,
    pub(crate) now: u64,
    pub(crate) semaphores: &'a mut Semaphores,
    pub(crate) stream: &'a mut StreamBuffer,
    /// The scratchpad's ports that are still free in this cycle.
    pub(crate) reads: u64,
    pub(crate) writes: u64,
    /// A bit for each unit that completes an instruction in this cycle.
    pub(crate) completing: u8,
    pub(crate) sleepers: Sleepers,
    pub(crate) marks: Vec<(u64, Mark)>,
}

impl Core<'_> {
    pub(crate) fn mark(&mut self, mark: Mark) {
        self.marks.push((self.now, mark));
    }

    /// The unit's semaphore counts its oldest instruction from the next cycle.
    fn complete(&mut self, unit: Unit) {
        self.completing |= 1 << unit as u8;
    }

    /// The component promises that its next steps would change nothing and give this step's status, until the alarm.
    #[inline]
    fn sleep(&mut self, component: Component, alarm: Alarm) {
        self.sleepers.sleep(component, alarm, self.now);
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
#[derive(Clone, Copy, PartialEq, Hash)]
struct Cursor {
    runs: Runs,
    bytes_left: u64,
    pass: u64,
    run: u64,
    offset: u64,
}

impl Cursor {
    fn new(runs: Runs) -> Self {
        Self { runs, bytes_left: runs.total_bytes(), pass: 0, run: 0, offset: 0 }
    }

    /// The address and length of the next piece, which stays within its run.
    #[inline]
    fn piece(&self, machine: &Machine) -> (u64, u64) {
        let Runs { address, stride, pass_stride, bytes, .. } = self.runs;
        let address = address + self.pass * pass_stride + self.run * stride + self.offset;
        (address, self.runs.piece_bytes(machine).min(bytes - self.offset))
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
