//! Runs Verilator, and explains its failures.

use std::io::{ErrorKind, Read};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use millstream_io::check_cancelled;
use millstream_isa::DeviceError;

use crate::verilated::Sources;
use crate::verilated::error::{BuildError, MAKE_ROOM};

/// What to install when a tool is missing.
pub const INSTALL: &str = "the RTL device needs Verilator 5.006 or later, make and a C++ compiler: run \
    `sudo apt-get install verilator make g++` on Debian or Ubuntu, `brew install verilator` on macOS, or \
    `conda install -c conda-forge verilator make cxx-compiler`";
const LIBRARY: &str = "top.so";
/// Enough of a failed tool's output to show its first errors.
const REPORTED_LINES: usize = 8;
/// How often a build asks whether it is cancelled.
const POLL: Duration = Duration::from_millis(100);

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
    // A signal of more words is copied whole for each lane that is selected from it.
    "--expand-limit",
    "128",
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
pub(crate) fn cannot_write(folder: &Path) -> impl Fn(std::io::Error) -> BuildError + Copy {
    move |source| BuildError::Folder { folder: folder.to_owned(), source }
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
    command.env("LC_ALL", "C").stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::piped());
    let mut child = command.spawn().map_err(|error| match error.kind() {
        ErrorKind::NotFound => BuildError::NoVerilator,
        _ => BuildError::Spawn(error),
    })?;
    let errors = read_errors(&mut child);
    if errors.is_err() {
        // The compilers that it has started fail once their folder has gone.
        let _ = child.kill();
    }
    let (status, errors) = (child.wait().map_err(BuildError::Spawn)?, errors?);
    if status.success() {
        return Ok(());
    }
    Err(BuildError::Verilator { status, explanation: explain(&String::from_utf8_lossy(&errors)) }.into())
}

/// All that a child writes to stderr, unless the observer cancels the wait.
fn read_errors(child: &mut Child) -> Result<Vec<u8>, DeviceError> {
    let mut pipe = child.stderr.take().expect("stderr is piped");
    let (sender, receiver) = mpsc::channel();
    let read = move || {
        let mut errors = Vec::new();
        // The status tells of a failure, with or without its text; and after a cancellation nobody listens.
        let _ = pipe.read_to_end(&mut errors);
        let _ = sender.send(errors);
    };
    std::thread::Builder::new().spawn(read).map_err(BuildError::Spawn)?;
    loop {
        match receiver.recv_timeout(POLL) {
            Err(RecvTimeoutError::Timeout) => check_cancelled()?,
            errors => return Ok(errors.unwrap_or_default()),
        }
    }
}

fn explain(errors: &str) -> String {
    // The last line only repeats the command, with every file's name. Indented ones quote the source.
    let is_told = |line: &&str| !line.starts_with("%Error: Command Failed") && !line.starts_with(' ');
    let lines: Vec<_> = errors.lines().filter(is_told).collect();
    let is_full = |line: &str| line.contains("No space left") || line.contains("quota exceeded");
    if let Some(line) = lines.iter().find(|line| is_full(line)) {
        return format!("{line}. The disk is full; {MAKE_ROOM}");
    }
    // Warnings come first, and many of them would hide the error.
    let first_error = lines.iter().position(|line| line.to_lowercase().contains("error")).unwrap_or(0);
    let shown = &lines[first_error.saturating_sub(REPORTED_LINES / 2)..];
    format!(
        "{}. If a tool is missing or too old, {INSTALL}",
        shown[..shown.len().min(REPORTED_LINES)].join(" | ")
    )
}

#[test]
fn a_failure_is_explained_by_its_cause_however_many_warnings_come_first() {
    let warnings = "%Warning-WIDTH: ms_lane.sv:1:1\n".repeat(3 * REPORTED_LINES);
    let missing = explain(&format!("{warnings}sh: 1: make: not found\n%Error: make exited with 127\n"));
    assert_eq!(explain("%Error: Command Failed verilator_bin --cc\n"), explain(""));
    assert!(missing.contains("make: not found") && missing.contains(INSTALL), "{missing}");
    assert!(missing.split(" | ").count() <= REPORTED_LINES && !missing.contains('\n'));
    let full = explain(&format!("{warnings}ld: final link failed: No space left on device\n"));
    assert!(full.contains(MAKE_ROOM) && !full.contains(INSTALL), "{full}");
    assert!(explain("").contains(INSTALL));
}
