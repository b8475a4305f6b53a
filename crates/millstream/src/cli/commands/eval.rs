//! `millstream eval`

use std::path::PathBuf;

use clap::Args;

use crate::Result;
use crate::cli::device_flags::Threads;
use crate::cli::flags::CompileFlags;
use crate::cli::output::Output;
use crate::cli::scoring::{ScoringFlags, set};

#[derive(Args)]
pub struct Eval {
    /// A hub name, a checkpoint's folder, a GGUF file or an image
    model: PathBuf,
    /// Text to score: plain, or JSON Lines of `text` or `messages`; may be repeated [default: text that the baseline generates]
    #[arg(long, value_name = "FILE")]
    text: Vec<PathBuf>,
    /// Exit with 1 unless this is kept: strict-v1, balanced-v1, compact-v1 or a file
    #[arg(long, value_name = "NAME|FILE.toml")]
    contract: Option<String>,
    /// Fit the weights to this text first, as `compile --calibrate` does
    #[arg(long, value_name = "TEXT")]
    calibrate: Option<PathBuf>,
    /// An image's checkpoint, if it has moved, or the image was compiled elsewhere
    #[arg(long, value_name = "MODEL")]
    baseline: Option<PathBuf>,
    #[command(flatten)]
    scoring: ScoringFlags,
    #[command(flatten)]
    flags: CompileFlags,
    #[command(flatten)]
    threads: Threads,
    #[command(flatten)]
    output: Output,
}

impl Eval {
    pub fn run(&self) -> Result {
        let mut request = crate::Eval::new().scoring(self.scoring.scoring());
        request = self.text.iter().fold(request, crate::Eval::text);
        request = set(request, self.contract.as_ref(), crate::Eval::contract);
        request = set(request, self.calibrate.as_ref(), crate::Eval::calibrate);
        request = set(request, self.baseline.as_ref(), crate::Eval::baseline);
        let options = self.threads.apply(self.flags.options()?);
        let report = crate::eval(&self.model, &request, &options)?;
        self.output.show(&report)?;
        report.check()
    }
}
