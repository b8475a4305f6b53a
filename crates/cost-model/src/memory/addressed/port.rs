//! The core's port on a model that knows addresses. Behind a Zynq, bursts are cut and dealt as the board's bridge does.

use std::collections::VecDeque;

use millstream_isa::Machine;
use millstream_isa::machine::zynq::{Arrangement, LINKS, PORTS};

use super::{Dram, DramModel, DramModelError, Interconnect};
use crate::{Direction, MemoryPort};

/// The reads, or the writes.
#[derive(Default)]
struct Bursts {
    /// Each unanswered piece's link, and whether it ends its burst.
    pieces: VecDeque<(usize, bool)>,
    in_flight: usize,
    /// Those of them that have been answered.
    answered: usize,
    next_link: usize,
}

/// A memory with banks, rows and refresh. Of the machine's keys it uses the clock and the bursts in flight, and behind a
/// Zynq the ports' clock and their arrangement.
pub struct AddressedMemory {
    interconnect: Interconnect,
    bridge: Option<Arrangement>,
    bursts: [Bursts; 2],
    /// When each link has carried the write data that it was given.
    written_at: [f64; PORTS.len()],
    bursts_in_flight: usize,
    /// Of the core, in picoseconds.
    period: f64,
}

impl AddressedMemory {
    /// An idle memory.
    pub fn new(machine: &Machine, model: DramModel) -> Result<Self, DramModelError> {
        Ok(Self {
            interconnect: Interconnect::new(machine, model)?,
            bridge: (model.dram() == Dram::Ddr4).then(|| machine.platform.memory.arrangement()),
            bursts: Default::default(),
            written_at: Default::default(),
            bursts_in_flight: machine.core.port.bursts_in_flight as usize,
            period: 1e6 / machine.platform.clock_mhz as f64,
        })
    }

    fn offer(&mut self, cycle: u64, direction: Direction, mut address: u64, bytes: u64) -> bool {
        let (bursts, now, end) =
            (&mut self.bursts[direction as usize], cycle as f64 * self.period, address + bytes);
        if bursts.in_flight == self.bursts_in_flight {
            return false;
        }
        bursts.in_flight += 1;
        while address < end {
            let (link, start, bytes) = match self.bridge {
                None => (0, address, bytes),
                Some(bridge) => {
                    let link = bridge.link(address).unwrap_or(bursts.next_link);
                    bursts.next_link = (link + 1) % LINKS;
                    (
                        bridge.port(link),
                        bridge.placed(address),
                        bridge.piece_bytes(address).min(end - address),
                    )
                }
            };
            let mut ready_at = now;
            if direction == Direction::Write {
                ready_at =
                    now.max(self.written_at[link]) + bytes as f64 * self.interconnect.wiring.link_per_byte;
                self.written_at[link] = ready_at;
            }
            self.interconnect.offer(link, direction, start..start + bytes, ready_at);
            address += bytes;
            bursts.pieces.push_back((link, address == end));
        }
        true
    }

    fn is_answered(&mut self, cycle: u64, direction: Direction) -> bool {
        let (bursts, now) = (&mut self.bursts[direction as usize], cycle as f64 * self.period);
        self.interconnect.run_until(now);
        while let Some(&(link, ends_burst)) = bursts.pieces.front()
            && self.interconnect.answer(link, direction).is_some_and(|at| at <= now)
        {
            self.interconnect.retire(link, direction);
            bursts.pieces.pop_front();
            bursts.answered += usize::from(ends_burst);
        }
        bursts.answered > 0
    }

    fn retire(&mut self, direction: Direction) {
        let bursts = &mut self.bursts[direction as usize];
        (bursts.in_flight, bursts.answered) = (bursts.in_flight - 1, bursts.answered - 1);
    }
}

impl MemoryPort for AddressedMemory {
    fn read(&mut self, cycle: u64, address: u64, bytes: u64) -> bool {
        self.offer(cycle, Direction::Read, address, bytes)
    }

    fn read_ready(&mut self, cycle: u64) -> bool {
        self.is_answered(cycle, Direction::Read)
    }

    fn finish_read(&mut self) {
        self.retire(Direction::Read);
    }

    fn write(&mut self, cycle: u64, address: u64, bytes: u64) -> bool {
        self.offer(cycle, Direction::Write, address, bytes)
    }

    fn write_answered(&mut self, cycle: u64) -> bool {
        let is_answered = self.is_answered(cycle, Direction::Write);
        if is_answered {
            self.retire(Direction::Write);
        }
        is_answered
    }
}
