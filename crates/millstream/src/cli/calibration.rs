//! What the commands that calibrate share.

use std::path::PathBuf;

use clap::Args;

use crate::cli::numbers::whole;
use crate::cli::scoring::set;

#[derive(Args)]
pub struct CalibrationFlags {
    /// Fit the weights to this text: plain, or JSON Lines of `text` or `messages`; may be repeated. `default`, or no name, is
    /// the built-in prose, chat, code and other languages, which `tune` takes anyway
    #[arg(long, value_name = "TEXT", num_args = 0..=1, default_missing_value = "default")]
    calibrate: Vec<PathBuf>,
    /// The most windows of 512 tokens to calibrate on [default: 64 of files; all 86 of the built-in text]
    #[arg(long, value_name = "N", value_parser = whole::<usize>)]
    calibration_windows: Option<usize>,
}

impl CalibrationFlags {
    /// Gives a request its texts and its number of windows.
    pub fn apply<R>(
        &self,
        request: R,
        text: impl Fn(R, PathBuf) -> R,
        windows: impl FnOnce(R, usize) -> R,
    ) -> R {
        set(self.calibrate.iter().cloned().fold(request, text), self.calibration_windows, windows)
    }
}
