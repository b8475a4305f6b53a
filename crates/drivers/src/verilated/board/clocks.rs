//! The core's clock and the ports'. Times are in picoseconds.

use millstream_isa::Machine;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

/// In hundredths of the core's period: far shorter, somewhat shorter, and about as long or longer.
const UNRELATED_PERIODS: [std::ops::Range<u64>; 3] = [25..45, 45..90, 90..150];

pub(super) fn port_period(machine: &Machine) -> u64 {
    ((1e6 / machine.platform.memory.port_mhz()).round() as u64).max(1)
}

pub(super) struct Clocks {
    /// Of the last edge.
    pub(super) time: u64,
    /// How often each has risen.
    edges: [u64; 2],
    periods: [u64; 2],
    next: [u64; 2],
    jitter: Option<ChaCha8Rng>,
}

impl Clocks {
    /// A seed gives the ports' clock another frequency, and both of them jitter.
    pub(super) fn new(machine: &Machine, seed: Option<u64>) -> Self {
        let (core, mut jitter) =
            (1_000_000 / machine.platform.clock_mhz, seed.map(ChaCha8Rng::seed_from_u64));
        let hp = seed.zip(jitter.as_mut()).map_or(port_period(machine), |(seed, rng)| {
            core * rng.random_range(UNRELATED_PERIODS[(seed % 3) as usize].clone()) / 100
        });
        Self { time: 0, edges: [0; 2], periods: [core, hp], next: [core, hp], jitter }
    }

    /// Whether the core's clock and the ports' have each risen so often.
    pub(super) fn have_risen(&self, [core, ports]: [u64; 2]) -> bool {
        self.edges[0] >= core && self.edges[1] >= ports
    }

    /// Goes to the next rising edge, and says whether it is the core's and whether it is the ports'.
    pub(super) fn advance(&mut self) -> [bool; 2] {
        self.time = self.next[0].min(self.next[1]);
        [0, 1].map(|clock| {
            let (rises, period) = (self.next[clock] == self.time, self.periods[clock]);
            if rises {
                self.edges[clock] += 1;
                let spread = period - period / 16..=period + period / 16;
                self.next[clock] += self.jitter.as_mut().map_or(period, |rng| rng.random_range(spread));
            }
            rises
        })
    }
}
