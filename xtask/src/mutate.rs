//! Shows that the RTL's tests can fail: each bug of [`MUTANTS`] must be caught.
//!
//! All the bugs go into one build, each behind a switch that an environment variable sets.

use std::collections::BTreeSet;
use std::path::Path;
use std::process::Output;

use millstream_drivers::verilated::Sources;
use millstream_isa::Machine;

use crate::mutants::MUTANTS;
use crate::shell::{Result, cargo};

/// The modules of `crates/drivers/tests/core` that run the core, the quickest first.
const SUITES: [&str; 8] =
    ["device::", "sequencer::", "corners::", "arithmetic::", "faults::", "programs::", "models::", "rates::"];
const BOARD_SUITES: [&str; 3] = ["board::transfers", "board::failures", "board::random"];
const SWITCH: &str =
    "  int mutant = $c32(\"std::atoi(std::getenv(\\\"MILLSTREAM_MUTANT\\\"))\");\nendpackage";

/// Tries the mutants of the files whose paths contain one of `paths`, or with none, all of them.
pub fn run(paths: &[String]) -> Result {
    crate::verilator::ensure()?;
    eprintln!("Building a core that holds every bug, and testing it with none switched on");
    let folder = tempfile::tempdir()?;
    switched_sources()?.write(folder.path())?;
    let is_wanted = |path: &str| paths.is_empty() || paths.iter().any(|wanted| path.contains(wanted));
    let wanted = MUTANTS.iter().filter(|(path, ..)| is_wanted(path));
    let needed: BTreeSet<_> = wanted.flat_map(|(path, ..)| suites_for(path)).copied().collect();
    if let Some((_, output)) = first_failure(folder.path(), 0, &Vec::from_iter(needed))? {
        let [errors, results] = [&output.stderr, &output.stdout].map(|text| String::from_utf8_lossy(text));
        return Err(format!("the tests fail with no bug switched on:\n{errors}{results}").into());
    }
    let (mut tried, mut missed) = (0, 0);
    for (number, (path, original, mutated)) in (1..).zip(MUTANTS) {
        if is_wanted(path) {
            let suite = first_failure(folder.path(), number, suites_for(path))?
                .map(|(suite, _)| suite.trim_end_matches(':'));
            println!("{:16} {path}: `{original}` to `{mutated}`", suite.unwrap_or("MISSED"));
            tried += 1;
            missed += usize::from(suite.is_none());
        }
    }
    match (tried, missed) {
        (0, _) => Err(format!("no mutant's path contains {}", paths.join(" or ")).into()),
        (_, 0) => {
            println!("all {tried} mutants were caught");
            Ok(())
        }
        _ => Err(format!("{missed} of {tried} mutants were missed").into()),
    }
}

fn switched_sources() -> Result<Sources> {
    let mut sources = Sources::for_board(&Machine::preset("tiny")?)?;
    let mut replace = |path: &str, original: &str, replacement: &str| {
        let file = sources.files.iter_mut().find(|file| file.path == path);
        let file = file.filter(|file| file.text.matches(original).count() == 1);
        let file = file.ok_or_else(|| format!("rtl/{path} should have `{original}` exactly once"))?;
        file.text = file.text.replace(original, replacement);
        Ok::<(), String>(())
    };
    replace("ms_isa_pkg.sv", "endpackage", SWITCH)?;
    for (number, (path, original, mutated)) in (1..).zip(MUTANTS) {
        replace(path, original, &format!("(ms_isa_pkg::mutant == {number} ? ({mutated}) : ({original}))"))?;
    }
    Ok(sources)
}

fn suites_for(path: &str) -> &'static [&'static str] {
    if path.starts_with("board/") { &BOARD_SUITES } else { &SUITES }
}

fn first_failure(
    sources: &Path,
    mutant: usize,
    suites: &[&'static str],
) -> Result<Option<(&'static str, Output)>> {
    for &suite in suites {
        let output = cargo("test")
            .args(["--workspace", "--test", "core", "--", suite])
            .env("MILLSTREAM_RTL_SOURCES", sources)
            .env("MILLSTREAM_MUTANT", mutant.to_string())
            .output()?;
        if !output.status.success() {
            return Ok(Some((suite, output)));
        }
    }
    Ok(None)
}

#[test]
fn every_mutant_still_applies() {
    switched_sources().unwrap();
}
