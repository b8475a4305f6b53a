//! The sources of the core with the AXI top around it.

use millstream_isa::{DeviceError, Machine};

use crate::kv260::registers::MACHINE_WORDS;
use crate::verilated::board::any_registers_package;
use crate::verilated::parameters::parameter_keys;
use crate::verilated::sources::{REGISTERS_PACKAGE, written};
use crate::verilated::{SourceFile, Sources};

/// What it shares with the board top.
const SHARED: [&str; 8] = [
    "board/ms_bridge_pkg.sv",
    "board/ms_burst_rules.sv",
    "board/ms_channel_rules.sv",
    "board/ms_halt.sv",
    "board/ms_port_rules.sv",
    "board/ms_registers.sv",
    "board/ms_supervisor.sv",
    "board/ms_sync.sv",
];
/// The characters that a key's value has, with at least one space after it.
const VALUE_CHARACTERS: usize = 11;

/// In an order that tools can read them in.
pub(super) fn sources(machine: &Machine) -> Result<Vec<SourceFile>, DeviceError> {
    let mut files = Sources::for_machine(machine)?.files;
    let registers = SourceFile { path: REGISTERS_PACKAGE, text: any_registers_package(machine) };
    let shared = written(Some("board/")).into_iter().filter(|file| SHARED.contains(&file.path));
    files.extend([registers].into_iter().chain(shared).map(allow_unused_constants));
    files.push(SourceFile { path: "axi/ms_machine_text_pkg.sv", text: machine_text_package() });
    files.extend(written(Some("axi/")));
    Ok(files)
}

/// The board's packages also describe its page table and its ports.
fn allow_unused_constants(mut file: SourceFile) -> SourceFile {
    if file.path.ends_with("_pkg.sv") {
        file.text = format!(
            "/* verilator lint_off UNUSEDPARAM */\n{}/* verilator lint_on UNUSEDPARAM */\n",
            file.text
        );
    }
    file
}

/// A function of the parameter, so that each of two cores in a design describes itself.
fn machine_text_package() -> String {
    let keys = parameter_keys();
    let settings = keys.map(|key| format!("      \"{key}=\", decimal(machine.{}),\n", key.replace('.', "_")));
    let spaces = 4 * MACHINE_WORDS - keys.iter().map(|key| key.len() + 1 + VALUE_CHARACTERS).sum::<usize>();
    include_str!("templates/ms_machine_text_pkg.sv")
        .replace("@CHARACTERS@", &VALUE_CHARACTERS.to_string())
        .replace("@SETTINGS@\n", &settings.concat())
        .replace("@SPACES@", &spaces.to_string())
}
