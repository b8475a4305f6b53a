//! `millstream compare`

use std::path::PathBuf;

use clap::Args;

use crate::cli::choice::one_of;
use crate::cli::device_flags::Threads;
use crate::cli::flags::CompileFlags;
use crate::cli::numbers::whole;
use crate::cli::output::Output;
use crate::cli::timed::WorkFlags;
use crate::{Engine, Options, Result};

const SET_HELP: &str =
    "What B changes: a key of the machine, precision, recurrence or chunk; may be repeated";

#[derive(Args)]
#[command(mut_arg("set", |set| set.required(true).help(SET_HELP)))]
pub struct Compare {
    /// A hub name, a checkpoint's folder, a GGUF file, a bare config.json or an image
    model: PathBuf,
    /// Change one key of the machine in both arms; may be repeated
    #[arg(long, value_name = "KEY=VALUE")]
    both: Vec<String>,
    #[command(flatten)]
    work: WorkFlags,
    /// The most tokens in a prefill chunk [default: the compiler's choice, up to 2,048]
    #[arg(long, value_name = "N", value_parser = whole::<usize>)]
    chunk: Option<usize>,
    /// What counts the cycles
    #[arg(long, ignore_case = true, default_value = "cycle", value_parser = one_of(Engine::ALL, Engine::keyword))]
    engine: Engine,
    #[command(flatten)]
    compile: CompileFlags,
    #[command(flatten)]
    threads: Threads,
    #[command(flatten)]
    output: Output,
}

impl Compare {
    pub fn run(mut self) -> Result {
        let request = crate::Compare::new(self.work.work()?).engine(self.engine);
        let request = self.compile.take_settings().into_iter().fold(request, crate::Compare::set);
        let request = self.both.into_iter().fold(request, crate::Compare::both);
        let options = self.threads.apply(self.compile.options()?).with(self.chunk, Options::chunk);
        let comparison = crate::compare(&self.model, &request, &options)?;
        self.output.show(&comparison)?;
        comparison.check()
    }
}
