//! Millstream's chores: `cargo xtask --help`.

mod bench;
mod cycles;
mod full_size;
mod shell;
mod startup;

use std::process::ExitCode;

use clap::Parser;
use millstream_isa::op::SpecialFn;
use rayon::prelude::*;

use crate::shell::{Result, cargo, run};

#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Run every test. The first run downloads SmolLM2-135M-Instruct (270 MB)
    Test {
        /// Passed on to `cargo test`
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        arguments: Vec<String>,
    },
    /// Refresh the generated files that tests keep current
    Bless,
    /// Measure the emulator beside a llama.cpp that is built for this processor; needs Python and a C++ compiler
    Bench {
        /// Threads for both
        #[arg(long, default_value_t = 2)]
        threads: usize,
        /// How often the two take turns
        #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u8).range(1..))]
        rounds: u8,
    },
    /// Measure the time and memory that compiling and starting take
    Startup,
    /// Print the simulated cycles and the program sizes of published shapes
    Cycles,
    /// Compile and run seeded random checkpoints of published shapes; needs 8 GB of disk
    FullSize,
    /// Check each special function's error bound on all 2³² arguments
    Exhaust,
}

fn main() -> ExitCode {
    let result = match Task::parse() {
        Task::Test { arguments } => {
            run(cargo("test").args(["--workspace", "--no-fail-fast"]).args(arguments))
        }
        Task::Bless => run(cargo("test").args(["--workspace", "is_current"]).env("MILLSTREAM_BLESS", "1")),
        Task::Bench { threads, rounds } => bench::run(threads, rounds),
        Task::Startup => startup::run(),
        Task::Cycles => cycles::run(),
        Task::FullSize => full_size::run(),
        Task::Exhaust => exhaust(),
    };
    result.inspect_err(|error| eprintln!("error: {error}")).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

fn exhaust() -> Result {
    let mut worst: f64 = 0.0;
    for function in SpecialFn::ALL {
        let shares = (0..=u8::MAX)
            .into_par_iter()
            .map(|top| function.share_of_bound((0..1 << 24).map(|low| u32::from(top) << 24 | low)));
        let share = shares.reduce(|| 0.0, f64::max);
        println!("{:<8} uses {:.1}% of its bound", function.name(), 100.0 * share);
        worst = worst.max(share);
    }
    if worst <= 1.0 { Ok(()) } else { Err("a bound is exceeded".into()) }
}
