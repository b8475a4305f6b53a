//! Installs what the RTL device needs, where Debian's package manager can do so unattended.

use std::process::{Command, Stdio};

use millstream_rtl::INSTALL;

use crate::shell::{Result, command, run};

/// Each is the name of a program and of its package.
const TOOLS: [&str; 3] = ["verilator", "make", "g++"];

fn succeeds(command: &mut Command) -> bool {
    command.stdout(Stdio::null()).stderr(Stdio::null()).status().is_ok_and(|status| status.success())
}

fn has(tool: &str) -> bool {
    succeeds(command(tool).arg("--version"))
}

pub fn ensure() -> Result {
    // Elsewhere the compiler has other names, and Verilator knows its own.
    if has("verilator") && !has("apt-get") || TOOLS.into_iter().all(has) {
        return Ok(());
    }
    let is_root = command("id").arg("-u").output().is_ok_and(|id| id.stdout.trim_ascii() == b"0");
    if !has("apt-get") || !is_root && !succeeds(command("sudo").args(["-n", "true"])) {
        return Err(INSTALL.into());
    }
    eprintln!("Installing {} with apt-get, for the RTL's tests", TOOLS.join(", "));
    let apt = |arguments: &[&str]| {
        let mut apt = command(if is_root { "env" } else { "sudo" });
        run(apt.args(["DEBIAN_FRONTEND=noninteractive", "apt-get", "-qq"]).args(arguments))
    };
    // One unreachable source fails the update, and need not stop the installation.
    if let Err(error) = apt(&["update"]) {
        eprintln!("{error}");
    }
    apt(&[&["install", "--yes", "--no-install-recommends"][..], &TOOLS].concat())
        .map_err(|error| format!("{error}; {INSTALL}").into())
}
