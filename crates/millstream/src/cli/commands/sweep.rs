//! `millstream sweep`

use std::path::PathBuf;

use clap::Args;

use crate::cli::choice::one_of;
use crate::cli::device_flags::Threads;
use crate::cli::flags::CompileFlags;
use crate::cli::numbers::whole;
use crate::cli::output::Output;
use crate::{Engine, Options, Result};

#[derive(Args)]
pub struct Sweep {
    /// Hub names, checkpoints' folders, GGUF files or bare config.json files
    #[arg(required = true, value_name = "MODEL")]
    models: Vec<PathBuf>,
    /// The values of a key of the machine, or of memory.type, precision, recurrence, chunk, context, position or
    /// prefill; may be repeated. KEY+KEY=V1+W1,V2+W2 moves keys together
    #[arg(long, value_name = "KEY=V1,V2...")]
    vary: Vec<String>,
    /// The folder for the results. A sweep that it holds already is resumed
    #[arg(short, long, value_name = "DIR")]
    out: PathBuf,
    /// Do only every Nth point. I may count from 0 or from 1
    #[arg(long, value_name = "I/N")]
    shard: Option<String>,
    /// The position of each point's decode step [default: 16]
    #[arg(long, value_name = "P", value_parser = whole::<usize>)]
    position: Option<usize>,
    /// The length of each point's prompt [default: 256, or as many as its context holds]
    #[arg(long, value_name = "N", value_parser = whole::<usize>)]
    prefill: Option<usize>,
    /// The most tokens in a prefill chunk [default: the compiler's choice, up to 2,048]
    #[arg(long, value_name = "N", value_parser = whole::<usize>)]
    chunk: Option<usize>,
    /// What counts the cycles
    #[arg(long, ignore_case = true, default_value = "analytic", value_parser = one_of(Engine::ALL, Engine::keyword))]
    engine: Engine,
    /// The most cycles to simulate in rechecking the fronts, at some ten million a second on each thread [default: 4e8]
    #[arg(long, value_name = "N", value_parser = whole::<u64>)]
    recheck_cycles: Option<u64>,
    /// Seeds the routes of experts
    #[arg(long, value_name = "S", default_value_t = 0, value_parser = whole::<u64>)]
    seed: u64,
    #[command(flatten)]
    compile: CompileFlags,
    #[command(flatten)]
    threads: Threads,
    #[command(flatten)]
    output: Output,
}

impl Sweep {
    pub fn run(self) -> Result {
        let request = crate::Sweep::new(self.out).engine(self.engine).seed(self.seed);
        let request = self.vary.into_iter().fold(request, crate::Sweep::vary);
        let request = self.shard.into_iter().fold(request, crate::Sweep::shard);
        let request = self.position.into_iter().fold(request, crate::Sweep::position);
        let request = self.prefill.into_iter().fold(request, crate::Sweep::prefill);
        let request = self.recheck_cycles.into_iter().fold(request, crate::Sweep::recheck_cycles);
        let options = self.threads.apply(self.compile.options()?).with(self.chunk, Options::chunk);
        let found = crate::sweep(&self.models, &request, &options)?;
        let checked = found.check();
        // With no figure to show, the error says it all.
        if checked.is_ok() || found.working_points() > 0 {
            self.output.show(&found)?;
        }
        checked
    }
}
