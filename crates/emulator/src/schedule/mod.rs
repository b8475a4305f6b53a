//! Groups a program's operations into stages, each of which the threads share with one fork and one join.
//!
//! A stage starts with a prelude of small operations, which the calling thread does. Then come three kinds of work,
//! none of which touches what another writes:
//!
//! - [products], which are cut into combs or runs of tiles;
//! - a [chain] of operations whose rows do not depend on each other, which is cut into bands of rows;
//! - small operations on the side, which are one task.
//!
//! Only addresses decide this, so the result is that of program order.

mod chain;
mod cost;
mod footprint;
mod products;

use std::ops::Range;

use millstream_isa::Op;
use millstream_isa::access::Limits;

use self::chain::Chain;
use self::footprint::{Footprint, keep_touches};
use self::products::Products;
use crate::backend::Backend;
use crate::memory::Memory;
use crate::part::Part;
use crate::pool::{Pool, Tasks};
use crate::prefetch::ReadAhead;

/// Bounds a stage's buffers, and the time until a cancelled program stops.
const MOST_OPERATIONS: usize = 1024;
/// What an idle worker reads ahead. It must fit the cache beside the scratchpad's busy part.
const READ_AHEAD_BYTES: usize = 384 << 10;

pub(crate) struct Stage {
    threads: usize,
    operations: usize,
    prelude: Vec<Op>,
    /// What follows the prelude, as long as it is too little to share.
    slight: Vec<Op>,
    side: Vec<Op>,
    side_footprint: Footprint,
    chain: Chain,
    products: Products,
    /// Of all but the prelude.
    cycles: usize,
}

impl Stage {
    pub(crate) fn new(threads: usize) -> Self {
        Self {
            threads,
            operations: 0,
            prelude: Vec::new(),
            slight: Vec::new(),
            side: Vec::new(),
            side_footprint: Footprint::default(),
            chain: Chain::default(),
            products: Products::default(),
            cycles: 0,
        }
    }

    pub(crate) fn clear(&mut self) {
        self.operations = 0;
        self.prelude.clear();
        self.clear_shared();
    }

    fn clear_shared(&mut self) {
        self.slight.clear();
        self.side.clear();
        self.side_footprint.clear();
        self.chain.clear();
        self.products.clear();
        self.cycles = 0;
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.operations == 0
    }

    /// Takes the next operation of the program if it can, as an empty stage always does. It must have a kernel, have
    /// passed its checks, and not be empty.
    pub(crate) fn admit(&mut self, op: &Op, limits: &Limits) -> bool {
        if self.operations == MOST_OPERATIONS {
            return false;
        }
        let cycles = cost::cycles(op);
        if self.cycles == 0 && !cost::is_worth_cutting(op, cycles) {
            self.prelude.push(*op);
        } else if self.place(op, cycles, limits) {
            self.cycles += cycles;
            if self.is_slight() {
                self.slight.push(*op);
            }
        } else if self.is_slight() {
            // A stage of its own would hide the next weights from the workers, who could read them meanwhile.
            self.prelude.append(&mut self.slight);
            self.clear_shared();
            return self.admit(op, limits);
        } else {
            return false;
        }
        self.operations += 1;
        true
    }

    /// Whether the calling thread would do all of it.
    fn is_slight(&self) -> bool {
        self.cycles < 2 * cost::CYCLES_PER_THREAD
    }

    fn place(&mut self, op: &Op, cycles: usize, limits: &Limits) -> bool {
        let mut touches = op.accesses();
        keep_touches(&mut touches, limits);
        if self.products.footprint.conflicts(&touches) {
            return false;
        }
        let is_large = cost::is_worth_cutting(op, cycles);
        let follows_side = self.side_footprint.conflicts(&touches);
        if let Op::MatMul(product) = op
            && is_large
            && !chain::suits(product, limits)
        {
            let is_independent = !follows_side && !self.chain.footprint.conflicts(&touches);
            if is_independent {
                self.products.push(product, &touches, cycles, self.threads);
            }
            return is_independent;
        }
        if !follows_side
            && (is_large || !self.chain.is_empty())
            && self.chain.admit(op, &touches, cycles, limits)
        {
            return true;
        }
        // A large operation goes here only if it cannot be cut, and is the first.
        let fits_side = (!is_large || self.cycles == 0) && !self.chain.footprint.conflicts(&touches);
        if fits_side {
            self.side.push(*op);
            self.side_footprint.add(&touches);
        }
        fits_side
    }

    /// The numbers of the chain's tasks. The side's task comes before them, and those of the products after.
    fn bands(&self) -> Range<usize> {
        let first = usize::from(!self.side.is_empty());
        first..first + self.chain.bands(self.threads)
    }

    fn tasks(&self) -> usize {
        self.bands().end + self.products.tasks()
    }

    /// How many threads take part.
    fn seats(&self, most: usize) -> usize {
        (self.cycles / cost::CYCLES_PER_THREAD).min(self.tasks()).clamp(1, most)
    }

    /// The weights that a seat will start with.
    fn first_weights(&self, seat: usize, most_seats: usize, memory: Memory) -> Option<ReadAhead> {
        let seats = self.seats(most_seats);
        let task = Tasks::first(self.tasks(), seats, seat).saturating_sub(self.bands().end);
        let bytes = READ_AHEAD_BYTES.min(self.products.weight_bytes() / seats);
        (task < self.products.tasks()).then(|| self.products.weights_from(task, bytes, memory))
    }

    /// Does the stage's work, and has the calling thread do `errand` once, while the others are busy.
    ///
    /// # Safety
    /// The operations must have passed their checks against `memory`.
    pub(crate) unsafe fn run(
        &self,
        backend: &dyn Backend,
        memory: Memory,
        pool: &mut Pool,
        next: &Self,
        errand: &mut dyn FnMut(),
    ) {
        // SAFETY: the caller's promise; the prelude runs alone, and nothing beside the side conflicts with it.
        let execute = |op: &Op| unsafe { backend.execute(op, Part::whole(op), memory) };
        let (bands, most_seats) = (self.bands(), pool.threads());
        let mut wanted = self.first_weights(0, most_seats, memory).unwrap_or_default();
        for op in &self.prelude {
            execute(op);
            wanted.step();
        }
        let job = |tasks: Tasks| {
            let upcoming = next.first_weights(tasks.seat(), most_seats, memory);
            for (task, following) in tasks {
                if task < bands.start {
                    self.side.iter().for_each(execute);
                } else if task < bands.end {
                    // SAFETY: the caller's promise, and no two tasks conflict.
                    unsafe { self.chain.run(task - bands.start, bands.len(), backend, memory) };
                } else {
                    let ahead = match (following.and_then(|task| task.checked_sub(bands.end)), upcoming) {
                        (Some(following), _) => self.products.weights(following, memory),
                        (None, Some(upcoming)) => upcoming.streams,
                        (None, None) => self.products.weights(task - bands.end, memory),
                    };
                    // SAFETY: as above.
                    unsafe { self.products.run(task - bands.end, backend, memory, ahead) };
                }
            }
            upcoming.unwrap_or_default()
        };
        pool.run(self.tasks(), self.seats(most_seats), &job, errand);
    }
}
