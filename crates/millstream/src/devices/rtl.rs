//! The Verilated core and board top as devices to choose: their flags, their memory and their progress.

use std::ops::Range;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use clap::Args;
use millstream_isa::{Machine, MemoryPort};
use millstream_rtl::{
    BoardOptions, Build, Image, Options, RandomStalls, Rtl, SimulatedBoard, Sources, Waveform,
};
use millstream_runtime::{ImageCache, Progress, Result, note};
use millstream_timing::FastMemory;

use super::kind::{DeviceFlag, DeviceKind};
use crate::terminal;

#[derive(Args, Default)]
pub struct RtlFlags {
    /// RTL: stall the memory at random from this seed, and unsettle the board top's clocks; it changes cycles and never bytes
    #[arg(long, value_name = "SEED")]
    stalls: Option<u64>,
    /// RTL: dump every signal to a VCD file; this needs a slower build of its own
    #[arg(long, value_name = "FILE.vcd")]
    waveform: Option<PathBuf>,
    /// RTL: the cycles to dump, counted over all programs [default: 0..10000]
    #[arg(long, value_name = "FIRST..END", requires = "waveform", value_parser = cycles)]
    waveform_cycles: Option<Range<u64>>,
    /// RTL: build the core from this edited copy of the folder `rtl`
    #[arg(long, value_name = "FOLDER")]
    rtl_sources: Option<PathBuf>,
    /// RTL: give up on a program after so many cycles
    #[arg(long, value_name = "N")]
    cycle_limit: Option<u64>,
    #[arg(skip)]
    cache: Option<ImageCache>,
}

/// A dump grows by kilobytes a cycle, so a whole model's would fill a disk.
const DUMPED_CYCLES: Range<u64> = 0..10_000;
const PROGRESS_INTERVAL: Duration = Duration::from_secs(5);

fn cycles(text: &str) -> std::result::Result<Range<u64>, &'static str> {
    let range = text.split_once("..").and_then(|(first, end)| Some(first.parse().ok()?..end.parse().ok()?));
    range.filter(|range| !range.is_empty()).ok_or("expected two rising numbers, such as 500..2000")
}

fn announce(build: &Build, what: &str) {
    if !build.is_made() {
        note(format_args!(
            "Building the {what} for this machine with Verilator, once; this takes a minute or two"
        ));
    }
}

impl RtlFlags {
    pub fn building_in(cache: Option<ImageCache>) -> Self {
        Self { cache, ..Self::default() }
    }

    fn builds(&self) -> Result<PathBuf> {
        Ok(ImageCache::chosen(self.cache.as_ref())?.builds())
    }

    pub fn stalls(&self) -> bool {
        self.stalls.is_some()
    }

    pub fn dumps(&self) -> bool {
        self.waveform.is_some()
    }

    pub fn given(&self) -> [DeviceFlag; 4] {
        use DeviceKind::{BoardRtl, Rtl};
        [
            ("--stalls", self.stalls.is_some(), &[Rtl, BoardRtl]),
            ("--waveform", self.waveform.is_some(), &[Rtl]),
            ("--rtl-sources", self.rtl_sources.is_some(), &[Rtl, BoardRtl]),
            ("--cycle-limit", self.cycle_limit.is_some(), &[Rtl]),
        ]
    }

    /// Builds the board top unless the cache has it.
    pub fn simulate_board(&self, machine: &Machine) -> Result<SimulatedBoard> {
        let options =
            BoardOptions { cache: self.builds()?, sources: self.rtl_sources.clone(), stalls: self.stalls };
        announce(&options.build(machine)?, "board top");
        let (mut board, mut shown) = (SimulatedBoard::new(machine, &options)?, Instant::now());
        board.progress = Box::new(move |cycles| {
            if shown.elapsed() >= PROGRESS_INTERVAL && !terminal::is_within_line() {
                shown = Instant::now();
                note(format_args!("Running the board top: {cycles} cycles so far"));
            }
        });
        Ok(board)
    }

    /// Builds the core unless the cache has it.
    pub fn start(&self, machine: &Machine, image: Image, writable_bytes: u64) -> Result<Rtl> {
        let cycles = self.waveform_cycles.clone().unwrap_or(DUMPED_CYCLES);
        let options = Options {
            cache: self.builds()?,
            waveform: self.waveform.clone().map(|path| Waveform { path, cycles }),
            cycle_limit: self.cycle_limit,
            sources: self
                .rtl_sources
                .as_ref()
                .map(|path| Sources::for_machine(machine)?.edited(path))
                .transpose()?,
        };
        announce(&options.build(machine)?, "core");
        let mut memory: Box<dyn MemoryPort> = Box::new(FastMemory::new(machine));
        if let Some(seed) = self.stalls {
            memory = Box::new(RandomStalls::new(memory, seed));
        }
        let mut rtl = Rtl::new(machine, image, writable_bytes, memory, &options)?;
        rtl.progress = Box::new(|entry| {
            let mut progress = Progress::new("Running the core", entry.instructions.into());
            // A reply that is being printed is its own progress, and a bar would wipe its line.
            let (mut reached, shown) = (0, !terminal::is_within_line());
            Box::new(move |index| {
                let further = index.saturating_sub(reached);
                reached += further;
                if shown {
                    progress.advance(further as u64);
                }
            })
        });
        Ok(rtl)
    }
}
