//! Millstream's chores: `cargo xtask --help`.

mod arm;
mod bench;
mod board;
mod build_time;
mod cocotb;
mod conda;
mod cycles;
mod debian;
mod fit_methods;
mod full_size;
mod fuzz;
mod install;
mod llama_cpp;
mod llama_kl;
mod mutants;
mod mutate;
mod peak_memory;
mod physical;
mod render_chat;
mod rotated;
mod rtl;
mod scale;
mod shapes;
mod shell;
mod simulator_speed;
mod slow;
mod startup;
mod studies;
mod train_moe;
mod usage;
mod verilator;
mod w8a8;

use std::process::ExitCode;

use clap::Parser;
use millstream_isa::op::SpecialFn;
use rayon::prelude::*;

use crate::shell::{Result, cargo, command, run};

#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Run every test. The first run downloads SmolLM2-135M-Instruct (270 MB), and installs Verilator, Tcl, dtc and Chromium if need be
    Test {
        /// Passed on to `cargo test`
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        arguments: Vec<String>,
    },
    /// Run the ignored tests and every long check, going on after a failure, and sum them up; it takes hours
    Slow {
        /// Leave out the steps whose names start so, such as `synth` or `rtl`; may be repeated
        #[arg(long, value_name = "STEP")]
        skip: Vec<String>,
    },
    /// Test what the default features leave out: DRAMsim3, for which it installs cmake, and hub names with no hub client
    Features,
    /// Refresh the generated files that tests keep current
    Bless,
    /// In a lone clone of the last commit, run the README's commands, then install from git and from packaged crates
    Install,
    /// Measure the emulator beside a llama.cpp that is built for this processor; needs Python, a C++ compiler and 40 GB of disk
    Bench(bench::Plan),
    /// Check the peak memory of a chat with each model of `bench`
    PeakMemory {
        #[command(flatten)]
        rows: bench::cases::Rows,
        #[command(flatten)]
        engines: shell::Engines,
    },
    /// Measure the time and memory that compiling and starting take, and the first token beside llama.cpp's; needs what `bench` does
    Startup(shell::Engines),
    /// Measure cold release builds of a commit and of the working tree
    BuildTime {
        #[arg(default_value = build_time::RELEASED)]
        commit: String,
    },
    /// Check that ten times the prompt, the text or the sweep costs no more than the work grows
    Scale {
        /// How often each size is run
        #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u8).range(1..))]
        rounds: u8,
    },
    /// Measure the cycle simulator beside the first release's, and check that their counts are the same
    SimulatorSpeed(simulator_speed::Arguments),
    /// Print the simulated cycles and the program sizes of published shapes
    Cycles,
    /// Compile and run seeded random checkpoints of published shapes; needs 8 GB of disk
    FullSize,
    /// Fuzz the project's own parsers; all of them, unless some are named. It installs cargo-fuzz, and needs a C++ compiler
    Fuzz {
        targets: Vec<fuzz::Target>,
        /// For each target
        #[arg(long, default_value_t = 60, value_parser = clap::value_parser!(u32).range(1..))]
        seconds: u32,
    },
    /// Check each special function's error bound on all 2³² arguments
    Exhaust,
    /// Fail on any warning of `verilator --lint-only -Wall` about `rtl/` and its wrapper, or of ShellCheck about the board's scripts
    Lint,
    /// Make the RTL's long runs; all of them, unless some are named
    Rtl { runs: Vec<rtl::Run> },
    /// Make the board top's long runs; all of them, unless some are named
    Board { runs: Vec<board::Run> },
    /// Run the board's driver and top against cocotbext-axi; needs micromamba, mamba or conda
    Cocotb,
    /// Build for 64-bit Arm, and compare its bits with this machine's under QEMU; needs micromamba, mamba or conda
    Arm,
    /// Map the core and its board top to UltraScale+ with Yosys, and check their area and deepest paths; by default for the three `kv260` presets
    Synth(physical::Options),
    /// Map the core to ASAP7 with Yosys, and time it at 1 GHz with OpenSTA; by default for `edge`
    Sta(physical::sta::Arguments),
    /// Place and route the core on an ECP5-85F with nextpnr; by default for `ecp5`
    Pnr(physical::pnr::Arguments),
    /// Map several machines to UltraScale+ and ASAP7, and rewrite the runs that the area model is fitted to
    Area(physical::area::Arguments),
    /// Prove the queues, semaphores, arbiter, clock crossing and f32 adder with Yosys and ABC; all, unless some are named
    Formal { proofs: Vec<String> },
    /// Print the tables of one of the studies in docs/studies.md
    Study {
        #[arg(value_parser = clap::value_parser!(u8).range(1..=4))]
        number: u8,
    },
    /// Put bugs into the RTL, one at a time, and check that its tests catch each
    Mutate {
        /// Try only the bugs whose file, expression or tests contain one of these
        filters: Vec<String>,
    },
    /// Measure the KL of llama.cpp's types, going on where an earlier run stopped; needs Python, and micromamba, mamba or conda
    LlamaKl(llama_kl::Arguments),
    /// Print conversations as plain text, through a model's chat template
    RenderChat {
        /// JSON Lines of `messages`
        conversations: std::path::PathBuf,
        /// A hub name or a folder
        #[arg(long, default_value = shell::SMOLLM2)]
        model: String,
    },
    /// Train a small hybrid model with experts on one thread, and measure how far they specialise; needs torch and transformers
    TrainMoe(train_moe::Arguments),
    /// Measure what each method of calibration is worth on SmolLM2-135M-Instruct
    FitMethods(fit_methods::Arguments),
    /// Measure the usual W8A8 on SmolLM2-135M-Instruct, which is where compact-v1's limits come from
    W8a8 {
        /// UTF-8 text of at least 16,384 tokens
        text: std::path::PathBuf,
    },
}

fn main() -> ExitCode {
    let result = match Task::parse() {
        Task::Test { arguments } => verilator::ensure()
            .and_then(|()| debian::ensure(&[("tclsh", "tcl"), ("fdtoverlay", "device-tree-compiler")]))
            .and_then(|()| match std::env::var_os("CHROMIUM") {
                Some(_) => Ok(()),
                None => debian::ensure(&[("chromium", "chromium fonts-dejavu-core")]),
            })
            .and_then(|()| run(cargo("test").args(["--workspace", "--no-fail-fast"]).args(arguments))),
        Task::Features => features(),
        Task::Slow { skip } => slow::run(&skip),
        Task::Bless => run(cargo("test").args(["--workspace", "is_current"]).env("MILLSTREAM_BLESS", "1")),
        Task::Bench(plan) => bench::run(&plan),
        Task::PeakMemory { rows, engines } => peak_memory::run(&rows, &engines),
        Task::BuildTime { commit } => build_time::run(&commit),
        Task::Install => install::run(),
        Task::Startup(engines) => startup::run(&engines),
        Task::Scale { rounds } => scale::run(rounds),
        Task::SimulatorSpeed(arguments) => simulator_speed::run(&arguments),
        Task::Cycles => cycles::run(),
        Task::FullSize => full_size::run(),
        Task::Fuzz { targets, seconds } => fuzz::run(&targets, seconds),
        Task::Exhaust => exhaust(),
        Task::Lint => lint(),
        Task::Rtl { runs } => rtl::run(&runs),
        Task::Board { runs } => board::run(&runs),
        Task::Cocotb => cocotb::run(),
        Task::Arm => arm::run(),
        Task::Synth(options) => physical::synth::run(&options),
        Task::Sta(arguments) => physical::sta::run(&arguments),
        Task::Pnr(arguments) => physical::pnr::run(&arguments),
        Task::Area(arguments) => physical::area::run(&arguments),
        Task::Formal { proofs } => physical::formal::run(&proofs),
        Task::Study { number } => studies::run(number),
        Task::Mutate { filters } => mutate::run(&filters),
        Task::LlamaKl(arguments) => llama_kl::run(&arguments),
        Task::RenderChat { conversations, model } => render_chat::run(&conversations, &model),
        Task::TrainMoe(arguments) => train_moe::run(&arguments),
        Task::FitMethods(arguments) => fit_methods::run(&arguments),
        Task::W8a8 { text } => w8a8::run(&text),
    };
    result.inspect_err(|error| eprintln!("error: {error}")).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

fn lint() -> Result {
    verilator::ensure()?;
    run(command("verilator")
        .args(["--lint-only", "-Wall"])
        .args(cocotb::WRAPPED_TOP)
        .args(["-F", "rtl/files.f"]))?;
    debian::ensure(&[("shellcheck", "shellcheck")])?;
    run(command("shellcheck").args([
        "fpga/kv260/build.sh",
        "fpga/kv260/setup.sh",
        "fpga/kv260/tests/dfx-mgr-client",
    ]))
}

fn features() -> Result {
    debian::ensure(&[("cmake", "cmake")])?;
    let with_dramsim3 = ["--workspace", "--features", "millstream/dramsim3"];
    run(cargo("test").args(with_dramsim3).args(["--test", "addressed_memory"]))?;
    run(cargo("test").args(["--package", "millstream-import", "--lib"]))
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
