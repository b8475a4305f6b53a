//! Builds the wrapped board top for cocotb, and runs the driver against it with `cocotbext-axi` on every port.

use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use millstream_drivers::verilated::Sources;
use millstream_isa::Machine;

use crate::conda;
use crate::shell::{self, Result, cargo, command, root, work_folder};

/// What Verilator needs besides `rtl/files.f`.
pub const WRAPPED_TOP: [&str; 3] = ["--top-module", "millstream_kv260", "fpga/kv260/millstream_kv260.v"];
/// cocotb needs a later Verilator than Debian's.
const TOOLS: [&str; 3] = ["verilator=5.052", "python=3.11", "pip"];
const LIBRARIES: [&str; 2] = ["cocotb==2.0.1", "cocotbext-axi==0.1.28"];
/// The models need only the wrapper's ports, and the rest then runs at full speed.
const VISIBLE: &str = "`verilator_config\npublic_flat_rw -module \"millstream_kv260\" -var \"*\"\n";
/// The simulator ends well even if the test has failed, so its results decide.
const LAUNCHER: &str = r#"#!/bin/sh
set -e
cd "$(dirname "$0")"
rm -f results.xml
COCOTB_TOPLEVEL=millstream_kv260 COCOTB_TEST_MODULES=axi_bench TOPLEVEL_LANG=verilog obj_dir/Vtop
grep -q '<testcase' results.xml
! grep -q '<failure' results.xml
"#;

pub fn run() -> Result {
    crate::verilator::ensure()?;
    let folder = work_folder("cocotb")?;
    let tools = conda::ensure(&folder, &TOOLS)?;
    shell::run(command(tools.join("python")).args(["-m", "pip", "install", "--quiet"]).args(LIBRARIES))?;
    let config = |flag: &str| -> Result<String> {
        let output = command(tools.join("cocotb-config")).arg(flag).output()?;
        let answer =
            output.status.success().then_some(output.stdout).ok_or(format!("cocotb-config {flag} failed"))?;
        Ok(String::from_utf8(answer)?.trim().to_owned())
    };
    build(&folder, &tools, &config("--lib-dir")?, &config("--share")?)?;

    let launcher = folder.join("launch");
    std::fs::write(&launcher, LAUNCHER)?;
    std::fs::set_permissions(&launcher, std::fs::Permissions::from_mode(0o755))?;
    shell::run(
        cargo("test")
            .args(["--workspace", "--test", "core", "--", "--ignored", "board::cocotb"])
            .env("MILLSTREAM_COCOTB", launcher)
            .env("PYTHONPATH", root().join("fpga/kv260/tests"))
            .env("PYGPI_PYTHON_BIN", tools.join("python"))
            .env("LIBPYTHON_LOC", config("--libpython")?),
    )
}

fn build(folder: &Path, tools: &Path, libraries: &str, share: &str) -> Result {
    let sources = Sources::for_board(&Machine::preset("tiny")?)?;
    sources.write(folder)?;
    std::fs::write(folder.join("visible.vlt"), VISIBLE)?;
    eprintln!("Building the board top for cocotb");
    let flags = "--cc --exe --build -j 0 --vpi --assert -Wno-fatal --quiet --timescale 1ps/1ps --prefix Vtop -DCOCOTB_SIM=1";
    let mut verilator = command(tools.join("verilator"));
    verilator.current_dir(folder).args(flags.split(' ')).args(&WRAPPED_TOP[..2]).arg("visible.vlt");
    verilator.args(["-MAKEFLAGS", "-s CXX=g++ LINK=g++ AR=ar OPT_FAST=-O1 OPT_GLOBAL=-O1", "-LDFLAGS"]);
    verilator.arg(format!("-Wl,-rpath,{libraries} -L{libraries} -lcocotbvpi_verilator"));
    verilator.args(sources.paths()).arg(root().join(WRAPPED_TOP[2]));
    shell::run(verilator.arg(Path::new(share).join("lib/verilator/verilator.cpp")))
}
