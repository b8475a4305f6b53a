//! Builds the whole tool for 64-bit Arm, and runs it on QEMU's Cortex-A53, which is the KV260's processor.

use std::path::Path;
use std::process::Command;

use serde_json::json;

use crate::shell::{self, FAMILIES, Millstream, Result, cargo, command, root, work_folder};
use crate::{conda, debian};

const TARGET: &str = "aarch64-unknown-linux-gnu";
const QEMU: [&str; 5] = ["qemu-aarch64", "-cpu", "cortex-a53", "-L", "/usr/aarch64-linux-gnu"];
/// The compiler must be of the same release as its standard libraries.
const TOOLCHAIN: [&str; 4] = [
    "--no-deps",
    "rust=1.94.0",
    "rust-std-x86_64-unknown-linux-gnu=1.94.0",
    "rust-std-aarch64-unknown-linux-gnu=1.94.0",
];
const SETTINGS: [&str; 6] = [
    "--precision w8",
    "--precision w8 --chunk 1",
    "--precision w16 --recurrence chunked",
    "--precision w6",
    "--precision w5",
    "--precision w4",
];
const POSITIONS: u32 = 24;

pub fn run() -> Result {
    if !cfg!(all(target_arch = "x86_64", target_os = "linux")) {
        return Err(
            "this task needs Linux on x86-64; on an Arm machine, `cargo xtask test` tests the NEON kernels"
                .into(),
        );
    }
    debian::ensure(&[
        ("aarch64-linux-gnu-gcc", "gcc-aarch64-linux-gnu libc6-dev-arm64-cross"),
        ("qemu-aarch64", "qemu-user"),
    ])?;
    let folder = work_folder("arm")?;
    let rustc = conda::ensure(&folder, &TOOLCHAIN)?.join("rustc");
    let cross = |subcommand: &str| {
        let mut cargo = cargo(subcommand);
        cargo.args(["--release", "--target", TARGET]).env("RUSTC", &rustc);
        cargo.env("CARGO_TARGET_DIR", folder.join("target"));
        cargo.env("CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER", "aarch64-linux-gnu-gcc");
        cargo.env("CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_RUNNER", QEMU.join(" "));
        cargo
    };
    shell::run(cross("build").args(["--package", "millstream"]))?;
    shell::run(cross("test").args(["--package", "millstream-emulator", "--tests"]))?;
    // The other drivers' tests load what the host's Verilator builds, which is not for Arm.
    shell::run(cross("test").args(["--package", "millstream-drivers", "--lib", "kv260::"]))?;
    let program = folder.join("target").join(TARGET).join("release/millstream");
    compare(&program, &folder)?;
    println!("The program for the board is {}", program.display());
    Ok(())
}

/// Each side compiles the checkpoint itself, so the packing of weights is compared too.
fn compare(program: &Path, folder: &Path) -> Result {
    let (native, ids, scratch) = (Millstream::build()?, folder.join("ids.json"), tempfile::tempdir()?);
    std::fs::write(
        &ids,
        json!((0..POSITIONS).map(|position| 3 + position * 37 % 250).collect::<Vec<_>>()).to_string(),
    )?;
    for family in FAMILIES {
        let model = root().join("tests/models").join(family);
        for settings in SETTINGS {
            let logits = |command: &mut Command, side: &str| -> Result<Vec<u8>> {
                let out = scratch.path().join(side).with_extension("safetensors");
                command.args(settings.split(' ')).arg("--ids").arg(&ids).arg("-o").arg(&out);
                shell::json(command.env("MILLSTREAM_CACHE", scratch.path().join(side)))?;
                Ok(std::fs::read(out)?)
            };
            let mut arm = command(QEMU[0]);
            arm.args(&QEMU[1..]).arg(program).arg("logits").arg(&model).args(["--json", "--kernels", "neon"]);
            if logits(&mut arm, "arm")? != logits(&mut native.command("logits", &model), "native")? {
                return Err(format!("NEON gives other logits for {family} with {settings}").into());
            }
        }
        println!("{family}: the same bits at {POSITIONS} positions, in each of {} settings", SETTINGS.len());
    }
    Ok(())
}
