//! Starts whichever device was asked for.

mod board;
mod kind;
mod rtl;
mod threads;

pub use kind::Device;
use millstream_drivers::kv260::Board;
use millstream_emulator::{Emulator, Engine, Kernels};
use millstream_image::Manifest;
use millstream_isa::Machine;
pub use threads::Threads;

use self::board::BoardOptions;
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
        image: millstream_emulator::Image,
    ) -> Result<Box<dyn millstream_isa::Device>> {
        self.start(&manifest.machine, image, manifest.dram.writable_bytes())
    }

    pub fn kernels(&self) -> Kernels {
        self.kernels.unwrap_or_else(Kernels::best)
    }

    pub fn kind(&self) -> Device {
        self.device.unwrap_or(Device::Emulator)
    }

    fn emulator_options(&self) -> millstream_emulator::Options {
        millstream_emulator::Options { threads: self.threads.count(), kernels: self.kernels() }
    }

    pub fn engine(&self) -> Result<Engine> {
        Ok(Engine::new(self.emulator_options())?)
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

    /// The real board, or its simulation if that was asked for.
    pub fn start_board(
        &self,
        machine: &Machine,
        image: &millstream_emulator::Image,
        writable_bytes: u64,
    ) -> Result<Board> {
        let platform = match self.kind() {
            Device::BoardRtl => Box::new(self.rtl.simulate_board(machine)?),
            _ => board::real_platform()?,
        };
        self.board.start(platform, machine, (**image).as_ref(), writable_bytes)
    }

    pub fn start(
        &self,
        machine: &Machine,
        image: millstream_emulator::Image,
        writable_bytes: u64,
    ) -> Result<Box<dyn millstream_isa::Device>> {
        self.check()?;
        Ok(match self.kind() {
            Device::Emulator => {
                Box::new(Emulator::new(machine, image, writable_bytes, self.emulator_options())?)
            }
            Device::Rtl => Box::new(self.rtl.start(machine, image, writable_bytes)?),
            Device::Board | Device::BoardRtl => {
                Box::new(self.start_board(machine, &image, writable_bytes)?)
            }
        })
    }
}
