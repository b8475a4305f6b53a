//! The devices that can be chosen.

use crate::{Error, Result};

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

/// An option, whether it was given, and the devices that take it.
pub type DeviceOption = (&'static str, bool, &'static [Device]);

impl Device {
    /// Every device.
    pub const ALL: &[Self] = &[Self::Emulator, Self::Rtl, Self::Board, Self::BoardRtl];

    /// The word that chooses it: `emulator`, `rtl`, `board` or `board-rtl`.
    pub fn keyword(self) -> &'static str {
        match self {
            Self::Emulator => "emulator",
            Self::Rtl => "rtl",
            Self::Board => "board",
            Self::BoardRtl => "board-rtl",
        }
    }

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
    pub(crate) fn is_board(self) -> bool {
        matches!(self, Self::Board | Self::BoardRtl)
    }

    /// Refuses an option that this device would ignore.
    pub(crate) fn admit(self, (option, given, takers): DeviceOption) -> Result {
        if !given || takers.contains(&self) {
            return Ok(());
        }
        let keywords = Vec::from_iter(takers.iter().map(|device| device.keyword()));
        Err(Error::refusal(format!(
            "the `{option}` option applies only with the `device` option {}",
            keywords.join(" or ")
        )))
    }
}
