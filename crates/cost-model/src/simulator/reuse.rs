//! Reuses stretches of cycles that have been simulated before, such as those of an earlier layer or chunk.
//!
//! A stretch follows from four things, and is reused only if all four are equal: the hardware's state at its start, the
//! instructions that it looks at, the end of the program if that comes into sight, and the memory's answers. The memory
//! keeps its times in floating point, whose rounding depends on how late it is. So it is never taken to repeat: it is
//! asked for the same bursts again, and must answer each in the same cycle.

use millstream_isa::Machine;

use super::history::{History, Recording, Snapshot};
use super::{Clock, Ledger, Run, Stepping};
use crate::memory::Unanswered;
use crate::units::Hardware;
use crate::{FastMemory, Timing, TimingError};

/// How a [`Simulator`] has come by its cycles. The three add up to all that it has timed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Effort {
    /// Cycles that the clock went through.
    pub stepped: u64,
    /// Those that it jumped over, because nothing changes in them.
    pub skipped: u64,
    /// Those of stretches that had been simulated before.
    pub reused: u64,
}

/// The cycle simulator with the [fast model of memory](FastMemory). It gives what [`simulate`](crate::simulate) does,
/// but does not step again through work that repeats, within a run or from one run to the next.
pub struct Simulator {
    /// The one that the history holds for.
    machine: Option<Machine>,
    history: History,
    history_bytes: usize,
    effort: Effort,
}

impl Default for Simulator {
    fn default() -> Self {
        Self::with_history_bytes(64 << 20)
    }
}

impl Simulator {
    /// One that remembers about so much, where the default is 64 MiB. That changes only its speed.
    pub fn with_history_bytes(history_bytes: usize) -> Self {
        Self { machine: None, history: History::default(), history_bytes, effort: Effort::default() }
    }

    /// Runs a program from an idle machine to an idle machine.
    pub fn run(&mut self, run: Run) -> Result<Timing, TimingError> {
        if self.machine.as_ref() != Some(run.machine) {
            self.history = History::default();
            self.machine = Some(run.machine.clone());
        }
        let mut memory = FastMemory::new(run.machine);
        let idle = Snapshot { hardware: Hardware::new(run.machine), unanswered: Unanswered::default() };
        let mut place = self.history.place_of(&idle);
        let (mut clock, mut ledger) = run.open(Stepping::Skipping);
        clock.feed.drop_addresses();

        while !ledger.is_closed() {
            place = self.history.trim(self.history_bytes, place);
            memory.count_from(ledger.cycles());
            let known = self.history.visit(place).find(|recording| recording.replay(&mut clock, &mut memory));
            if let Some(recording) = known {
                self.effort.reused += recording.stretch.cycles;
                place = follow(recording, &mut clock, &mut ledger)?;
                continue;
            }
            let recording = self.record(place, &mut clock, &mut memory)?;
            self.effort.skipped += recording.stretch.skipped_cycles;
            self.effort.stepped += recording.stretch.cycles - recording.stretch.skipped_cycles;
            let next = follow(&recording, &mut clock, &mut ledger)?;
            self.history.add(place, recording);
            place = next;
        }
        Ok(ledger.into_timing())
    }

    /// Of all its runs.
    pub fn effort(&self) -> Effort {
        self.effort
    }

    /// Simulates a stretch from the state at this place in the history.
    fn record(
        &mut self,
        place: usize,
        clock: &mut Clock,
        memory: &mut FastMemory,
    ) -> Result<Recording, TimingError> {
        let Snapshot { mut hardware, unanswered } = self.history.snapshot(place);
        memory.start_recording(unanswered);
        let stretch = clock.run(&mut hardware, memory, 0)?;
        let (bookings, unanswered) = memory.stop_recording(stretch.cycles);
        let horizon = hardware.front.horizon(clock.machine);
        let advance = hardware.rebase(stretch.cycles);
        Ok(Recording {
            inputs: clock.feed.inputs(),
            horizon,
            program_left: horizon.min(clock.entry.instructions.into()),
            bookings,
            stretch,
            advance,
            next: self.history.place_of(&Snapshot { hardware, unanswered }),
        })
    }
}

/// Accounts a stretch and moves past it, to the place of the state that it left. One that ends in an error stops here, and
/// so is never kept.
fn follow(recording: &Recording, clock: &mut Clock, ledger: &mut Ledger) -> Result<usize, TimingError> {
    ledger.add(&recording.stretch, &mut clock.feed)?;
    clock.entry.instructions -= recording.advance;
    Ok(recording.next)
}
