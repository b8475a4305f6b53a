//! `millstream report`

use std::num::NonZeroUsize;
use std::path::PathBuf;

use clap::Args;
use millstream_design_space::Engine;
use millstream_io::files;
use serde_json::json;

use crate::Result;
use crate::cli::choice::one_of;
use crate::cli::device_flags::Threads;
use crate::cli::flags::CompileFlags;
use crate::cli::output::Output;
use crate::cli::timed::{WorkFlags, progress, refusal};

#[derive(Args)]
pub struct Report {
    /// A hub name, a checkpoint's folder, a bare config.json or an image
    model: PathBuf,
    /// Where to write the page
    #[arg(short, long, value_name = "FILE.html")]
    out: PathBuf,
    #[command(flatten)]
    work: WorkFlags,
    /// The most tokens in a prefill chunk [default: as many as fit, up to 256]
    #[arg(long, value_name = "N")]
    chunk: Option<NonZeroUsize>,
    /// What counts the cycles
    #[arg(long, ignore_case = true, default_value = "cycle", value_parser = one_of(&Engine::ALL, Engine::name))]
    engine: Engine,
    #[command(flatten)]
    compile: CompileFlags,
    #[command(flatten)]
    threads: Threads,
    #[command(flatten)]
    output: Output,
}

impl Report {
    pub fn run(&self) -> Result {
        self.threads.install(|| self.write())
    }

    fn write(&self) -> Result {
        files::check_folder(&self.out)?;
        let work = self.work.work(self.chunk)?;
        let programs = self.compile.recipe()?.programs(&self.model, work.programs(), work.positions())?;
        let mut page = millstream_design_space::Report::new(&self.model.to_string_lossy());
        let timing = (self.engine, self.work.seed);
        let mut json =
            json!(page.profile(&programs, work, timing, &mut progress("Simulating")).map_err(refusal)?);
        files::write(&self.out, page.finish().as_bytes())?;
        json["report"] = json!(self.out.to_string_lossy());
        self.output.report(&json, format_args!("Wrote {}", self.out.display()))
    }
}
