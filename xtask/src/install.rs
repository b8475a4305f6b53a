//! Does what a newcomer does, from the last commit: the README's commands in a lone clone, and both ways to install.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use crate::shell::{self, Result, SMOLLM2, cargo, command, json, number, root, work_folder};

pub fn run() -> Result {
    crate::verilator::ensure()?;
    // Only the builds of other people's crates are shared between the steps.
    let (scratch, target) = (tempfile::tempdir()?, work_folder("install")?);
    let place = |name: &str| scratch.path().join(name);
    let clone = place("clone");
    shell::run(command("git").args(["clone", "--quiet"]).arg(root()).arg(&clone))?;
    let cargo = |subcommand: &str| {
        let mut cargo = cargo(subcommand);
        cargo.current_dir(&clone).env("CARGO_TARGET_DIR", &target);
        cargo
    };

    let readme = fs::read_to_string(clone.join("README.md"))?;
    let commands: Vec<&str> = readme.lines().filter_map(|line| line.strip_prefix("cargo run ")).collect();
    if commands.len() != 2 {
        return Err("README.md should have two `cargo run` commands".into());
    }
    for line in commands {
        let mut run = cargo("run");
        run.args(shlex::split(line).ok_or("README.md has unbalanced quotes")?);
        shell::run(with_empty_caches(&mut run, &place("newcomer")))?;
    }

    let url = format!("file://{}", clone.display());
    shell::run(cargo("install").args(["--locked", "--git", &url, "millstream", "--root"]).arg(place("git")))?;

    let packages = target.join("package");
    if packages.exists() {
        fs::remove_dir_all(&packages)?;
    }
    let unpublished = ["--exclude", "xtask", "--exclude", "millstream-python"];
    shell::run(cargo("package").args(["--workspace", "--no-verify"]).args(unpublished))?;
    let mut install = cargo("install");
    for (name, folder) in unpack(&packages, &place("crates"))? {
        match &*name {
            "millstream" => install.arg("--path").arg(folder),
            _ => install.arg("--config").arg(format!("patch.crates-io.{name}.path={folder:?}")),
        };
    }
    let model = place("model");
    fs::rename(clone.join("tests/models/qwen3_5"), &model)?;
    fs::remove_dir_all(&clone)?;
    shell::run(install.current_dir(scratch.path()).arg("--root").arg(place("packaged")))?;
    fs::remove_dir_all(place("crates"))?;

    ["git", "packaged"].into_iter().try_for_each(|way| {
        try_out(&place(way), &model)
            .map(|()| println!("The {way} install chats, profiles, reports and runs the RTL"))
    })
}

fn with_empty_caches<'a>(command: &'a mut Command, folder: &Path) -> &'a mut Command {
    command.env("MILLSTREAM_CACHE", folder.join("cache")).env("HF_HUB_CACHE", folder.join("hub"))
}

/// The name and the folder of each `.crate`.
fn unpack(packages: &Path, into: &Path) -> Result<Vec<(String, PathBuf)>> {
    fs::create_dir(into)?;
    let (version, mut crates) = (concat!("-", env!("CARGO_PKG_VERSION")), Vec::new());
    for entry in packages.read_dir()? {
        let entry = entry?;
        if let Some(name) = entry.file_name().to_string_lossy().strip_suffix(&format!("{version}.crate")) {
            shell::run(command("tar").arg("-xzf").arg(entry.path()).arg("-C").arg(into))?;
            crates.push((name.to_owned(), into.join(format!("{name}{version}"))));
        }
    }
    Ok(crates)
}

fn try_out(root: &Path, model: &Path) -> Result {
    let millstream = |subcommand: &str, model: &Path, flags: &[&str]| {
        let mut millstream = Command::new(root.join("bin/millstream"));
        millstream
            .current_dir(root)
            .arg(subcommand)
            .arg(model)
            .args(flags)
            .arg("--json")
            .stderr(Stdio::inherit());
        json(with_empty_caches(&mut millstream, root))
    };
    let real = Path::new(SMOLLM2);
    let reply = millstream("chat", real, &["-p", "What is the capital of France?"])?;
    let cycles = number(&millstream("profile", real, &["--machine", "edge"])?, "cycles")?;
    millstream("report", real, &["-o", "report.html"])?;
    let verdict = millstream("verify", model, &["--device", "rtl", "--machine", "tiny"])?;
    let works = reply["reply"].as_str().is_some_and(|reply| reply.contains("Paris"))
        && cycles > 0.0
        && fs::read_to_string(root.join("report.html"))?.contains("<svg")
        && verdict["identical"] == true;
    if works {
        Ok(())
    } else {
        Err(format!("{} gave {reply}, {cycles} and {verdict}", root.display()).into())
    }
}
