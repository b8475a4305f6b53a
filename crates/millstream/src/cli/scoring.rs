//! What the commands that calibrate or score text share.

use std::path::Path;

use clap::{Args, value_parser};
use millstream_accuracy::{LEAST_POSITIONS, Lab, Windows};

use crate::Result;
use crate::cache::ImageCache;

const MAX_POSITIONS: i64 = 1 << 20;

#[derive(Args)]
pub struct ScoringFlags {
    /// Positions to score; a verdict or a search needs at least the default
    #[arg(long, value_name = "N", default_value_t = LEAST_POSITIONS as u32, value_parser = value_parser!(u32).range(1..=MAX_POSITIONS))]
    positions: u32,
    /// Tokens in a window, whose second half is scored; long ones expose drift in recurrent state [default: 512]
    #[arg(long, value_name = "N")]
    pub window: Option<usize>,
    /// Seeds the text that the model generates when it is given none
    #[arg(long, value_name = "S", default_value_t = 0)]
    pub seed: u64,
    /// What runs the programs; every other device gives the emulator's bits, far more slowly
    #[arg(long, ignore_case = true, value_parser = ["emulator"])]
    device: Option<String>,
}

impl ScoringFlags {
    pub fn windows(&self, lab: &Lab) -> Result<Windows> {
        Ok(lab.windows(self.window, self.positions as usize)?)
    }
}

pub fn lab(folder: &Path) -> Result<Lab> {
    ImageCache::from_environment()?.lab(folder)
}
