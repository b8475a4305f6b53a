//! Random stalls on a memory's channels.

use millstream_cost_model::MemoryPort;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

/// Stops channels at random: often briefly, and now and then for long.
pub(crate) struct Stalls<const CHANNELS: usize> {
    rng: ChaCha8Rng,
    /// The cycle at which each goes on.
    stalled_until: [u64; CHANNELS],
}

impl<const CHANNELS: usize> Stalls<CHANNELS> {
    pub(crate) fn new(seed: u64) -> Self {
        Self { rng: ChaCha8Rng::seed_from_u64(seed), stalled_until: [0; CHANNELS] }
    }

    pub(crate) fn is_open(&mut self, channel: usize, cycle: u64) -> bool {
        let until = &mut self.stalled_until[channel];
        if cycle >= *until {
            *until = match self.rng.random_range(0..1000) {
                0..2 => cycle + self.rng.random_range(1..200),
                2..100 => cycle + self.rng.random_range(1..4),
                _ => cycle,
            };
        }
        cycle >= *until
    }
}

/// Another memory, with its read requests, read data, writes and their answers each stopped at random.
pub struct RandomStalls {
    memory: Box<dyn MemoryPort + Send>,
    stalls: Stalls<4>,
}

impl RandomStalls {
    /// The same seed gives the same stalls.
    pub fn new(memory: Box<dyn MemoryPort + Send>, seed: u64) -> Self {
        Self { memory, stalls: Stalls::new(seed) }
    }
}

impl MemoryPort for RandomStalls {
    fn read(&mut self, cycle: u64, address: u64, bytes: u64) -> bool {
        self.stalls.is_open(0, cycle) && self.memory.read(cycle, address, bytes)
    }

    fn read_ready(&mut self, cycle: u64) -> bool {
        self.stalls.is_open(1, cycle) && self.memory.read_ready(cycle)
    }

    fn finish_read(&mut self) {
        self.memory.finish_read();
    }

    fn write(&mut self, cycle: u64, address: u64, bytes: u64) -> bool {
        self.stalls.is_open(2, cycle) && self.memory.write(cycle, address, bytes)
    }

    fn write_answered(&mut self, cycle: u64) -> bool {
        self.stalls.is_open(3, cycle) && self.memory.write_answered(cycle)
    }
}
