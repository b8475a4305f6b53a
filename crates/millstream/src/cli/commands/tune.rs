//! `millstream tune`

use std::path::PathBuf;

use clap::{ArgGroup, Args};

use crate::Result;
use crate::cli::calibration::CalibrationFlags;
use crate::cli::device_flags::Threads;
use crate::cli::flags::TargetFlags;
use crate::cli::numbers::{real, whole};
use crate::cli::output::Output;
use crate::cli::scoring::{ScoringFlags, set};

#[derive(Args)]
#[command(group = ArgGroup::new("goal"), group = ArgGroup::new("job").required(true).multiple(true).args(["contract", "bits", "ms_per_token", "front"]))]
pub struct Tune {
    /// A hub name, a checkpoint's folder or a GGUF file
    model: PathBuf,
    /// Find the fastest map that keeps this: strict-v1, balanced-v1, compact-v1 or a file
    #[arg(long, value_name = "NAME|FILE.toml", group = "goal")]
    contract: Option<String>,
    /// Find the best map with at most so many bits per weight
    #[arg(long, value_name = "B", group = "goal", value_parser = real::<f64>)]
    bits: Option<f64>,
    /// Find the best map whose decode step takes at most so many milliseconds on the machine
    #[arg(long, value_name = "T", group = "goal", value_parser = real::<f64>)]
    ms_per_token: Option<f64>,
    /// Draw quality against size and against cycles too; without a goal, write only that page
    #[arg(long)]
    front: bool,
    /// Where to write the image. Its map and a report go beside it, with .toml and .html added to the name
    #[arg(short, long, value_name = "IMAGE")]
    out: PathBuf,
    #[command(flatten)]
    calibration: CalibrationFlags,
    /// Other text, to choose the map on; may be repeated [default: built-in prose, chat, code and other languages]
    #[arg(long, value_name = "TEXT")]
    selection: Vec<PathBuf>,
    /// A third text, which is scored once, at the end; may be repeated [default: more of those four kinds]
    #[arg(long, value_name = "TEXT")]
    held_out: Vec<PathBuf>,
    /// The share of each budget that a map must leave unused on the selection text [default: 0.1]
    #[arg(long, value_name = "SHARE", value_parser = real::<f64>)]
    margin: Option<f64>,
    /// The width of the KV cache: 16, 8 or 4 [default: searched, for a step at the end of --context]
    #[arg(long, value_name = "BITS", value_parser = whole::<u32>)]
    cache_bits: Option<u32>,
    /// The width of recurrent state: 32 or 16 [default: searched]
    #[arg(long, value_name = "BITS", value_parser = whole::<u32>)]
    state_bits: Option<u32>,
    #[command(flatten)]
    scoring: ScoringFlags,
    #[command(flatten)]
    target: TargetFlags,
    #[command(flatten)]
    threads: Threads,
    #[command(flatten)]
    output: Output,
}

impl Tune {
    pub fn run(&self) -> Result {
        let mut request = crate::Tune::new().front(self.front).scoring(self.scoring.scoring());
        request = set(request, self.contract.as_ref(), crate::Tune::contract);
        request = set(request, self.bits, crate::Tune::bits);
        request = set(request, self.ms_per_token, crate::Tune::ms_per_token);
        request = self.calibration.apply(request, crate::Tune::calibrate, crate::Tune::calibration_windows);
        request = self.selection.iter().fold(request, crate::Tune::selection);
        request = self.held_out.iter().fold(request, crate::Tune::held_out);
        request = set(request, self.margin, crate::Tune::margin);
        request = set(request, self.cache_bits, crate::Tune::cache_bits);
        request = set(request, self.state_bits, crate::Tune::state_bits);
        let options = self.threads.apply(self.target.options()?);
        let report = crate::tune(&self.model, &self.out, &request, &options)?;
        self.output.show(&report)?;
        report.check()
    }
}
