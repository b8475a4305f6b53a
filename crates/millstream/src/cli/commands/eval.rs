//! `millstream eval`

use std::path::PathBuf;

use clap::Args;

use crate::Result;
use crate::cli::calibration::CalibrationFlags;
use crate::cli::device_flags::Threads;
use crate::cli::flags::TargetFlags;
use crate::cli::output::Output;
use crate::cli::scoring::{ScoringFlags, set};

#[derive(Args)]
pub struct Eval {
    /// A hub name, a checkpoint's folder, a GGUF file or an image
    model: PathBuf,
    /// More images of the same checkpoint, or that checkpoint, to compare on the same tokens
    #[arg(value_name = "MODEL")]
    others: Vec<PathBuf>,
    /// A format or a precision map for the checkpoint; may be repeated, and may have formats that the device lacks:
    /// fp8_e4m3, fp8_e5m2, nvfp4, nf4, int2 to int8 [default: w8]
    #[arg(long, value_name = "FORMAT|MAP.toml")]
    precision: Vec<PathBuf>,
    /// Text to score: plain, or JSON Lines of `text` or `messages`; may be repeated. `default` is the built-in prose, chat, code and other languages [default: text that the baseline generates]
    #[arg(long, value_name = "FILE")]
    text: Vec<PathBuf>,
    /// Exit with 1 unless this is kept: strict-v1, balanced-v1, compact-v1 or a file
    #[arg(long, value_name = "NAME|FILE.toml")]
    contract: Option<String>,
    #[command(flatten)]
    calibration: CalibrationFlags,
    /// An image's checkpoint, if it has moved, or the image was compiled elsewhere
    #[arg(long, value_name = "MODEL")]
    baseline: Option<PathBuf>,
    /// Compare with the checkpoint in floating point, and not with its w16 image
    #[arg(long)]
    float_baseline: bool,
    /// Also measure the error of each layer's output, in the float model
    #[arg(long)]
    layer_errors: bool,
    /// Write each position's result: CSV if the name ends in .csv, and otherwise JSON Lines
    #[arg(long, value_name = "FILE")]
    per_token: Option<PathBuf>,
    #[command(flatten)]
    scoring: ScoringFlags,
    #[command(flatten)]
    flags: TargetFlags,
    #[command(flatten)]
    threads: Threads,
    #[command(flatten)]
    output: Output,
}

impl Eval {
    pub fn run(&self) -> Result {
        let mut request = crate::Eval::new().scoring(self.scoring.scoring());
        request = request.float_baseline(self.float_baseline).layer_errors(self.layer_errors);
        request = self.others.iter().fold(request, crate::Eval::model);
        request = self.precision.iter().fold(request, crate::Eval::precision);
        request = set(request, self.per_token.as_ref(), crate::Eval::per_token);
        request = self.text.iter().fold(request, crate::Eval::text);
        request = set(request, self.contract.as_ref(), crate::Eval::contract);
        request = self.calibration.apply(request, crate::Eval::calibrate, crate::Eval::calibration_windows);
        request = set(request, self.baseline.as_ref(), crate::Eval::baseline);
        let options = self.threads.apply(self.flags.options()?);
        let report = crate::eval(&self.model, &request, &options)?;
        self.output.show(&report)?;
        report.check()
    }
}
