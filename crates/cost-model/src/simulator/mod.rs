//! The cycle simulator.
//!
//! The [`Feed`] carries a program out, which takes no simulated time. The [`Clock`] steps the hardware through those
//! instructions, a [`Stretch`] of cycles at a time, and the [`Ledger`] turns each stretch into the program's accounts.
//! The hardware's state holds nothing of those accounts, so it can recur, and a [`Simulator`] then reuses a stretch.

mod clock;
mod feed;
mod history;
mod ledger;
mod reuse;

pub(crate) use clock::STUCK_CYCLES;
use clock::{Clock, Stepping, Stretch};
use feed::Feed;
use ledger::Ledger;
use millstream_isa::{Arguments, DramLayout, Entry, Instruction, Machine};
pub use reuse::{Effort, Simulator};

use crate::units::Hardware;
use crate::{Event, MemoryPort, Router, Timing, TimingError};

/// One run of a program.
pub struct Run<'a> {
    /// The machine.
    pub machine: &'a Machine,
    /// The program's instructions.
    pub program: &'a [Instruction],
    /// Where they lie.
    pub entry: Entry,
    /// The parts of DRAM.
    pub dram: DramLayout,
    /// The registers at the start.
    pub arguments: Arguments,
    /// Decides the routes.
    pub router: &'a mut dyn Router,
    /// Is told of each component's work on each instruction.
    pub trace: Option<&'a mut dyn FnMut(Event)>,
    /// Is told now and then which instruction has been reached.
    pub progress: &'a mut dyn FnMut(usize),
}

impl<'a> Run<'a> {
    fn open(self, stepping: Stepping) -> (Clock<'a>, Ledger<'a>) {
        let clock = Clock {
            machine: self.machine,
            stepping,
            entry: Entry { instructions: self.program.len() as u32, ..self.entry },
            feed: Feed::new(self.machine, self.program, self.dram, &self.arguments, self.router),
        };
        (clock, Ledger::new(self.program.len(), self.trace, self.progress))
    }
}

/// Runs a program from an idle machine to an idle machine, on any model of memory. It skips the cycles in which nothing
/// changes. With the fast model, a [`Simulator`] gives the same sooner.
pub fn simulate(run: Run, memory: &mut impl MemoryPort) -> Result<Timing, TimingError> {
    step_through(run, memory, Stepping::Skipping)
}

/// The same, but it steps every component in every cycle. The quicker ways are tested against it.
pub fn simulate_every_cycle(run: Run, memory: &mut impl MemoryPort) -> Result<Timing, TimingError> {
    step_through(run, memory, Stepping::EveryCycle)
}

fn step_through(run: Run, memory: &mut impl MemoryPort, stepping: Stepping) -> Result<Timing, TimingError> {
    let mut hardware = Hardware::new(run.machine);
    let (mut clock, mut ledger) = run.open(stepping);
    while !ledger.is_closed() {
        let stretch = clock.run(&mut hardware, memory, ledger.cycles())?;
        ledger.add(&stretch, &mut clock.feed)?;
    }
    Ok(ledger.into_timing())
}
