//! Trains the model of `docs/small-models.md`.

use std::path::PathBuf;
use std::process::Command;

use crate::shell::{self, Result, root};

#[derive(clap::Args)]
pub struct Arguments {
    /// UTF-8 files, one for each kind of text, of 100 KB or more each
    #[arg(required = true, num_args = 2.., value_name = "TEXT")]
    texts: Vec<PathBuf>,
    /// The checkpoint's folder. A run that was stopped goes on from there
    #[arg(short, long, value_name = "DIR")]
    out: PathBuf,
    /// Each takes 512 tokens of every text
    #[arg(long, default_value_t = 500, value_parser = clap::value_parser!(u32).range(1..))]
    steps: u32,
    /// For the first weights and the order of the windows
    #[arg(long, default_value_t = 0)]
    seed: u32,
    /// A Python that has torch and transformers
    #[arg(long, default_value = "python3", value_name = "PROGRAM")]
    python: PathBuf,
}

pub fn run(Arguments { texts, out, steps, seed, python }: &Arguments) -> Result {
    let mut script = Command::new(python);
    script.arg(root().join("xtask/python/train_moe.py")).arg("--output").arg(out);
    script.args(["--steps", &steps.to_string(), "--seed", &seed.to_string(), "--"]).args(texts);
    shell::run(script.env("RAYON_NUM_THREADS", "1"))
}
