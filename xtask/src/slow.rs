//! The slow tier: every check that `cargo xtask test` leaves out.

use std::process::Command;
use std::time::Instant;

use crate::shell::{self, Result, cargo};

const IGNORED_TESTS: &str = "ignored";
/// The tasks that can fail, with their arguments. `rtl shapes`, `board rate` and `board stress` are ignored tests, and `sta`
/// needs files that are not in the project.
const TASKS: [&str; 19] = [
    "exhaust",
    "rtl build",
    "rtl smollm2",
    "rtl qwen3",
    "rtl qwen3.5",
    "rtl dramsim3",
    "board tiny",
    "board smollm2",
    "cocotb",
    "mutate",
    "formal",
    "synth",
    "pnr",
    "arm",
    "fuzz",
    "full-size",
    "scale",
    "simulator-speed",
    "install",
];

/// Runs all steps but those whose names start with one of `skipped`.
pub fn run(skipped: &[String]) -> Result {
    let mut ignored = cargo("test");
    // The task `cocotb` runs that test, once it has built the simulator.
    ignored.args(["--workspace", "--no-fail-fast", "--", "--ignored", "--skip", "cocotb::"]);
    let mut steps = vec![(IGNORED_TESTS, ignored)];
    for name in TASKS {
        // A step may rebuild this very program, so each goes through Cargo.
        let mut task = cargo("xtask");
        task.args(name.split(' '));
        steps.push((name, task));
    }
    if let Some(unknown) = skipped.iter().find(|skip| !steps.iter().any(|(name, _)| name.starts_with(*skip)))
    {
        let names = Vec::from_iter(steps.iter().map(|&(name, _)| name));
        return Err(format!("no step is called `{unknown}`; there are {}", names.join(", ")).into());
    }
    // Without it, the steps that need it fail and say so.
    let _ = crate::verilator::ensure().inspect_err(|error| eprintln!("error: {error}"));
    let (summary, failures) = run_all(steps, skipped);
    println!("\n{summary}");
    if failures == 0 { Ok(()) } else { Err(format!("{failures} of the slow steps failed").into()) }
}

/// Goes on after a failure. Gives a line for each step, and the number that failed.
fn run_all(steps: Vec<(&str, Command)>, skipped: &[String]) -> (String, usize) {
    let (mut lines, mut failures) = (Vec::new(), 0);
    for (name, mut step) in steps {
        if skipped.iter().any(|skip| name.starts_with(skip)) {
            lines.push(format!("skipped  {name}"));
            continue;
        }
        println!("\n==> {name}");
        let started = Instant::now();
        let passed = shell::run(&mut step).inspect_err(|error| eprintln!("error: {error}")).is_ok();
        failures += usize::from(!passed);
        let outcome = if passed { "passed" } else { "FAILED" };
        lines.push(format!("{outcome}   {name}, in {} s", started.elapsed().as_secs()));
    }
    (lines.join("\n"), failures)
}

#[test]
fn a_failure_ends_nothing_and_every_step_is_a_task() {
    use clap::Parser;

    let steps = ["false", "no-such-program", "true", "sleep"].map(|name| (name, shell::command(name)));
    let (summary, failures) = run_all(steps.into(), &["sle".to_owned()]);
    let outcomes = Vec::from_iter(summary.lines().filter_map(|line| line.split(' ').next()));
    assert_eq!((outcomes, failures), (vec!["FAILED", "FAILED", "passed", "skipped"], 2));
    for name in TASKS {
        assert!(crate::Task::try_parse_from(["xtask"].into_iter().chain(name.split(' '))).is_ok(), "{name}");
    }
}
