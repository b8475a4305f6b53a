//! The Verilated core as the commands use it: its flags, its memory and its progress.

use std::ops::Range;
use std::path::PathBuf;

use clap::Args;
use millstream_isa::{Machine, MemoryPort};
use millstream_rtl::{Image, Options, RandomStalls, Rtl, Sources, Waveform};
use millstream_runtime::{Error, ImageCache, Progress, note};
use millstream_timing::FastMemory;

use crate::output::{self, Result};

#[derive(Args)]
pub struct RtlFlags {
    /// RTL: stall the memory at random, from this seed; it changes cycles and never bytes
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
}

/// A dump grows by kilobytes a cycle, so a whole model's would fill a disk.
const DUMPED_CYCLES: Range<u64> = 0..10_000;

fn cycles(text: &str) -> std::result::Result<Range<u64>, &'static str> {
    let range = text.split_once("..").and_then(|(first, end)| Some(first.parse().ok()?..end.parse().ok()?));
    range.filter(|range| !range.is_empty()).ok_or("expected two rising numbers, such as 500..2000")
}

impl RtlFlags {
    pub fn stalls(&self) -> bool {
        self.stalls.is_some()
    }

    /// For any other device.
    pub fn refuse_any(&self) -> Result {
        let given = [
            ("--stalls", self.stalls.is_some()),
            ("--waveform", self.waveform.is_some()),
            ("--rtl-sources", self.rtl_sources.is_some()),
            ("--cycle-limit", self.cycle_limit.is_some()),
        ];
        match given.into_iter().find(|&(_, given)| given) {
            Some((flag, _)) => Err(Error::Request(format!("{flag} applies only with --device rtl"))),
            None => Ok(()),
        }
    }

    /// Builds the core unless the cache has it.
    pub fn start(&self, machine: &Machine, image: Image, writable_bytes: u64) -> Result<Rtl> {
        let cycles = self.waveform_cycles.clone().unwrap_or(DUMPED_CYCLES);
        let options = Options {
            cache: ImageCache::from_environment()?.folder().join("rtl"),
            waveform: self.waveform.clone().map(|path| Waveform { path, cycles }),
            cycle_limit: self.cycle_limit,
            sources: self.rtl_sources.as_ref().map(|path| Sources::from_folder(machine, path)).transpose()?,
        };
        if !options.build(machine)?.is_made() {
            note("Building the core for this machine with Verilator, once; this takes a minute or two");
        }
        let mut memory: Box<dyn MemoryPort> = Box::new(FastMemory::new(machine));
        if let Some(seed) = self.stalls {
            memory = Box::new(RandomStalls::new(memory, seed));
        }
        let mut rtl = Rtl::new(machine, image, writable_bytes, memory, &options)?;
        rtl.progress = Box::new(|entry| {
            let mut progress = Progress::new("Running the core", entry.instructions.into());
            // A reply that is being printed is its own progress, and a bar would wipe its line.
            let (mut reached, shown) = (0, !output::is_within_line());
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
