//! `millstream verify`

use std::path::PathBuf;

use clap::Args;

use crate::cli::flags::RunFlags;
use crate::cli::memory_flag::MemoryFlag;
use crate::cli::numbers::whole;
use crate::cli::output::Output;
use crate::{Result, TokenIds};

#[derive(Args)]
pub struct Verify {
    /// A hub name, a checkpoint's folder, a GGUF file or an image
    model: PathBuf,
    /// Tokens that the emulator alone reads first, to fill the caches and the state
    #[arg(long, value_name = "P", default_value_t = 0, value_parser = whole::<usize>)]
    position: usize,
    /// Tokens that the device then reads as a prompt
    #[arg(long, value_name = "N", default_value_t = 2, value_parser = whole::<usize>)]
    prefill: usize,
    /// Decode steps that follow, each on the greediest token after the last
    #[arg(long, value_name = "N", default_value_t = 2, value_parser = whole::<usize>)]
    tokens: usize,
    /// A JSON array of the ids to begin with [default: 100, 101 and so on]
    #[arg(long, value_name = "FILE.json")]
    ids: Option<PathBuf>,
    #[command(flatten)]
    memory: MemoryFlag,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    run: RunFlags,
}

impl Verify {
    pub fn run(&self) -> Result {
        let request = crate::Verify::new().position(self.position).prefill(self.prefill).tokens(self.tokens);
        let request = request.memory(self.memory.memory);
        let request =
            self.ids.as_ref().map(TokenIds::read).transpose()?.into_iter().fold(request, crate::Verify::ids);
        let verification = crate::verify(&self.model, &request, &self.run.options()?)?;
        // The text of a difference is the error's message.
        if verification.identical || self.output.json {
            self.output.show(&verification)?;
        }
        verification.check()
    }
}
