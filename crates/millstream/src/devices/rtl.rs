//! The Verilated core and board top as devices to choose: their options and their memory.

use std::ops::Range;
use std::path::PathBuf;

use millstream_cost_model::{AddressedMemory, Dram, DramModel, FastMemory, MemoryPort};
use millstream_drivers::verilated::{
    BoardOptions, CoreOptions, RandomStalls, Rtl, SimulatedBoard, Sources, Waveform,
};
use millstream_isa::{DeviceError, Machine, ReadOnlyDram};

use super::kind::{Device, DeviceOption};
use crate::cache::ImageCache;
use crate::{Error, Result};

#[derive(Clone, Debug, Default)]
pub struct RtlOptions {
    pub stalls: Option<u64>,
    pub waveform: Option<PathBuf>,
    pub waveform_cycles: Option<Range<u64>>,
    pub rtl_sources: Option<PathBuf>,
    pub cycle_limit: Option<u64>,
    pub cache: Option<ImageCache>,
    /// In place of the fast model.
    pub dram: Option<DramModel>,
}

/// A dump grows by kilobytes a cycle, so a whole model's would fill a disk.
const DUMPED_CYCLES: Range<u64> = 0..10_000;

impl RtlOptions {
    fn builds(&self) -> Result<PathBuf> {
        Ok(ImageCache::chosen(self.cache.as_ref())?.builds())
    }

    pub fn stalls(&self) -> bool {
        self.stalls.is_some()
    }

    pub fn check(&self) -> Result {
        match &self.waveform_cycles {
            Some(_) if self.waveform.is_none() => Err(Error::refusal(
                "the `waveform_cycles` option needs the `waveform` option; give both, or neither",
            )),
            Some(cycles) if cycles.is_empty() => Err(Error::refusal(
                "the `waveform_cycles` option is empty; give two rising numbers, such as 500..2000",
            )),
            _ => Ok(()),
        }
    }

    pub fn given(&self) -> [DeviceOption; 5] {
        use Device::{BoardRtl, Emulator, Rtl};
        [
            ("stalls", self.stalls.is_some(), &[Rtl, BoardRtl]),
            ("waveform", self.waveform.is_some(), &[Rtl]),
            ("waveform_cycles", self.waveform_cycles.is_some(), &[Rtl]),
            ("rtl_sources", self.rtl_sources.is_some(), &[Rtl, BoardRtl]),
            ("cycle_limit", self.cycle_limit.is_some(), &[Emulator, Rtl]),
        ]
    }

    /// Builds the board top unless the cache has it.
    pub fn simulate_board(&self, machine: &Machine) -> Result<SimulatedBoard> {
        if self.dram.is_some_and(|model| model.dram() != Dram::Ddr4) {
            return Err(Error::refusal(
                "a KV260 has DDR4; give the `memory` option fast, banked-ddr4 or ddr4",
            ));
        }
        let options = BoardOptions {
            cache: self.builds()?,
            sources: self.rtl_sources.clone(),
            stalls: self.stalls,
            dram: self.dram,
        };
        Ok(SimulatedBoard::new(machine, &options)?)
    }

    /// Builds the core unless the cache has it.
    pub fn start(&self, machine: &Machine, read_only: ReadOnlyDram, writable_bytes: u64) -> Result<Rtl> {
        let cycles = self.waveform_cycles.clone().unwrap_or(DUMPED_CYCLES);
        let options = CoreOptions {
            cache: self.builds()?,
            waveform: self.waveform.clone().map(|path| Waveform { path, cycles }),
            cycle_limit: self.cycle_limit,
            sources: self
                .rtl_sources
                .as_ref()
                .map(|path| Sources::for_machine(machine)?.edited(path))
                .transpose()?,
        };
        let mut memory: Box<dyn MemoryPort + Send> = match self.dram {
            None => Box::new(FastMemory::new(machine)),
            Some(model) => Box::new(AddressedMemory::new(machine, model).map_err(DeviceError::specific)?),
        };
        if let Some(seed) = self.stalls {
            memory = Box::new(RandomStalls::new(memory, seed));
        }
        Ok(Rtl::new(machine, read_only, writable_bytes, memory, &options)?)
    }
}
