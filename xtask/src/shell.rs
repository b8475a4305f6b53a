//! Running other programs from the root of the workspace.

use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};

use millstream_import::hub::{self, Want};
use serde_json::Value;

pub type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error>>;

/// The real model that measurements use.
pub const SMOLLM2: &str = "HuggingFaceTB/SmolLM2-135M-Instruct";
/// The largest of its family.
pub const SMOLLM2_LARGE: &str = "HuggingFaceTB/SmolLM2-1.7B-Instruct";
/// The tiny checkpoints in `tests/models`.
pub const FAMILIES: [&str; 8] =
    ["llama", "qwen3", "gemma3", "qwen3_5", "qwen3_5_moe", "kimi_linear", "mamba2", "nemotron_h"];

pub fn root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..")
}

fn target() -> PathBuf {
    root().join(std::env::var_os("CARGO_TARGET_DIR").unwrap_or_else(|| "target".into()))
}

/// A folder for a task's files, beside the build's.
pub fn work_folder(task: &str) -> Result<PathBuf> {
    let folder = target().join("xtask").join(task);
    std::fs::create_dir_all(&folder)?;
    Ok(folder)
}

/// The folder of a model that is named by that or by its hub name.
pub fn checkpoint(model: &str) -> Result<PathBuf> {
    Ok(if Path::new(model).is_dir() {
        std::path::absolute(model)?
    } else {
        hub::fetch(model, Want::Checkpoint)?
    })
}

pub fn command(program: impl AsRef<std::ffi::OsStr>) -> Command {
    let mut command = Command::new(program);
    command.current_dir(root());
    command
}

pub fn cargo(subcommand: &str) -> Command {
    let mut cargo = command(env!("CARGO"));
    // What describes this package would look like a change to other packages' build scripts.
    for (name, _) in std::env::vars_os().filter(|(name, _)| {
        ["CARGO_PKG_", "CARGO_MANIFEST_"].iter().any(|own| name.to_string_lossy().starts_with(own))
    }) {
        cargo.env_remove(name);
    }
    cargo.arg(subcommand);
    cargo
}

pub fn run(command: &mut Command) -> Result {
    let status =
        command.status().map_err(|error| format!("cannot start {:?}: {error}", command.get_program()))?;
    if status.success() { Ok(()) } else { Err(format!("{command:?} ended with {status}").into()) }
}

/// Runs a command quietly. What it says on stderr is shown only if it fails.
pub fn output(command: &mut Command) -> Result<Output> {
    let output = command
        .stdin(Stdio::null())
        .output()
        .map_err(|error| format!("cannot start {:?}: {error}", command.get_program()))?;
    if !output.status.success() {
        return Err(format!(
            "{command:?} ended with {}:\n{}",
            output.status,
            String::from_utf8_lossy(&output.stderr)
        )
        .into());
    }
    Ok(output)
}

/// The same, for a command that prints JSON.
pub fn json(command: &mut Command) -> Result<Value> {
    Ok(serde_json::from_slice(&output(command)?.stdout)?)
}

pub fn number(json: &Value, field: &str) -> Result<f64> {
    Ok(json[field].as_f64().ok_or_else(|| format!("there is no number `{field}` in {json}"))?)
}

pub fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    (values[(values.len() - 1) / 2] + values[values.len() / 2]) / 2.0
}

/// Such as `1.52 (1.40 to 1.61)`.
pub fn median_and_range(values: impl IntoIterator<Item = f64>, decimals: usize) -> String {
    let values = Vec::from_iter(values);
    let least = values.iter().copied().fold(f64::INFINITY, f64::min);
    let most = values.iter().copied().fold(f64::NEG_INFINITY, f64::max);
    format!("{:.decimals$} ({least:.decimals$} to {most:.decimals$})", median(values))
}

/// What a measurement runs.
#[derive(clap::Args)]
pub struct Engines {
    /// Threads for each engine
    #[arg(long, default_value_t = 2, value_parser = clap::value_parser!(u16).range(1..))]
    pub threads: u16,
    /// Measure this `millstream`, in place of a release build of the working tree
    #[arg(long, value_name = "FILE")]
    binary: Option<PathBuf>,
}

impl Engines {
    pub fn millstream(&self) -> Result<Millstream> {
        let Some(binary) = &self.binary else { return Millstream::build() };
        Ok(Millstream(binary.canonicalize().map_err(|error| format!("{}: {error}", binary.display()))?))
    }
}

/// The release build of the command line.
pub struct Millstream(PathBuf);

impl Millstream {
    pub fn build() -> Result<Self> {
        run(cargo("build").args(["--release", "--package", "millstream"]))?;
        Ok(Self(target().join("release/millstream")))
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    /// A subcommand on a model, printing JSON.
    pub fn command(&self, subcommand: &str, model: impl AsRef<Path>) -> Command {
        let mut millstream = self.text_command(subcommand, model);
        millstream.arg("--json");
        millstream
    }

    /// The same, printing what a user sees.
    pub fn text_command(&self, subcommand: &str, model: impl AsRef<Path>) -> Command {
        let mut millstream = command(&self.0);
        millstream.arg(subcommand).arg(model.as_ref());
        millstream
    }
}
