//! `millstream compile`

use std::path::PathBuf;

use clap::Args;

use crate::Result;
use crate::cli::calibration::CalibrationFlags;
use crate::cli::device_flags::Threads;
use crate::cli::flags::CompileFlags;
use crate::cli::output::Output;

#[derive(Args)]
pub struct Compile {
    /// A hub name, a checkpoint's folder, a GGUF file or an image; without -o, also a bare config.json
    model: PathBuf,
    /// Where to write the image
    #[arg(short, long, value_name = "IMAGE")]
    out: Option<PathBuf>,
    #[command(flatten)]
    calibration: CalibrationFlags,
    /// Calibrate on the assistant's tokens alone, in records of `messages`
    #[arg(long)]
    assistant_only: bool,
    /// Print the model as a stage of the compiler leaves it, and write nothing
    #[arg(long, value_name = "STAGE", conflicts_with = "out", ignore_case = true)]
    #[arg(value_parser = Vec::from_iter(crate::Compile::stages()))]
    emit: Option<String>,
    #[command(flatten)]
    flags: CompileFlags,
    #[command(flatten)]
    threads: Threads,
    #[command(flatten)]
    output: Output,
}

impl Compile {
    pub fn run(&self) -> Result {
        let request = self
            .out
            .iter()
            .fold(crate::Compile::new().assistant_only(self.assistant_only), crate::Compile::out);
        let request =
            self.calibration.apply(request, crate::Compile::calibrate, crate::Compile::calibration_windows);
        let request = self.emit.iter().fold(request, crate::Compile::emit);
        let options = self.threads.apply(self.flags.options()?);
        self.output.show(&crate::compile(&self.model, &request, &options)?)
    }
}
