//! The cycle simulator's speed beside that of an earlier build, whose counts it must give.

use std::path::{Path, PathBuf};

use serde_json::Value;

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
    println!("| Shape | Flags | Million cycles | Earlier, seconds | Now, seconds | Ratio |");
    println!("| --- | --- | --- | --- | --- | --- |");
    let mut ratios = Vec::new();
    for (shape, flags) in CASES {
        let mut seconds = [Vec::new(), Vec::new()];
        let mut cycles = 0.0;
        for _ in 0..arguments.rounds {
            let (expected, before) = profile(&earlier, shape, flags)?;
            let (found, now) = profile(&current, shape, flags)?;
            if !holds(&found, &expected) {
                return Err(format!("the profiles of {shape} with {flags} differ").into());
            }
            seconds[0].push(before);
            seconds[1].push(now);
            cycles = number(&found, "cycles")?;
        }
        let [before, now] = seconds.map(median);
        println!(
            "| {shape} | `{flags}` | {:.1} | {before:.2} | {now:.2} | {:.1}× |",
            cycles / 1e6,
            before / now
        );
        ratios.push(before / now);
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

/// The profile, and the processor seconds of the whole command.
fn profile(binary: &Path, shape: &str, flags: &str) -> Result<(Value, f64)> {
    let mut profile = command(binary);
    profile.args(["profile", &config(shape), "--json"]).args(flags.split(' '));
    let usage = measure(&mut profile, None)?;
    Ok((serde_json::from_slice(&usage.stdout)?, usage.processor_seconds))
}

/// Whether `found` has all of `expected`. It may have fields that are newer.
fn holds(found: &Value, expected: &Value) -> bool {
    match (found, expected) {
        (Value::Object(found), Value::Object(expected)) => {
            expected.iter().all(|(key, expected)| found.get(key).is_some_and(|found| holds(found, expected)))
        }
        (Value::Array(found), Value::Array(expected)) => {
            found.len() == expected.len()
                && found.iter().zip(expected).all(|(found, expected)| holds(found, expected))
        }
        _ => found == expected,
    }
}
