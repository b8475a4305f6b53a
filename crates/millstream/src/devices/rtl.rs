//! The Verilated core and board top as devices to choose: their options, their memory and their progress.

use std::ops::Range;
use std::path::PathBuf;

use millstream_cost_model::{FastMemory, MemoryPort};
use millstream_drivers::verilated::{
    BoardOptions, Build, Image, Options, RandomStalls, Rtl, SimulatedBoard, Sources, Waveform,
};
use millstream_io::{Progress, note};
use millstream_isa::Machine;

use super::kind::{Device, DeviceOption};
use crate::Result;
use crate::cache::ImageCache;

#[derive(Clone, Debug, Default)]
pub struct RtlOptions {
    pub stalls: Option<u64>,
    pub waveform: Option<PathBuf>,
    pub waveform_cycles: Option<Range<u64>>,
    pub rtl_sources: Option<PathBuf>,
    pub cycle_limit: Option<u64>,
    pub cache: Option<ImageCache>,
}

/// A dump grows by kilobytes a cycle, so a whole model's would fill a disk.
const DUMPED_CYCLES: Range<u64> = 0..10_000;

fn announce(build: &Build, what: &str) {
    if !build.is_made() {
        note(format_args!(
            "Building the {what} for this machine with Verilator, once; this takes a minute or two"
        ));
    }
}

impl RtlOptions {
    fn builds(&self) -> Result<PathBuf> {
        Ok(ImageCache::chosen(self.cache.as_ref())?.builds())
    }

    pub fn stalls(&self) -> bool {
        self.stalls.is_some()
    }

    pub fn dumps(&self) -> bool {
        self.waveform.is_some()
    }

    pub fn given(&self) -> [DeviceOption; 4] {
        use Device::{BoardRtl, Rtl};
        [
            ("stalls", self.stalls.is_some(), &[Rtl, BoardRtl]),
            ("waveform", self.waveform.is_some(), &[Rtl]),
            ("rtl_sources", self.rtl_sources.is_some(), &[Rtl, BoardRtl]),
            ("cycle_limit", self.cycle_limit.is_some(), &[Rtl]),
        ]
    }

    /// Builds the board top unless the cache has it.
    pub fn simulate_board(&self, machine: &Machine) -> Result<SimulatedBoard> {
        let options =
            BoardOptions { cache: self.builds()?, sources: self.rtl_sources.clone(), stalls: self.stalls };
        announce(&options.build(machine)?, "board top");
        let mut board = SimulatedBoard::new(machine, &options)?;
        let (mut progress, mut shown) = (Progress::new("Cycles of the board top", 0), 0);
        board.progress = Box::new(move |cycles| {
            progress.advance(cycles.saturating_sub(std::mem::replace(&mut shown, cycles)))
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
        let mut memory: Box<dyn MemoryPort + Send> = Box::new(FastMemory::new(machine));
        if let Some(seed) = self.stalls {
            memory = Box::new(RandomStalls::new(memory, seed));
        }
        let mut rtl = Rtl::new(machine, image, writable_bytes, memory, &options)?;
        rtl.progress = Box::new(|entry| {
            let mut progress = Progress::new("Running the core", entry.instructions.into());
            let mut reached = 0;
            Box::new(move |index| {
                let further = index.saturating_sub(reached);
                reached += further;
                progress.advance(further as u64);
            })
        });
        Ok(rtl)
    }
}
