//! The vector unit. It has the last claim on the scratchpad's ports, and stalls when it cannot get one.

use millstream_isa::Unit;

use super::Core;
use crate::cost::Steps;
use crate::queue::{Queue, Status};
use crate::{Lane, Wait};

/// Accesses that are spread evenly over an instruction's cycles.
#[derive(Default)]
struct Demand {
    /// In units of one access ÷ the instruction's cycles.
    credit: u64,
    /// What the present step still needs.
    owed: u64,
}

impl Demand {
    #[inline]
    fn begin_step(&mut self, accesses: u64, cycles: u64) {
        self.credit += accesses;
        while self.credit >= cycles {
            (self.credit, self.owed) = (self.credit - cycles, self.owed + 1);
        }
    }

    #[inline]
    fn pay(&mut self, ports: u64) {
        self.owed = self.owed.saturating_sub(ports);
    }
}

struct Running {
    index: usize,
    start: u64,
    steps: Steps,
    left: u64,
    reads: Demand,
    writes: Demand,
}

#[derive(Default)]
pub(crate) struct Vector {
    running: Option<Running>,
}

impl Vector {
    #[inline]
    pub(crate) fn step(&mut self, core: &mut Core, queue: &mut Queue<Steps>) -> Status {
        let running = match &mut self.running {
            Some(running) => running,
            empty => {
                let (index, steps) = queue.start(core.now, &core.semaphores)?;
                if steps.cycles == 0 {
                    core.complete_in(Unit::Vector, 1);
                    return Ok(());
                }
                empty.insert(Running {
                    index,
                    start: core.now,
                    steps,
                    left: steps.cycles,
                    reads: Demand::default(),
                    writes: Demand::default(),
                })
            }
        };
        let Running { index, start, steps, left, reads, writes } = running;
        if reads.owed + writes.owed == 0 {
            reads.begin_step(steps.reads, steps.cycles);
            writes.begin_step(steps.writes, steps.cycles);
        }
        reads.pay(core.reads);
        writes.pay(core.writes);
        if reads.owed + writes.owed > 0 {
            return Err(Wait::ScratchpadPort);
        }
        *left -= 1;
        if *left == 0 {
            core.record(Lane::Unit(Unit::Vector), *index, *start);
            core.complete_in(Unit::Vector, steps.latency);
            self.running = None;
        }
        Ok(())
    }
}
