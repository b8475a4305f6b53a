//! `millstream report`

use std::path::PathBuf;

use clap::Args;

use crate::cli::choice::one_of;
use crate::cli::device_flags::Threads;
use crate::cli::flags::CompileFlags;
use crate::cli::numbers::whole;
use crate::cli::output::Output;
use crate::cli::timed::WorkFlags;
use crate::{Engine, Options, Reporting, Result};

#[derive(Args)]
pub struct Report {
    /// A hub name, a checkpoint's folder, a GGUF file, a bare config.json or an image
    model: PathBuf,
    /// Where to write the page
    #[arg(short, long, value_name = "FILE.html")]
    out: PathBuf,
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

impl Report {
    pub fn run(self) -> Result {
        let request = Reporting::new(self.work.work()?).engine(self.engine).out(self.out);
        let options = self.threads.apply(self.compile.options()?).with(self.chunk, Options::chunk);
        self.output.show(&crate::report(&self.model, request, &options)?)
    }
}
