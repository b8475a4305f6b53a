//! How a model is compiled, and what runs it.

use std::path::PathBuf;

use millstream_emulator::MAX_THREADS;
use millstream_runtime::ImageCache;

use super::{Error, Machine, Precision, Result};
use crate::devices::{DeviceFlags, DeviceKind, Threads};
use crate::recipe::Recipe;

/// What runs the programs. All give the same bits.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Device {
    /// The fast emulator.
    #[default]
    Emulator,
    /// The SystemVerilog core, which Verilator builds once for each machine.
    Rtl,
    /// The core in this KV260's FPGA.
    Board,
    /// The board's driver on the simulated board top.
    BoardRtl,
}

/// How to compile and where to run. A compiled image keeps its own settings, and refuses others.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Options {
    recipe: Recipe,
    device: Device,
    threads: Option<usize>,
}

impl Options {
    /// `w8` for `kv260`, on the emulator with every core.
    pub fn new() -> Self {
        Self::default()
    }

    /// The machine to compile for.
    pub fn machine(mut self, machine: Machine) -> Self {
        self.recipe.machine = Some(machine.0);
        self
    }

    /// The formats of the weights.
    pub fn precision(mut self, precision: Precision) -> Self {
        self.recipe.precision = Some(precision.0);
        self
    }

    /// The positions that a language model has room for: by default 8,192, or its limit if that is smaller.
    pub fn context(mut self, positions: usize) -> Self {
        self.recipe.context = Some(positions);
        self
    }

    /// What runs the programs.
    pub fn device(self, device: Device) -> Self {
        Self { device, ..self }
    }

    /// The threads that pack weights and run the emulator.
    pub fn threads(self, threads: usize) -> Self {
        Self { threads: Some(threads), ..self }
    }

    /// Keeps compiled images and builds of the RTL here, and not where the command line does.
    pub fn cache(mut self, folder: impl Into<PathBuf>) -> Self {
        self.recipe.cache = Some(ImageCache::new(folder));
        self
    }

    pub(super) fn recipe(&self) -> Result<&Recipe> {
        match self.recipe.context {
            Some(0) => Err(Error::refusal("the context is 0; give it at least 1 position")),
            _ => Ok(&self.recipe),
        }
    }

    pub(super) fn devices(&self) -> Result<DeviceFlags> {
        if let Some(threads) = self.threads.filter(|threads| !(1..=MAX_THREADS).contains(threads)) {
            return Err(Error::refusal(format!(
                "{threads} threads are asked for; use from 1 to {MAX_THREADS}"
            )));
        }
        let kind = match self.device {
            Device::Emulator => DeviceKind::Emulator,
            Device::Rtl => DeviceKind::Rtl,
            Device::Board => DeviceKind::Board,
            Device::BoardRtl => DeviceKind::BoardRtl,
        };
        let threads = Threads { threads: self.threads.map(|threads| threads as u16) };
        Ok(DeviceFlags::new(kind, threads, self.recipe.cache.clone()))
    }
}
