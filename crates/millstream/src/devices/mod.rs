//! Starts whichever device was asked for.

mod board;
mod kind;
mod rtl;
mod threads;

use std::sync::Arc;

pub use kind::Device;
use millstream_drivers::checked::Checked;
use millstream_drivers::kv260::Board;
use millstream_emulator::{Emulator, Engine, Kernels};
use millstream_image::{Image, Manifest};
use millstream_isa::{Machine, ReadOnlyDram};
pub use threads::Threads;

use self::board::BoardOptions;
#[cfg(feature = "cli")]
pub use self::board::{real_platform, system_root};
use self::rtl::RtlOptions;
use crate::{Error, Result};

/// The device that was asked for, with its options.
#[derive(Clone, Debug, Default)]
pub struct Devices {
    pub device: Option<Device>,
    pub threads: Threads,
    pub kernels: Option<Kernels>,
    pub rtl: RtlOptions,
    pub board: BoardOptions,
}

impl Devices {
    /// Starts the device with a compiled model on it.
    pub fn load(
        &self,
        manifest: &Manifest,
        read_only: ReadOnlyDram,
    ) -> Result<Box<dyn millstream_isa::Device>> {
        self.start(&manifest.machine, read_only, manifest.dram.writable_bytes())
    }

    pub fn kernels(&self) -> Kernels {
        self.kernels.unwrap_or_else(Kernels::best)
    }

    pub fn kind(&self) -> Device {
        self.device.unwrap_or(Device::Emulator)
    }

    pub fn emulator_options(&self) -> millstream_emulator::EmulatorOptions {
        millstream_emulator::EmulatorOptions { threads: self.threads.count(), kernels: self.kernels() }
    }

    /// For a command that measures the emulator or a board.
    pub fn no_bare_rtl(&self, command: &str) -> Result {
        if self.kind() == Device::Rtl {
            return Err(Error::refusal(format!(
                "`{command}` does not run the RTL; drop the `device` option, or use `verify` for the RTL's cycles and speed"
            )));
        }
        self.check()
    }

    /// For a command that holds a device to the emulator.
    pub fn checked_kind(&self) -> Result<Device> {
        match self.device.unwrap_or(Device::Rtl) {
            Device::Emulator => Err(Error::refusal(
                "the emulator is the reference; give the `device` option rtl, board or board-rtl".to_owned(),
            )),
            kind => self.check_for(kind).map(|()| kind),
        }
    }

    fn check_for(&self, kind: Device) -> Result {
        self.rtl.check()?;
        if self.board.timeout.is_some_and(|time| time.is_zero()) {
            return Err(Error::refusal("the `timeout` option is 0; give a positive number of seconds"));
        }
        self.rtl.given().into_iter().chain([self.board.given()]).try_for_each(|flag| kind.admit(flag))
    }

    /// Refuses options that the device would ignore.
    pub fn check(&self) -> Result {
        self.threads.check()?;
        if self.kernels.is_some() && self.kind() != Device::Emulator {
            return Err(Error::refusal(
                "the `kernels` option is the emulator's; drop it or the `device` option".to_owned(),
            ));
        }
        self.check_for(self.kind())
    }

    pub fn start_emulator(
        &self,
        machine: &Machine,
        read_only: ReadOnlyDram,
        writable_bytes: u64,
    ) -> Result<Emulator> {
        let mut emulator = Emulator::new(machine, read_only, writable_bytes, self.emulator_options())?;
        emulator.set_cycle_limit(self.rtl.cycle_limit);
        Ok(emulator)
    }

    /// The real board, or its simulation if that was asked for.
    pub fn start_board(
        &self,
        machine: &Machine,
        read_only: &ReadOnlyDram,
        writable_bytes: u64,
    ) -> Result<Board> {
        let platform = match self.kind() {
            Device::BoardRtl => Box::new(self.rtl.simulate_board(machine)?),
            _ => board::real_platform()?,
        };
        self.board.start(platform, machine, (**read_only).as_ref(), writable_bytes)
    }

    /// Starts the RTL or a board with an image on it, and holds it to the emulator.
    pub fn start_checked(&self, image: Arc<Image>) -> Result<Checked> {
        let Manifest { machine, dram, .. } = image.manifest();
        let engine = Engine::new(self.emulator_options())?;
        let mut checked = if self.kind().is_board() {
            Checked::board(self.start_board(machine, &image.dram(), dram.writable_bytes())?, image, engine)?
        } else {
            Checked::core(self.rtl.start(machine, image.dram(), dram.writable_bytes())?, image, engine)?
        };
        checked.dram = self.rtl.dram;
        Ok(checked)
    }

    pub fn start(
        &self,
        machine: &Machine,
        read_only: ReadOnlyDram,
        writable_bytes: u64,
    ) -> Result<Box<dyn millstream_isa::Device>> {
        self.check()?;
        Ok(match self.kind() {
            Device::Emulator => Box::new(self.start_emulator(machine, read_only, writable_bytes)?),
            Device::Rtl => Box::new(self.rtl.start(machine, read_only, writable_bytes)?),
            Device::Board | Device::BoardRtl => {
                Box::new(self.start_board(machine, &read_only, writable_bytes)?)
            }
        })
    }
}
