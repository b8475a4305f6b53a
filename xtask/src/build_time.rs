//! The cost of a cold release build, beside that of an earlier commit.

use std::path::{Path, PathBuf};

use crate::shell::{self, Result, cargo, command, root};
use crate::usage::{Usage, measure};

/// The first release.
pub const RELEASED: &str = "0b3d491";

pub fn run(commit: &str) -> Result {
    // Outside the checkout, whose workspace and settings would otherwise apply.
    let scratch = tempfile::tempdir()?;
    let earlier = build(commit, &export(commit, scratch.path())?)?;
    let current = build("the working tree", &root())?;
    println!(
        "| Cold release build | Processor seconds | Seconds | Share of processor time |\n| --- | --- | --- | --- |"
    );
    for (name, usage) in [(commit, &earlier), ("Working tree", &current)] {
        let share = 100.0 * usage.processor_seconds / earlier.processor_seconds;
        println!("| {name} | {:.0} | {:.0} | {share:.0}% |", usage.processor_seconds, usage.seconds);
    }
    Ok(())
}

/// Puts a commit's files below a folder, and gives where.
pub fn export(commit: &str, folder: &Path) -> Result<PathBuf> {
    let archive = folder.join("sources.tar");
    shell::run(
        command("git")
            .args(["archive", "--prefix=sources/", "--output"])
            .arg(&archive)
            .args(["--end-of-options", commit]),
    )?;
    shell::run(command("tar").arg("-xf").arg(&archive).arg("-C").arg(folder))?;
    Ok(folder.join("sources"))
}

/// Downloads are not timed, and no compiler cache helps.
fn build(name: &str, sources: &Path) -> Result<Usage> {
    eprintln!("Building {name}, which takes some minutes");
    shell::output(cargo("fetch").arg("--locked").current_dir(sources))?;
    let target = tempfile::tempdir()?;
    let mut build = cargo("build");
    build.args(["--release", "--locked", "--package", "millstream", "--target-dir"]).arg(target.path());
    measure(build.current_dir(sources).env("RUSTC_WRAPPER", ""), None)
}
