//! Shows that the RTL's tests can fail: each bug of [`MUTANTS`] must be caught.
//!
//! All the bugs go into one set of sources, each behind a switch that an environment variable sets. So each machine is
//! built once.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::Output;

use millstream_drivers::verilated::Sources;
use millstream_isa::Machine;
use serde_json::Value;

use crate::mutants::MUTANTS;
use crate::shell::{Result, cargo, command, output, root};

/// A file of `rtl/`, a text that occurs once in it, and what that becomes.
pub type Edit = (&'static str, &'static str, &'static str);

const SWITCH: &str =
    "  int mutant = $c32(\"std::atoi(std::getenv(\\\"MILLSTREAM_MUTANT\\\"))\");\nendpackage";

pub fn apply(sources: &mut Sources, path: &str, original: &str, replacement: &str) -> Result {
    let file = sources.files.iter_mut().find(|file| file.path == path);
    let file = file.filter(|file| file.text.matches(original).count() == 1);
    let file = file.ok_or_else(|| format!("rtl/{path} should have `{original}` exactly once"))?;
    file.text = file.text.replace(original, replacement);
    Ok(())
}

/// Each bug with its number, from 1, and the tests that should catch it.
fn numbered() -> impl Iterator<Item = (usize, &'static str, Edit)> {
    let all = MUTANTS.iter().flat_map(|&(tests, bugs)| bugs.iter().map(move |&bug| (tests, bug)));
    (1..).zip(all).map(|(number, (tests, bug))| (number, tests, bug))
}

/// Tries the mutants whose file, expression or tests contain one of `filters`, or with none, all of them.
pub fn run(filters: &[String]) -> Result {
    crate::verilator::ensure()?;
    let is_wanted = |texts: [&str; 3]| {
        filters.is_empty() || filters.iter().any(|filter| texts.iter().any(|text| text.contains(filter)))
    };
    let wanted = Vec::from_iter(
        numbered().filter(|&(_, tests, (path, original, _))| is_wanted([tests, path, original])),
    );
    if wanted.is_empty() {
        return Err(format!("no mutant matches {}", filters.join(" or ")).into());
    }
    eprintln!("Building cores that hold every bug, and testing them with none switched on");
    let (folder, program) = (tempfile::tempdir()?, test_program()?);
    switched_sources()?.write(folder.path())?;
    for tests in BTreeSet::from_iter(wanted.iter().flat_map(|&(_, tests, _)| tests.split(' '))) {
        let Output { status, stdout, stderr } = try_mutant(&program, folder.path(), 0, tests)?;
        let [results, errors] = [&stdout, &stderr].map(|text| String::from_utf8_lossy(text));
        if !status.success() || results.contains("ok. 0 passed") {
            return Err(format!(
                "the tests `{tests}` do not pass with no bug switched on:\n{errors}{results}"
            )
            .into());
        }
    }
    let mut missed = 0;
    for &(number, tests, (path, original, mutated)) in &wanted {
        let mut caught_by = None;
        for tests in tests.split(' ') {
            if !try_mutant(&program, folder.path(), number, tests)?.status.success() {
                caught_by = Some(tests);
                break;
            }
        }
        println!("{:26} {path}: `{original}` to `{mutated}`", caught_by.unwrap_or("MISSED"));
        missed += usize::from(caught_by.is_none());
    }
    if missed > 0 {
        return Err(format!("{missed} of {} mutants were missed", wanted.len()).into());
    }
    println!("all {} mutants were caught", wanted.len());
    Ok(())
}

fn switched_sources() -> Result<Sources> {
    let mut sources = Sources::for_board(&Machine::preset("tiny")?)?;
    // Marks keep one bug's text from being taken for another's.
    let mark = |number: usize| format!("\0{number}\0");
    let mut faults = Vec::new();
    for (number, _, (path, original, _)) in numbered() {
        faults
            .extend(apply(&mut sources, path, original, &mark(number)).err().map(|fault| fault.to_string()));
    }
    if !faults.is_empty() {
        return Err(faults.join("\n").into());
    }
    for (number, _, (path, original, mutated)) in numbered() {
        let switched = format!("(ms_isa_pkg::mutant == {number} ? ({mutated}) : ({original}))");
        apply(&mut sources, path, &mark(number), &switched)?;
    }
    apply(&mut sources, "ms_isa_pkg.sv", "endpackage", SWITCH)?;
    Ok(sources)
}

/// Builds the tests of `crates/drivers/tests/core`.
fn test_program() -> Result<PathBuf> {
    let built =
        output(cargo("test").args(["--workspace", "--test", "core", "--no-run", "--message-format=json"]))?;
    let messages = serde_json::Deserializer::from_slice(&built.stdout).into_iter::<Value>().flatten();
    let mut programs = messages.filter(|message| message["target"]["name"] == "core");
    Ok(programs
        .find_map(|message| message["executable"].as_str().map(PathBuf::from))
        .ok_or("Cargo built no tests")?)
}

fn try_mutant(program: &Path, sources: &Path, mutant: usize, tests: &str) -> Result<Output> {
    Ok(command(program)
        .current_dir(root().join("crates/drivers"))
        .arg(tests)
        .env("MILLSTREAM_RTL_SOURCES", sources)
        .env("MILLSTREAM_MUTANT", mutant.to_string())
        .env("RUST_BACKTRACE", "0")
        .output()?)
}

#[test]
fn every_mutant_still_applies() {
    switched_sources().unwrap();
}
