//! DRAM as DRAMsim3 sees it, with banks, rows and refresh, on a clock of its own.

use std::collections::{BTreeSet, VecDeque};
use std::io;
use std::ops::Range;

use dramsim3::MemorySystem;
use millstream_isa::Machine;

use super::Dram;
use crate::MemoryPort;

/// An assumed round trip through the interconnect and the PHY, which DRAMsim3 leaves out.
const FABRIC_NS: u64 = 60;

impl Dram {
    /// DRAMsim3's configuration, and the clock in whose cycles that states its timings.
    fn config_and_mhz(self) -> (&'static str, u64) {
        match self {
            Self::Lpddr4x => (include_str!("../../dram/lpddr4x.ini"), 2133),
            Self::Hbm2 => (include_str!("../../dram/hbm2.ini"), 1000),
        }
    }
}

struct Burst {
    /// What the controller has yet to accept.
    unsent: Range<u64>,
    /// Accesses that are not done.
    open: u64,
    /// The core's cycle in which the latest that is done reaches the core.
    answer: u64,
}

/// The reads or the writes. Bursts are numbered from 0 as they are accepted.
#[derive(Default)]
struct Direction {
    bursts: VecDeque<Burst>,
    /// The number of the oldest burst.
    first: usize,
    /// The number of the first with anything unsent.
    sending: usize,
    /// The address and the burst of each access in the controller, which reports only the address.
    accesses: BTreeSet<(u64, usize)>,
}

impl Direction {
    /// Hands the controller accesses, in order, until it refuses one.
    fn send(&mut self, system: &mut MemorySystem, access_bytes: u64, write: bool) {
        while let Some(Burst { unsent, .. }) = self.bursts.get_mut(self.sending - self.first) {
            if !system.can_add(unsent.start, write) {
                return;
            }
            system.add(unsent.start, write);
            self.accesses.insert((unsent.start, self.sending));
            unsent.start += access_bytes;
            self.sending += usize::from(unsent.is_empty());
        }
    }

    fn finish_access(&mut self, address: u64, answer: u64) {
        if let Some(&(_, number)) = self.accesses.range((address, 0)..=(address, usize::MAX)).next() {
            self.accesses.remove(&(address, number));
            let burst = &mut self.bursts[number - self.first];
            (burst.open, burst.answer) = (burst.open - 1, answer);
        }
    }

    fn answered(&self, cycle: u64) -> bool {
        self.bursts.front().is_some_and(|burst| burst.open == 0 && burst.answer <= cycle)
    }

    fn retire(&mut self) {
        self.first += usize::from(self.bursts.pop_front().is_some());
    }
}

/// The detailed model. Of the machine's keys it uses only the clock and the bursts in flight.
pub struct DetailedMemory {
    system: MemorySystem,
    reads: Direction,
    writes: Direction,
    access_bytes: u64,
    bursts_in_flight: usize,
    core_mhz: u64,
    dram_mhz: u64,
    /// DRAM's cycles so far.
    ticks: u64,
}

impl DetailedMemory {
    /// An idle memory. DRAMsim3 reads its configuration only from a file, which is gone when this returns.
    pub fn new(machine: &Machine, dram: Dram) -> io::Result<Self> {
        let (config, dram_mhz) = dram.config_and_mhz();
        let folder = tempfile::tempdir()?;
        let path = folder.path().join("dram.ini");
        std::fs::write(&path, config)?;
        let system = MemorySystem::new(&path, folder.path())
            .map_err(|error| io::Error::other(format!("{error:?}")))?;
        Ok(Self {
            access_bytes: (system.bus_bits() / 8 * system.burst_length()) as u64,
            system,
            reads: Direction::default(),
            writes: Direction::default(),
            bursts_in_flight: machine.core.port.bursts_in_flight as usize,
            core_mhz: machine.platform.clock_mhz,
            dram_mhz,
            ticks: 0,
        })
    }

    /// Runs DRAM up to a cycle of the core. The two clocks are compared in integers, so they never drift.
    fn catch_up(&mut self, cycle: u64) {
        let Self { system, reads, writes, access_bytes, core_mhz, dram_mhz, ticks, .. } = self;
        while *ticks * *core_mhz < cycle * *dram_mhz {
            reads.send(system, *access_bytes, false);
            writes.send(system, *access_bytes, true);
            *ticks += 1;
            let answer = (*ticks * *core_mhz).div_ceil(*dram_mhz) + (FABRIC_NS * *core_mhz).div_ceil(1000);
            system.tick(|address, write| {
                if write { &mut *writes } else { &mut *reads }.finish_access(address, answer)
            });
        }
    }

    fn offer(&mut self, cycle: u64, address: u64, bytes: u64, write: bool) -> bool {
        self.catch_up(cycle);
        let direction = if write { &mut self.writes } else { &mut self.reads };
        let accepted = direction.bursts.len() < self.bursts_in_flight;
        if accepted {
            let open = bytes.div_ceil(self.access_bytes);
            direction.bursts.push_back(Burst { unsent: address..address + bytes, open, answer: 0 });
        }
        accepted
    }
}

impl MemoryPort for DetailedMemory {
    fn read(&mut self, cycle: u64, address: u64, bytes: u64) -> bool {
        self.offer(cycle, address, bytes, false)
    }

    fn read_ready(&mut self, cycle: u64) -> bool {
        self.catch_up(cycle);
        self.reads.answered(cycle)
    }

    fn finish_read(&mut self) {
        self.reads.retire();
    }

    fn write(&mut self, cycle: u64, address: u64, bytes: u64) -> bool {
        self.offer(cycle, address, bytes, true)
    }

    fn write_answered(&mut self, cycle: u64) -> bool {
        self.catch_up(cycle);
        let answered = self.writes.answered(cycle);
        if answered {
            self.writes.retire();
        }
        answered
    }
}
