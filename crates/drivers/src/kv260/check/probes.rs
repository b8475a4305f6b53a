//! The programs that measure a board, and the figures that follow from their counts.

use std::time::Duration;

use millstream_isa::assembly::assemble;
use millstream_isa::machine::zynq::{Arrangement, ROW_BYTES};
use millstream_isa::{Device, Entry, INSTRUCTION_BYTES, Machine, encode_program};

use crate::kv260::driver::LONGEST_SLEEP;
use crate::kv260::error::BoardError;
use crate::kv260::registers::*;
use crate::kv260::{Board, Platform, Result};

/// The programs take the first row, and their data follows.
const DATA: u64 = ROW_BYTES;
/// A stream goes through so much, again and again. No cache lies on its way.
pub(super) const STREAM_BYTES: u64 = 1 << 20;
/// What one instruction moves.
const CHUNK_BYTES: u64 = 16 << 10;
/// The cycles that the meter counts for one line beyond its latency: the link's queue, the line's words, and the link's
/// registers. An answer also waits half a cycle, on average, for the clock.
const METER_CYCLES: f64 = 7.5;

/// The first argument says how often each runs its work.
#[derive(Clone, Copy)]
pub(super) enum Probe {
    Copy,
    ReadStream,
    WriteStream,
    LoneReads,
    LoneWrites,
}

impl Probe {
    const ALL: [Self; 5] =
        [Self::Copy, Self::ReadStream, Self::WriteStream, Self::LoneReads, Self::LoneWrites];

    fn text(self) -> String {
        let (words, chunks) = (CHUNK_BYTES / 4, STREAM_BYTES / CHUNK_BYTES);
        let stream = |transfer: String| {
            format!(
                "loop index=r10 count={chunks} {{\nreg.mul dst=r11 a=r10 b={CHUNK_BYTES}\n{transfer} rows=1 cols={words}\n}}"
            )
        };
        // A pause whose length is a hash of the round keeps the bursts from falling into step with refresh.
        let alone = |transfer: String, unit: &str| {
            format!(
                "reg.mul dst=r10 a=r9 b=r9\nreg.mul dst=r10 a=r10 b=40503\nreg.shr dst=r10 a=r10 b=10\n\
                 reg.and dst=r10 a=r10 b=63\ncopy dst=[64:64] src=0.0 rows=r10 cols=1 wait={unit}:0\n\
                 {transfer} rows=1 cols=16 wait=vector:0"
            )
        };
        let work = match self {
            // Neither end starts on a piece, so every burst is cut.
            Self::Copy => format!(
                "load dst=[0] src=dram[{}] rows=1 cols={words}\nstore dst=dram[{}] src=[0] rows=1 cols={words} wait=load:0",
                DATA + 64,
                DATA + 2 * CHUNK_BYTES + 192
            ),
            Self::ReadStream => stream(format!("load dst=[0] src=dram[r11+{DATA}]")),
            Self::WriteStream => stream(format!("store dst=dram[r11+{DATA}] src=[0]")),
            Self::LoneReads => alone(format!("load dst=[0] src=dram[{DATA}]"), "load"),
            Self::LoneWrites => alone(format!("store dst=dram[{DATA}] src=[0]"), "store"),
        };
        format!("loop index=r9 count=r1 {{\n{work}\n}}")
    }
}

/// What some work added to a run that did none.
pub(super) struct Counts {
    pub(super) time: Duration,
    pub(super) core_cycles: u64,
    pub(super) port_cycles: u32,
    /// Of the ports' clock, with a read unanswered, and with a write.
    waiting: [u32; 2],
}

impl Counts {
    /// In cycles of the ports' clock, for `direction` 0 or 1.
    pub(super) fn latency(&self, direction: usize, bursts: u32) -> f64 {
        f64::from(self.waiting[direction]) / f64::from(bursts) - METER_CYCLES
    }
}

/// A board that holds the probes.
pub(super) struct Prober {
    board: Board,
    image: Vec<u8>,
    entries: Vec<Entry>,
}

impl Prober {
    pub(super) fn new(platform: Box<dyn Platform>, machine: &Machine) -> Result<Self> {
        let (mut image, mut entries) = (Vec::new(), Vec::new());
        for probe in Probe::ALL {
            let code = encode_program(&assemble(&probe.text()).expect("the probes are valid assembly"));
            entries.push(Entry {
                address: image.len() as u64,
                instructions: (code.len() / INSTRUCTION_BYTES) as u32,
            });
            image.extend(code);
        }
        image.resize(DATA as usize, 0);
        Ok(Self { board: Board::new(platform, machine, &image, STREAM_BYTES)?, image, entries })
    }

    pub(super) fn arrange(&mut self, arrangement: Arrangement) -> Result {
        self.board.load(&self.image, arrangement)
    }

    fn run(&mut self, probe: Probe, times: u32) -> Result {
        self.board.run(self.entries[probe as usize], &[times.into(), 0, 0, 0, 0, 0, 0, 0])
    }

    fn meter(&mut self) -> Result<[u32; 3]> {
        let mut read = |offset| self.board.platform().read_register(offset);
        Ok([read(REGISTER_PORT_RUNNING)?, read(REGISTER_PORT_READING)?, read(REGISTER_PORT_WRITING)?])
    }

    fn count_run(&mut self, probe: Probe, times: u32) -> Result<Counts> {
        let before = self.meter()?;
        self.run(probe, times)?;
        let (core_cycles, after) = (self.board.counters()?.cycles, self.meter()?);
        let [port_cycles, reading, writing] = [0, 1, 2].map(|count| after[count].wrapping_sub(before[count]));
        Ok(Counts { time: self.board.waited, core_cycles, port_cycles, waiting: [reading, writing] })
    }

    pub(super) fn count(&mut self, probe: Probe, times: u32) -> Result<Counts> {
        let (idle, busy) = (self.count_run(probe, 0)?, self.count_run(probe, times)?);
        Ok(Counts {
            time: busy.time.saturating_sub(idle.time),
            core_cycles: busy.core_cycles.saturating_sub(idle.core_cycles),
            port_cycles: busy.port_cycles.saturating_sub(idle.port_cycles),
            waiting: [0, 1].map(|direction| busy.waiting[direction].saturating_sub(idle.waiting[direction])),
        })
    }

    /// Without the interrupt, a short program is found to have ended only after a whole sleep. A busy system can delay
    /// one run as long, but hardly three.
    pub(super) fn check_interrupt(&mut self) -> Result {
        for _ in 0..3 {
            self.run(Probe::LoneReads, 100)?;
            if self.board.waited < LONGEST_SLEEP {
                return Ok(());
            }
        }
        Err(BoardError::NoInterrupt.into())
    }

    /// The bytes pass the processor's caches, the page table and every port, both ways.
    pub(super) fn check_copy(&mut self) -> Result {
        let words = (0..CHUNK_BYTES as u32 / 4).map(|word| word.wrapping_mul(0x9e37_79b9));
        let (written, mut copied) =
            (Vec::from_iter(words.flat_map(u32::to_le_bytes)), vec![0; CHUNK_BYTES as usize]);
        self.board.write(DATA + 64, &written)?;
        self.run(Probe::Copy, 1)?;
        self.board.read(DATA + 2 * CHUNK_BYTES + 192, &mut copied)?;
        let wrong = written.iter().zip(&copied).position(|(written, copied)| written != copied);
        wrong.map_or(Ok(()), |offset| Err(BoardError::WrongCopy(offset).into()))
    }
}
