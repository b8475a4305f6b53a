//! `millstream bench`

use std::path::PathBuf;

use clap::Args;

use crate::Result;
use crate::cli::flags::RunFlags;
use crate::cli::numbers::whole;
use crate::cli::output::Output;

#[derive(Args)]
pub struct Bench {
    /// A hub name, a checkpoint's folder, a GGUF file or an image
    model: PathBuf,
    /// Where the prompt and the steps start; the tokens before are not run, and their keys and values are zeros
    #[arg(long, value_name = "P", default_value_t = 0, value_parser = whole::<usize>)]
    position: usize,
    /// Tokens in the prompt; 0 leaves it out [default: 512, or as many as the context holds]
    #[arg(long, value_name = "N", value_parser = whole::<usize>)]
    prefill: Option<usize>,
    /// Decode steps; 0 leaves them out [default: 128, or as many as the context holds]
    #[arg(long, value_name = "N", value_parser = whole::<usize>)]
    tokens: Option<usize>,
    /// Timed runs of each, of which the median counts
    #[arg(long, value_name = "N", default_value_t = 3, value_parser = whole::<usize>)]
    runs: usize,
    #[command(flatten)]
    run: RunFlags,
    #[command(flatten)]
    output: Output,
}

impl Bench {
    pub fn run(&self) -> Result {
        let request = crate::Bench::new().position(self.position).runs(self.runs);
        let request = self.prefill.into_iter().fold(request, crate::Bench::prefill);
        let request = self.tokens.into_iter().fold(request, crate::Bench::tokens);
        self.output.show(&crate::bench(&self.model, &request, &self.run.options()?)?)
    }
}
