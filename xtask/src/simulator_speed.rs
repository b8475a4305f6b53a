//! The cycle simulator's speed beside that of an earlier build, whose counts it must give.

use std::path::{Path, PathBuf};

use crate::build_time::{RELEASED, export};
use crate::shapes::config;
use crate::shell::{self, Millstream, Result, cargo, command, median, number};
use crate::usage::measure;

/// The shape and the flags of each case. The first is the one that must be so many times as fast.
const CASES: [(&str, &str); 4] = [
    ("qwen3-0.6b", "--prefill 512"),
    ("qwen3-0.6b", "--position 16"),
    ("qwen3-0.6b", "--position 16 --machine edge"),
    ("nemotron-3-nano-30b", "--position 16 --machine hbm"),
];
const LEAST_RATIO: f64 = 5.0;

#[derive(clap::Args)]
pub struct Arguments {
    /// An earlier `millstream`, or a commit to build one from
    #[arg(long, value_name = "FILE|COMMIT", default_value = RELEASED)]
    against: String,
    /// Measure this `millstream`, in place of a release build of the working tree
    #[arg(long, value_name = "FILE")]
    binary: Option<PathBuf>,
    /// How often the two take turns
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u8).range(1..))]
    rounds: u8,
}

pub fn run(arguments: &Arguments) -> Result {
    let scratch = tempfile::tempdir()?;
    let earlier = match Path::new(&arguments.against).canonicalize() {
        Ok(binary) => binary,
        Err(_) => build_commit(&arguments.against, scratch.path())?,
    };
    let current = match &arguments.binary {
        Some(binary) => binary.canonicalize().map_err(|error| format!("{}: {error}", binary.display()))?,
        None => Millstream::build()?.path().to_owned(),
    };
    println!("| Shape | Flags | Earlier, million cycles a second | Now | Ratio |");
    println!("| --- | --- | --- | --- | --- |");
    let mut ratios = Vec::new();
    for (shape, flags) in CASES {
        let mut rates = [Vec::new(), Vec::new()];
        for _ in 0..arguments.rounds {
            for (binary, rates) in [&earlier, &current].into_iter().zip(&mut rates) {
                rates.push(cycles_per_second(binary, shape, flags)?);
            }
        }
        let [before, now] = rates.map(median);
        println!("| {shape} | `{flags}` | {:.1} | {:.1} | {:.1}× |", before / 1e6, now / 1e6, now / before);
        ratios.push(now / before);
    }
    if ratios[0] < LEAST_RATIO {
        return Err(format!("the first case is less than {LEAST_RATIO} times as fast").into());
    }
    Ok(())
}

fn build_commit(commit: &str, folder: &Path) -> Result<PathBuf> {
    let sources = export(commit, folder)?;
    let flags = ["--release", "--locked", "--package", "millstream", "--target-dir", "target"];
    shell::run(cargo("build").args(flags).current_dir(&sources))?;
    Ok(sources.join("target/release/millstream"))
}

/// Over the processor time of the whole command. Each release compiles programs of its own, so their cycles differ.
fn cycles_per_second(binary: &Path, shape: &str, flags: &str) -> Result<f64> {
    let help = command(binary).args(["profile", "--help"]).output()?.stdout;
    let mut profile = command(binary);
    profile.args(["profile", &config(shape), "--json"]).args(flags.split(' '));
    if String::from_utf8_lossy(&help).contains("--changes") {
        profile.args(["--changes", "0"]);
    }
    let usage = measure(&mut profile, None)?;
    Ok(number(&serde_json::from_slice(&usage.stdout)?, "cycles")? / usage.processor_seconds)
}
