//! The best rates of a machine's memory, the keys that set them, and the floor that follows.

use std::fmt::{self, Display};

use millstream_isa::Machine;
use serde::Serialize;

use super::Delays;

/// The keys of DRAM's own rates, for reading and for writing.
pub const RATE_KEYS: [&str; 2] = ["memory.read_mb_per_s", "memory.write_mb_per_s"];
/// A path that carries this share of a rate carries it.
const CARRIED: f64 = 0.999;

/// A part of the path to DRAM: its key, and the most bytes that it carries in a cycle.
type Carrier = (&'static str, f64);

/// The most that a machine's memory can move, in bytes for each cycle of the core.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Rates {
    /// Reading.
    pub read: f64,
    /// Writing.
    pub write: f64,
    /// The keys that limit those.
    limits: [&'static str; 2],
    /// This core's share of DRAM's own two rates.
    pub dram: [f64; 2],
}

/// The fewest cycles in which some bytes can be moved.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Floor {
    /// They saturate.
    pub cycles: u64,
    /// The bytes that take so long: those that are read, those that are written, or all.
    pub bytes: u64,
    /// Which of those they are: `read`, `written` or `read and written`.
    pub moved: &'static str,
    /// The key whose rate they move at.
    pub limit: &'static str,
}

/// A rate of DRAM that the path to the core cannot carry.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct HeldBack {
    /// One of the [`RATE_KEYS`].
    pub rate: &'static str,
    /// Its value.
    pub mb_per_s: u64,
    /// What gets through.
    pub carried_mb_per_s: u64,
    /// Every key that is in its way, the tightest first.
    pub keys: Vec<&'static str>,
}

/// All that lies between DRAM and the core, one way. Each engine reads through a path of its own.
fn carriers(machine: &Machine, delays: &Delays, way: usize) -> [Carrier; 5] {
    let (memory, port) = (&machine.platform.memory, &machine.core.port);
    let per_cycle = |mb_per_s: u64| mb_per_s as f64 / machine.platform.clock_mhz as f64;
    let (width_key, width, paths) = match way {
        0 => ("memory.read_bytes_per_cycle", port.read_bytes_per_cycle, machine.experiments.engines),
        _ => ("memory.write_bytes_per_cycle", port.write_bytes_per_cycle, 1),
    };
    // Bursts of unequal length can spare the shared pair, so it bounds only its own part of the traffic.
    let pair = match delays.paired_links {
        0 => f64::INFINITY,
        paired => per_cycle((memory.links - paired) * memory.link_mb_per_s + memory.link_pair_mb_per_s),
    };
    let burst = port.burst_bytes as f64;
    let round_trip = delays.latency[way] + burst * delays.link_per_byte;
    [
        (width_key, width as f64),
        ("memory.link_mb_per_s", per_cycle(memory.links * memory.link_mb_per_s)),
        ("memory.link_pair_mb_per_s", pair),
        ("memory.link_gap_ps", memory.links as f64 * burst / delays.link_gap),
        ("memory.bursts_in_flight", port.bursts_in_flight as f64 * burst / round_trip),
    ]
    .map(|(key, rate)| (key, paths as f64 * rate))
}

/// Those that carry less than this core's share of DRAM, the tightest first.
fn obstacles(machine: &Machine, way: usize, tolerance: f64) -> Vec<Carrier> {
    let delays = Delays::of(machine);
    let mut obstacles = Vec::from(carriers(machine, &delays, way));
    obstacles.retain(|(_, rate)| rate * delays.bus_per_byte[way] < tolerance);
    obstacles.sort_by(|one, other| one.1.total_cmp(&other.1));
    obstacles
}

impl Rates {
    /// Each way, the lowest of DRAM's own rate, the port's, the links', and what the bursts in flight can cover.
    pub fn of(machine: &Machine) -> Self {
        let dram = Delays::of(machine).bus_per_byte.map(f64::recip);
        let [read, write] = [0, 1].map(|way| {
            // Rounding must not let a path that carries just DRAM's rate take the blame.
            let tightest = obstacles(machine, way, 1.0 - 1e-9).first().copied();
            tightest.unwrap_or((RATE_KEYS[way], dram[way]))
        });
        Self { read: read.1, write: write.1, limits: [read.0, write.0], dram }
    }

    /// The longest of three times: of the reads, of the writes, and of both at the higher of DRAM's two rates.
    pub fn floor(&self, read_bytes: u64, write_bytes: u64) -> Floor {
        let floor = |bytes: u64, rate: f64, moved, limit| Floor {
            cycles: (bytes as f64 / rate).ceil() as u64,
            bytes,
            moved,
            limit,
        };
        let faster = usize::from(self.dram[1] > self.dram[0]);
        let others = [
            floor(write_bytes, self.write, "written", self.limits[1]),
            floor(
                read_bytes.saturating_add(write_bytes),
                self.dram[faster],
                "read and written",
                RATE_KEYS[faster],
            ),
        ];
        others.into_iter().fold(floor(read_bytes, self.read, "read", self.limits[0]), |longest, next| {
            if next.cycles > longest.cycles { next } else { longest }
        })
    }

    /// How long so many bytes hold the memory. Reads and writes take turns on DRAM, but each have their own path.
    pub fn cycles(&self, read_bytes: u64, write_bytes: u64) -> f64 {
        self.least_cycles(read_bytes, write_bytes).max(write_bytes as f64 / self.write)
    }

    /// The same without the path of the writes, on which they can linger beside other work's reads.
    pub fn least_cycles(&self, read_bytes: u64, write_bytes: u64) -> f64 {
        let (read, write) = (read_bytes as f64, write_bytes as f64);
        (read / self.dram[0] + write / self.dram[1]).max(read / self.read)
    }
}

impl HeldBack {
    /// Those of a machine's two rates that are.
    pub fn of(machine: &Machine) -> Vec<Self> {
        let memory = &machine.platform.memory;
        let held_back = |(way, mb_per_s): (usize, u64)| {
            let obstacles = obstacles(machine, way, CARRIED);
            Some(Self {
                rate: RATE_KEYS[way],
                mb_per_s,
                carried_mb_per_s: (obstacles.first()?.1 * machine.platform.clock_mhz as f64).round() as u64,
                keys: obstacles.iter().map(|(key, _)| *key).collect(),
            })
        };
        [memory.read_mb_per_s, memory.write_mb_per_s].into_iter().enumerate().filter_map(held_back).collect()
    }
}

/// A sentence, without its full stop.
impl Display for HeldBack {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let Self { rate, mb_per_s, carried_mb_per_s, keys } = self;
        write!(out, "{rate} is {mb_per_s}, but {} holds it back to {carried_mb_per_s}", keys[0])?;
        match &keys[1..] {
            [] => Ok(()),
            others => write!(out, ", and next in its way: {}", others.join(", ")),
        }
    }
}
