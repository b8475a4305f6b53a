//! `millstream logits`

use std::path::PathBuf;

use clap::Args;

use crate::cli::flags::RunFlags;
use crate::cli::output::Output;
use crate::{Result, TokenIds};

#[derive(Args)]
pub struct Logits {
    /// A hub name, a checkpoint's folder, a GGUF file or an image
    model: PathBuf,
    /// A JSON array of token ids
    #[arg(long, value_name = "FILE.json")]
    ids: PathBuf,
    /// Receives f32 `logits` [positions, vocabulary], and `mtp_logits` if the model has a draft network
    #[arg(short, long, value_name = "OUT.safetensors")]
    out: PathBuf,
    #[command(flatten)]
    run: RunFlags,
    #[command(flatten)]
    output: Output,
}

impl Logits {
    pub fn run(&self) -> Result {
        let ids = TokenIds::read(&self.ids)?;
        self.output.show(&crate::write_logits(&self.model, ids, &self.out, &self.run.options()?)?)
    }
}
