//! Checks that a board works, measures its memory under each arrangement, and fits a machine to it.
//!
//! It is told nothing of the board. The core's parameters come from the bitstream, and all else from what it counts.

mod probes;

use std::time::Duration;

use millstream_io::{Progress, check_cancelled};
use millstream_isa::Machine;
use millstream_isa::machine::zynq::{Arrangement, LINKS, WORD_BYTES};
use serde::Serialize;

use self::probes::{Probe, Prober, STREAM_BYTES};
use crate::kv260::bitstream::Bitstream;
use crate::kv260::{Platform, PowerMonitor, Result};

/// The arrangement that boards have measured stays, unless another reads this much faster.
const WORTHWHILE_GAIN: f64 = 1.02;
const POWER_INTERVAL: Duration = Duration::from_millis(10);
const IDLE_POWER_SAMPLES: usize = 20;

/// How long each measurement is.
#[derive(Clone, Copy, Debug)]
pub struct Effort {
    stream_mib: u32,
    lone_bursts: u32,
}

impl Effort {
    /// A third of a second for a stream, which makes the time that Linux takes to wake a process small beside it.
    pub const REAL: Self = Self { stream_mib: 4096, lone_bursts: 100_000 };
    /// A simulation keeps exact time, so this need only span some dozens of refreshes.
    pub const SIMULATED: Self = Self { stream_mib: 2, lone_bursts: 2000 };
}

/// Something that must hold.
#[derive(Clone, Debug, Serialize)]
pub struct Precondition {
    /// What it is.
    pub name: &'static str,
    /// Why it does not hold, with the remedy.
    pub problem: Option<String>,
}

/// The memory under one arrangement.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct MemoryFigures {
    /// As the machine's key.
    pub use_hpc: bool,
    /// As the machine's key.
    pub deal_rows: bool,
    /// What a stream of loads gets. The core's own port bounds it.
    pub read_mb_per_s: f64,
    /// What a stream of stores gets.
    pub write_mb_per_s: f64,
    /// At a port, from a lone read's request to its first data, on average.
    pub read_latency_ns: f64,
    /// From a lone write's last data to its response.
    pub write_latency_ns: f64,
}

/// What the module draws.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Power {
    /// With the core idle.
    pub idle_w: f64,
    /// While the core streams reads, with its multipliers idle.
    pub streaming_w: f64,
}

/// All that was measured.
#[derive(Clone, Debug, Serialize)]
pub struct Measurements {
    /// The bitstream's.
    pub isa_version: u32,
    /// The core's clock, against the processor's.
    pub core_mhz: f64,
    /// The ports' clock.
    pub port_mhz: f64,
    /// Under each arrangement.
    pub memory: Vec<MemoryFigures>,
    /// The place among those of the one to use.
    pub best: usize,
    /// Absent without a monitor.
    pub power: Option<Power>,
    /// The bitstream's core with the measured clocks, and the memory of the best arrangement.
    #[serde(skip)]
    pub machine: Machine,
}

/// What a check has found.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Findings {
    /// In the order in which they were tried. Only the last can have failed.
    pub preconditions: Vec<Precondition>,
    /// Present if all hold.
    pub measurements: Option<Measurements>,
}

impl Findings {
    /// The only error is a cancellation. Whatever else goes wrong is a finding.
    pub fn of(
        platform: Result<Box<dyn Platform>>,
        monitor: Option<&PowerMonitor>,
        effort: Effort,
    ) -> Result<Self> {
        let mut findings = Self::default();
        findings.measurements = findings.examine(platform, monitor, effort);
        check_cancelled()?;
        Ok(findings)
    }

    fn note<T>(&mut self, name: &'static str, outcome: Result<T>) -> Option<T> {
        self.preconditions
            .push(Precondition { name, problem: outcome.as_ref().err().map(ToString::to_string) });
        outcome.ok()
    }

    fn examine(
        &mut self,
        platform: Result<Box<dyn Platform>>,
        monitor: Option<&PowerMonitor>,
        effort: Effort,
    ) -> Option<Measurements> {
        let mut platform = self.note("The device is there, open to us, and free", platform)?;
        let identified =
            Bitstream::read(&mut *platform).and_then(|found| Ok((found.machine()?, found.isa_version)));
        let (machine, isa_version) =
            self.note("The bitstream is Millstream's, and one that we know", identified)?;
        let prober = Prober::new(platform, &machine);
        let prober = &mut self.note("The core resets, and huge pages can be pinned and located", prober)?;
        self.note("The interrupt arrives", prober.check_interrupt())?;
        let copies = |arrangement| prober.arrange(arrangement).and_then(|()| prober.check_copy());
        self.note(
            "The core copies bytes rightly through HP0 to HP3",
            Arrangement::ALL[..2].iter().copied().try_for_each(copies),
        )?;
        let copies = |arrangement| prober.arrange(arrangement).and_then(|()| prober.check_copy());
        self.note("It does so through HPC0 too", Arrangement::ALL[2..].iter().copied().try_for_each(copies))?;
        self.note("The measurements run to their end", measure(prober, machine, isa_version, monitor, effort))
    }
}

fn measure(
    prober: &mut Prober,
    machine: Machine,
    isa_version: u32,
    monitor: Option<&PowerMonitor>,
    effort: Effort,
) -> Result<Measurements> {
    let clocks = prober.count(Probe::ReadStream, effort.stream_mib)?;
    let microseconds = clocks.time.as_secs_f64() * 1e6;
    let (core_mhz, port_mhz) =
        (clocks.core_cycles as f64 / microseconds, f64::from(clocks.port_cycles) / microseconds);

    let mut progress = Progress::new("Measuring the memory", Arrangement::ALL.len() as u64);
    let mut memory = Vec::new();
    for arrangement @ Arrangement { use_hpc, deal_rows } in Arrangement::ALL {
        prober.arrange(arrangement)?;
        let mut rate = |probe| -> Result<f64> {
            let cycles = prober.count(probe, effort.stream_mib)?.core_cycles;
            Ok((u64::from(effort.stream_mib) * STREAM_BYTES) as f64 / cycles as f64 * core_mhz)
        };
        let (read_mb_per_s, write_mb_per_s) = (rate(Probe::ReadStream)?, rate(Probe::WriteStream)?);
        let mut latency = |probe, direction| -> Result<f64> {
            Ok(prober.count(probe, effort.lone_bursts)?.latency(direction, effort.lone_bursts) * 1e3
                / port_mhz)
        };
        let (read_latency_ns, write_latency_ns) =
            (latency(Probe::LoneReads, 0)?, latency(Probe::LoneWrites, 1)?);
        memory.push(MemoryFigures {
            use_hpc,
            deal_rows,
            read_mb_per_s,
            write_mb_per_s,
            read_latency_ns,
            write_latency_ns,
        });
        progress.advance(1);
    }
    let gains = |best: usize, other: usize| {
        memory[other].read_mb_per_s > WORTHWHILE_GAIN * memory[best].read_mb_per_s
    };
    let best = (1..memory.len()).fold(0, |best, other| if gains(best, other) { other } else { best });

    prober.arrange(Arrangement::ALL[best])?;
    let power = monitor.map(|monitor| measure_power(prober, monitor, effort)).transpose()?;
    let machine = fitted(machine, core_mhz, port_mhz, &memory[best]);
    Ok(Measurements { isa_version, core_mhz, port_mhz, memory, best, power, machine })
}

fn measure_power(prober: &mut Prober, monitor: &PowerMonitor, effort: Effort) -> Result<Power> {
    let sample = || {
        std::thread::sleep(POWER_INTERVAL);
        monitor.watts()
    };
    // The first and the last reading may span a change of the load, and the median leaves those out.
    let median = |mut watts: Vec<f64>| {
        watts.sort_by(f64::total_cmp);
        watts[watts.len() / 2]
    };
    let idle_w = median((0..IDLE_POWER_SAMPLES).map(|_| sample()).collect::<Result<_>>()?);
    std::thread::scope(|scope| {
        let (stream, mut watts) =
            (scope.spawn(|| prober.count(Probe::ReadStream, effort.stream_mib)), Vec::new());
        while watts.is_empty() || !stream.is_finished() {
            watts.push(sample()?);
        }
        stream.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?;
        Ok(Power { idle_w, streaming_w: median(watts) })
    })
}

fn fitted(mut machine: Machine, core_mhz: f64, port_mhz: f64, figures: &MemoryFigures) -> Machine {
    let whole = |figure: f64| (figure.round() as u64).max(1);
    machine.platform.clock_mhz = whole(core_mhz);
    let memory = &mut machine.platform.memory;
    (memory.use_hpc, memory.deal_rows) = (figures.use_hpc, figures.deal_rows);
    (memory.read_mb_per_s, memory.write_mb_per_s) =
        (whole(figures.read_mb_per_s), whole(figures.write_mb_per_s));
    (memory.read_latency_ns, memory.write_latency_ns) =
        (whole(figures.read_latency_ns), whole(figures.write_latency_ns));
    memory.link_mb_per_s = whole(port_mhz) * WORD_BYTES;
    // The two links that share a controller port have just carried half of that.
    let shared = memory.read_mb_per_s.max(memory.write_mb_per_s).div_ceil(LINKS as u64 / 2);
    memory.link_pair_mb_per_s = memory.link_pair_mb_per_s.max(shared);
    machine
}
