//! Starts whichever device was asked for.

mod board;
mod kind;
mod rtl;
mod threads;

use clap::Args;
pub use kind::DeviceKind;
use millstream_board::Board;
use millstream_compiler::Manifest;
use millstream_emulator::{Emulator, Engine, Kernels};
use millstream_isa::{Device, Machine};
use millstream_runtime::{Error, ImageCache, Result};
pub use threads::Threads;

use self::board::BoardFlags;
use self::rtl::RtlFlags;
use crate::choice::one_of;

#[derive(Args, Default)]
pub struct DeviceFlags {
    /// What runs the programs [default: emulator, but rtl for `verify`]
    #[arg(long, ignore_case = true)]
    device: Option<DeviceKind>,
    #[command(flatten)]
    pub threads: Threads,
    /// The emulator's kernels; all give the same bits [default: the fastest that this processor has]
    #[arg(long, ignore_case = true, value_parser = one_of(&Kernels::ALL, Kernels::name))]
    kernels: Option<Kernels>,
    #[command(flatten)]
    pub rtl: RtlFlags,
    #[command(flatten)]
    board: BoardFlags,
}

impl DeviceFlags {
    /// For a caller that has no flags. `cache` takes the place of the one that the environment names.
    pub fn new(kind: DeviceKind, threads: Threads, cache: Option<ImageCache>) -> Self {
        Self { device: Some(kind), threads, rtl: RtlFlags::building_in(cache), ..Self::default() }
    }

    /// Starts the device with a compiled model on it.
    pub fn load(&self, manifest: &Manifest, image: millstream_emulator::Image) -> Result<Box<dyn Device>> {
        self.start(&manifest.machine, image, manifest.dram.writable_bytes())
    }

    pub fn kernels(&self) -> Kernels {
        self.kernels.unwrap_or_else(Kernels::best)
    }

    pub fn kind(&self) -> DeviceKind {
        self.device.unwrap_or(DeviceKind::Emulator)
    }

    fn emulator_options(&self) -> millstream_emulator::Options {
        millstream_emulator::Options { threads: self.threads.count(), kernels: self.kernels() }
    }

    pub fn engine(&self) -> Result<Engine> {
        Ok(Engine::new(self.emulator_options())?)
    }

    /// For a command that measures the emulator or a board.
    pub fn no_bare_rtl(&self, command: &str) -> Result {
        if self.kind() == DeviceKind::Rtl {
            return Err(Error::Request(format!(
                "`{command}` does not run the RTL; drop --device, or use `verify` for the RTL's cycles and speed"
            )));
        }
        self.check()
    }

    /// For a command that holds a device to the emulator.
    pub fn checked_kind(&self) -> Result<DeviceKind> {
        match self.device.unwrap_or(DeviceKind::Rtl) {
            DeviceKind::Emulator => Err(Error::Request(
                "the emulator is the reference; give --device rtl, board or board-rtl".to_owned(),
            )),
            kind => self.check_for(kind).map(|()| kind),
        }
    }

    fn check_for(&self, kind: DeviceKind) -> Result {
        self.rtl.given().into_iter().chain([self.board.given()]).try_for_each(|flag| kind.admit(flag))
    }

    /// Refuses flags that the device would ignore.
    pub fn check(&self) -> Result {
        if self.kernels.is_some() && self.kind() != DeviceKind::Emulator {
            return Err(Error::Request("--kernels are the emulator's; drop it or --device".to_owned()));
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
            DeviceKind::BoardRtl => Box::new(self.rtl.simulate_board(machine)?),
            _ => board::real_platform()?,
        };
        self.board.start(platform, machine, (**image).as_ref(), writable_bytes)
    }

    pub fn start(
        &self,
        machine: &Machine,
        image: millstream_emulator::Image,
        writable_bytes: u64,
    ) -> Result<Box<dyn Device>> {
        self.check()?;
        Ok(match self.kind() {
            DeviceKind::Emulator => {
                Box::new(Emulator::new(machine, image, writable_bytes, self.emulator_options())?)
            }
            DeviceKind::Rtl => Box::new(self.rtl.start(machine, image, writable_bytes)?),
            DeviceKind::Board | DeviceKind::BoardRtl => {
                Box::new(self.start_board(machine, &image, writable_bytes)?)
            }
        })
    }
}
