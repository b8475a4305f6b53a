//! The devices that `--device` can name.

use clap::ValueEnum;
use millstream_runtime::{Error, Result};

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum DeviceKind {
    /// The fast, bit-exact emulator
    Emulator,
    /// The SystemVerilog core, simulated cycle by cycle with Verilator
    Rtl,
    /// The core in this KV260's FPGA
    Board,
    /// The board's driver, on the board top simulated with Verilator
    BoardRtl,
}

/// A flag, whether it was given, and the devices that take it.
pub type DeviceFlag = (&'static str, bool, &'static [DeviceKind]);

impl DeviceKind {
    /// What a sentence calls it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Emulator => "emulator",
            Self::Rtl => "RTL",
            Self::Board => "board",
            Self::BoardRtl => "simulated board",
        }
    }

    /// Whether the board's driver runs it.
    pub fn is_board(self) -> bool {
        matches!(self, Self::Board | Self::BoardRtl)
    }

    /// Refuses a flag that this device would ignore.
    pub fn admit(self, (flag, given, takers): DeviceFlag) -> Result {
        if !given || takers.contains(&self) {
            return Ok(());
        }
        let values = takers.iter().filter_map(ValueEnum::to_possible_value);
        let names: Vec<_> = values.map(|value| value.get_name().to_owned()).collect();
        Err(Error::Request(format!("{flag} applies only with --device {}", names.join(" or "))))
    }
}
