//! Plain sequential traffic, with which a model of memory is held against a board or another model.

use millstream_isa::Machine;

use crate::MemoryPort;

/// Writes start this far from reads, so that they never meet.
const WRITE_ADDRESS: u64 = 1 << 30;

/// Bursts of the machine's longest size, offered in order as fast as its ports allow.
#[derive(Clone, Copy, Debug)]
pub struct Stream {
    /// Bursts that each round reads first.
    pub reads: u64,
    /// Bursts that it then writes.
    pub writes: u64,
    /// How many rounds there are.
    pub rounds: u64,
}

impl Stream {
    /// Cycles from the first offer to an idle memory until all data is taken and every write is answered.
    pub fn cycles(self, machine: &Machine, memory: &mut impl MemoryPort) -> u64 {
        let port = &machine.core.port;
        let burst = port.burst_bytes;
        let (mut reads, mut writes, mut finished, mut answered) = (0, 0, 0, 0);
        // Bytes taken of the oldest read, and gathered for the next write.
        let (mut taken, mut gathered) = (0, 0);
        let mut cycle = 0;
        while finished + answered < self.bursts() {
            if finished < reads && memory.read_ready(cycle) {
                taken += port.read_bytes_per_cycle;
                if taken >= burst {
                    memory.finish_read();
                    (finished, taken) = (finished + 1, 0);
                }
            }
            answered += u64::from(answered < writes && memory.write_answered(cycle));
            gathered += port.write_bytes_per_cycle;
            if reads + writes < self.bursts() {
                if (reads + writes) % (self.reads + self.writes) < self.reads {
                    reads += u64::from(memory.read(cycle, reads * burst, burst));
                } else if gathered >= burst && memory.write(cycle, WRITE_ADDRESS + writes * burst, burst) {
                    (writes, gathered) = (writes + 1, 0);
                }
            }
            cycle += 1;
        }
        cycle
    }

    /// The rate over that time, of reads and writes together.
    pub fn gb_per_s(self, machine: &Machine, memory: &mut impl MemoryPort) -> f64 {
        let bytes = self.bursts() * machine.core.port.burst_bytes;
        bytes as f64 / self.cycles(machine, memory) as f64 * machine.platform.clock_mhz as f64 / 1e3
    }

    fn bursts(self) -> u64 {
        self.rounds * (self.reads + self.writes)
    }
}
