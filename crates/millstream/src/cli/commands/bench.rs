//! `millstream bench`

use std::path::PathBuf;

use clap::Args;

use crate::Result;
use crate::cli::flags::RunFlags;
use crate::cli::output::Output;

#[derive(Args)]
pub struct Bench {
    /// A hub name, a checkpoint's folder or an image
    model: PathBuf,
    #[command(flatten)]
    run: RunFlags,
    #[command(flatten)]
    output: Output,
}

impl Bench {
    pub fn run(&self) -> Result {
        self.output.show(&crate::bench(&self.model, &self.run.options()?)?)
    }
}
