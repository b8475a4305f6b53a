//! DRAM by name and width, which stands for all the keys that must move with it.

use std::fmt::{self, Display};
use std::ops::RangeInclusive;

use millstream_io::plain_word;

use super::{Key, Machine, MachineError};

/// The key that takes a [`MemoryType`]. A machine keeps only the keys that it sets.
pub const MEMORY_TYPE_KEY: &str = "memory.type";
const MOST_WIDTH_BITS: u64 = 1 << 15;
const LEAST_PORT_BYTES: u64 = 64;
const BURST_BYTES: RangeInclusive<u64> = 256..=1 << 16;
/// The bursts in flight cover the latency so many times, which leaves room for short ones.
const LATENCIES_IN_FLIGHT: u64 = 4;

/// What a memory sustains. Pairs are for reading and for writing.
#[derive(Debug, PartialEq, Eq)]
struct Fit {
    peak_mb_per_s: u64,
    mb_per_s: [u64; 2],
    latency_ns: [u64; 2],
    turnaround_ps: u64,
}

/// Assumed: the 93% of the peak that has been reported for a KV260, and a shorter access than LPDDR4X's.
const DDR4_FIT: Fit =
    Fit { peak_mb_per_s: 100, mb_per_s: [93, 93], latency_ns: [88, 46], turnaround_ps: 1400 };
/// These two are fitted to streams in DRAMsim3.
const LPDDR4X_FIT: Fit =
    Fit { peak_mb_per_s: 17_064, mb_per_s: [15_200, 15_170], latency_ns: [94, 46], turnaround_ps: 1400 };
const HBM2_FIT: Fit =
    Fit { peak_mb_per_s: 1_024_000, mb_per_s: [894_000, 918_000], latency_ns: [89, 59], turnaround_ps: 150 };

/// A standard of DRAM.
#[derive(Debug, PartialEq, Eq)]
struct Standard {
    name: &'static str,
    /// In million transfers a second.
    speeds: RangeInclusive<u64>,
    usual_speed: u64,
    /// A width is a whole number of channels, or of stacks.
    unit_bits: u64,
    usual_bits: u64,
    /// The transfers that the shortest access takes of the whole width.
    access_transfers: u64,
    /// Its own, or that of its nearest kin.
    fit: &'static Fit,
}

impl Standard {
    const fn of_channels(
        name: &'static str,
        (speeds, usual_speed): (RangeInclusive<u64>, u64),
        usual_bits: u64,
        access_transfers: u64,
    ) -> Self {
        Self { name, speeds, usual_speed, unit_bits: 16, usual_bits, access_transfers, fit: &LPDDR4X_FIT }
    }

    /// A stack's pseudo-channels each work alone, so two short accesses can share the time of one burst.
    const fn of_stacks(
        name: &'static str,
        (speeds, usual_speed): (RangeInclusive<u64>, u64),
        burst_length: u64,
    ) -> Self {
        let access_transfers = burst_length / 2;
        Self {
            name,
            speeds,
            usual_speed,
            unit_bits: 1024,
            usual_bits: 1024,
            access_transfers,
            fit: &HBM2_FIT,
        }
    }
}

static STANDARDS: [Standard; 6] = [
    Standard { fit: &DDR4_FIT, ..Standard::of_channels("DDR4", (1600..=3200, 3200), 64, 8) },
    Standard::of_channels("LPDDR4X", (1600..=4267, 4266), 32, 16),
    Standard::of_channels("LPDDR5X", (5500..=10_700, 8533), 64, 16),
    Standard::of_stacks("HBM2", (1600..=2400, 2000), 4),
    Standard::of_stacks("HBM2e", (2401..=3600, 3200), 4),
    Standard::of_stacks("HBM3e", (8000..=9800, 9600), 8),
];

/// A memory such as `LPDDR5X-8533x128`: a standard, a speed and a width.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MemoryType {
    standard: &'static Standard,
    speed: u64,
    width_bits: u64,
}

impl MemoryType {
    /// Reads `NAME[-SPEED][xWIDTH]`, in any letter case and with or without a space before the width.
    pub fn parse(text: &str) -> Result<Self, MachineError> {
        let refusal = |problem: String| MachineError::MemoryType { value: format!("{text:.80}"), problem };
        let word = plain_word(&text.replace('×', "x"));
        // The longest name that fits, since `HBM2` begins `HBM2e`.
        let named = STANDARDS
            .iter()
            .rev()
            .find_map(|standard| Some((standard, word.strip_prefix(&plain_word(standard.name))?)));
        let malformed = || {
            let names = Vec::from_iter(STANDARDS.iter().map(|standard| standard.name)).join(", ");
            refusal(format!(
                "be a name, a speed and a width, such as LPDDR5X-8533x128; the names are {names}"
            ))
        };
        let (standard, rest) = named.ok_or_else(malformed)?;
        let number = |digits: &str| digits.trim_matches('_').parse::<u64>().map_err(|_| malformed());
        let (speed, width_bits) = match rest.split_once('x') {
            Some((speed, width)) => (speed, number(width)?),
            None => (rest, standard.usual_bits),
        };
        let speed = if speed.trim_matches('_').is_empty() { standard.usual_speed } else { number(speed)? };
        let Standard { name, speeds, unit_bits, .. } = standard;
        if !speeds.contains(&speed) {
            let (least, most) = (speeds.start(), speeds.end());
            return Err(refusal(format!("have a speed from {least} to {most} MT/s, as {name} does")));
        }
        Self::new(standard, speed, width_bits).ok_or_else(|| {
            refusal(format!(
                "have a width in bits that is a multiple of {unit_bits}, up to {MOST_WIDTH_BITS}"
            ))
        })
    }

    fn new(standard: &'static Standard, speed: u64, width_bits: u64) -> Option<Self> {
        let is_made = standard.speeds.contains(&speed)
            && (1..=MOST_WIDTH_BITS).contains(&width_bits)
            && width_bits.is_multiple_of(standard.unit_bits);
        is_made.then_some(Self { standard, speed, width_bits })
    }

    /// The type that gives a machine all the keys that it has, if there is one.
    pub fn of(machine: &Machine) -> Option<Self> {
        let peak_mbit_per_s = 8 * machine.platform.memory.link_mb_per_s;
        let mut candidates = STANDARDS.iter().flat_map(|standard| {
            let widths = (standard.unit_bits..=MOST_WIDTH_BITS).step_by(standard.unit_bits as usize);
            widths.filter_map(move |width| Self::new(standard, peak_mbit_per_s / width, width))
        });
        let clock_mhz = machine.platform.clock_mhz;
        candidates.find(|found| found.keys(clock_mhz).all(|(key, value)| (key.get)(machine) == value))
    }

    /// The same standard and speed on twice as many pins, if it may have so many.
    pub fn twice_as_wide(self) -> Option<Self> {
        Self::new(self.standard, self.speed, 2 * self.width_bits)
    }

    /// What its pins could carry.
    pub fn peak_mb_per_s(self) -> u64 {
        self.speed * self.width_bits / 8
    }

    /// The keys that it sets. The core's port, bursts and bursts in flight are sized to carry it at this clock.
    pub fn keys(self, clock_mhz: u64) -> impl Iterator<Item = (&'static Key, u64)> {
        let Standard { access_transfers, fit, .. } = *self.standard;
        let peak = self.peak_mb_per_s();
        let [read, write] = fit.mb_per_s.map(|fitted| peak * fitted / fit.peak_mb_per_s);
        let port = peak.div_ceil(clock_mhz).next_power_of_two().clamp(LEAST_PORT_BYTES, *BURST_BYTES.end());
        let access_bytes = (access_transfers * self.width_bits / 8).next_power_of_two();
        let burst = (2 * port.max(access_bytes)).clamp(*BURST_BYTES.start(), *BURST_BYTES.end());
        let bytes_in_flight = LATENCIES_IN_FLIGHT * peak * fit.latency_ns[0] / 1000;
        let values = [
            ("memory.read_mb_per_s", read),
            ("memory.write_mb_per_s", write),
            ("memory.read_latency_ns", fit.latency_ns[0]),
            ("memory.write_latency_ns", fit.latency_ns[1]),
            ("memory.turnaround_ps", fit.turnaround_ps),
            // A burst is striped over all channels, so they are one link.
            ("memory.links", 1),
            ("memory.link_mb_per_s", peak),
            ("memory.link_pair_mb_per_s", 0),
            ("memory.link_gap_ps", access_transfers * 1_000_000 / self.speed),
            ("memory.read_bytes_per_cycle", port),
            ("memory.write_bytes_per_cycle", port),
            ("memory.burst_bytes", burst),
            ("memory.bursts_in_flight", bytes_in_flight.div_ceil(burst).next_power_of_two()),
        ];
        values.into_iter().map(|(name, value)| (Key::named(name).expect("the keys are tested"), value))
    }
}

impl Display for MemoryType {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}-{}x{}", self.standard.name, self.speed, self.width_bits)
    }
}
