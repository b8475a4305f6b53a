//! `millstream profile`

use std::path::PathBuf;

use clap::Args;

use crate::cli::choice::one_of;
use crate::cli::flags::RunFlags;
use crate::cli::launch::LaunchFlags;
use crate::cli::memory_flag::MemoryFlag;
use crate::cli::numbers::whole;
use crate::cli::output::Output;
use crate::cli::timed::WorkFlags;
use crate::{Engine, Profiling, Result, TokenIds};

#[derive(Args)]
pub struct Profile {
    /// A hub name, a checkpoint's folder, a GGUF file, a bare config.json, an image, or a hand-written program
    model: PathBuf,
    #[command(flatten)]
    work: WorkFlags,
    /// Route experts as a real run of these token ids does; this needs the weights
    #[arg(long, value_name = "FILE.json")]
    ids: Option<PathBuf>,
    /// What counts the cycles [default: cycle, but analytic for a decode step of over 50 million cycles]
    #[arg(long, ignore_case = true, value_parser = one_of(Engine::ALL, Engine::keyword))]
    engine: Option<Engine>,
    #[command(flatten)]
    memory: MemoryFlag,
    /// Write a timeline that Perfetto opens
    #[arg(long, value_name = "FILE")]
    trace: Option<PathBuf>,
    /// The most changes to the machine to run and list; 0 is quickest, and only estimates what binds [default: 3]
    #[arg(long, value_name = "N", value_parser = whole::<usize>)]
    changes: Option<usize>,
    /// Also list each layer; the JSON always does
    #[arg(long)]
    layers: bool,
    #[command(flatten)]
    run: RunFlags,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    launch: LaunchFlags,
}

impl Profile {
    pub fn run(self) -> Result {
        let request =
            if self.work.are_given() { Profiling::new(self.work.work()?) } else { Profiling::default() };
        let request = request.launch(self.launch.request()).memory(self.memory.memory).on_device();
        let request = self.engine.into_iter().fold(request, Profiling::engine);
        let request = self.changes.into_iter().fold(request, Profiling::changes);
        let request = self.trace.into_iter().fold(request, Profiling::trace);
        let request = self.ids.map(TokenIds::read).transpose()?.into_iter().fold(request, Profiling::ids);
        let profile = crate::profile(&self.model, request, &self.run.options()?)?;
        match self.layers {
            true => self.output.report(&serde_json::json!(profile), format_args!("{profile:#}")),
            false => self.output.show(&profile),
        }
    }
}
