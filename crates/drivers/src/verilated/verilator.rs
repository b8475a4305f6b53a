//! Runs Verilator, and explains its failures.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::process::Command;

use millstream_isa::DeviceError;

use crate::verilated::Sources;

/// What to install when a tool is missing.
pub const INSTALL: &str = "the RTL device needs Verilator 5.006 or later, make and a C++ compiler: run \
    `sudo apt-get install verilator make g++` on Debian or Ubuntu, `brew install verilator` on macOS, or \
    `conda install -c conda-forge verilator make cxx-compiler`";
const LIBRARY: &str = "top.so";
const MAKE_ROOM: &str = "free some space, or set MILLSTREAM_CACHE and TMPDIR to folders that have it";
/// Enough of a failed tool's output to show its first errors.
const REPORTED_LINES: usize = 40;

/// State starts at random and assertions are on, so that a missing reset or an overflow cannot hide.
pub(crate) const FLAGS: &[&str] = &[
    "--cc",
    "--exe",
    "--build",
    "--prefix",
    "Vtop",
    "--assert",
    "-Wno-fatal",
    "-O3",
    "--x-assign",
    "fast",
    "--x-initial",
    "unique",
    "-CFLAGS",
    "-fPIC -fvisibility=hidden",
    // Stdout is for results, so a failed assertion must not print there.
    "-CFLAGS",
    "'-DVL_PRINTF(...)=fprintf(stderr,__VA_ARGS__)'",
    "-LDFLAGS",
    "-shared",
    "-MAKEFLAGS",
    "OPT_FAST=-O1 OPT_GLOBAL=-O1",
];

/// Makes a shared library of a top and the C++ that drives it, within a folder, and gives its path.
pub(crate) fn compile(
    sources: &Sources,
    top: &str,
    shim: &str,
    traced: bool,
    folder: &Path,
) -> Result<PathBuf, DeviceError> {
    std::fs::write(folder.join("shim.cpp"), shim).map_err(cannot_write(folder))?;
    let jobs = std::thread::available_parallelism().map_or(1, usize::from).to_string();
    let options = ["-j", &jobs, "-o", LIBRARY, "shim.cpp"].into_iter().chain(traced.then_some("--trace"));
    run(sources, top, folder, FLAGS.iter().copied().chain(options))?;
    Ok(folder.join("obj_dir").join(LIBRARY))
}

/// Writes the sources to a folder and fails on any warning of `verilator --lint-only -Wall` about a module.
pub fn lint(sources: &Sources, top: &str, folder: &Path) -> Result<(), DeviceError> {
    run(sources, top, folder, ["--lint-only", "-Wall"].into_iter())
}

/// For `map_err`.
pub(crate) fn cannot_write(folder: &Path) -> impl Fn(std::io::Error) -> DeviceError + Copy {
    move |error| {
        let remedy = match error.kind() {
            ErrorKind::StorageFull | ErrorKind::QuotaExceeded => MAKE_ROOM,
            _ => "set MILLSTREAM_CACHE to a folder that can be written",
        };
        DeviceError::Unavailable(format!("cannot build the RTL in {}: {error}; {remedy}", folder.display()))
    }
}

fn run<'a>(
    sources: &Sources,
    top: &str,
    folder: &Path,
    options: impl Iterator<Item = &'a str>,
) -> Result<(), DeviceError> {
    sources.write(folder).map_err(cannot_write(folder))?;
    let mut command = Command::new("verilator");
    command.current_dir(folder).args(options).args(["--top-module", top]).args(sources.paths());
    // `explain` knows the tools' messages only in English.
    let output = command.env("LC_ALL", "C").output().map_err(|error| match error.kind() {
        ErrorKind::NotFound => DeviceError::Unavailable(format!("`verilator` is not on the PATH; {INSTALL}")),
        _ => DeviceError::Unavailable(format!("cannot run `verilator`: {error}")),
    })?;
    if output.status.success() {
        return Ok(());
    }
    let explanation = explain(&String::from_utf8_lossy(&output.stderr));
    Err(DeviceError::Unavailable(format!("Verilator ended with {}:\n{explanation}", output.status)))
}

fn explain(errors: &str) -> String {
    // The last line only repeats the command, with every file's name.
    let lines: Vec<_> = errors.lines().filter(|line| !line.starts_with("%Error: Command Failed")).collect();
    let is_full = |line: &str| line.contains("No space left") || line.contains("quota exceeded");
    if let Some(line) = lines.iter().find(|line| is_full(line)) {
        return format!("{line}\nThe disk is full; {MAKE_ROOM}");
    }
    // Warnings come first, and many of them would hide the error.
    let first_error = lines.iter().position(|line| line.to_lowercase().contains("error")).unwrap_or(0);
    let shown = &lines[first_error.saturating_sub(REPORTED_LINES / 2)..];
    format!(
        "{}\nIf a tool is missing or too old, {INSTALL}",
        shown[..shown.len().min(REPORTED_LINES)].join("\n")
    )
}

#[test]
fn a_failure_is_explained_by_its_cause_however_many_warnings_come_first() {
    let warnings = "%Warning-WIDTH: ms_lane.sv:1:1\n".repeat(3 * REPORTED_LINES);
    let missing = explain(&format!("{warnings}sh: 1: make: not found\n%Error: make exited with 127\n"));
    assert_eq!(explain("%Error: Command Failed verilator_bin --cc\n"), explain(""));
    assert!(missing.contains("make: not found") && missing.contains(INSTALL), "{missing}");
    assert!(missing.lines().count() <= REPORTED_LINES + 1);
    let full = explain(&format!("{warnings}ld: final link failed: No space left on device\n"));
    assert!(full.contains(MAKE_ROOM) && !full.contains(INSTALL), "{full}");
    assert!(explain("").contains(INSTALL));
}
