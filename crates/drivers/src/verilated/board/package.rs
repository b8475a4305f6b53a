//! Writes the driver's tables of registers, and a machine's description of itself, as a SystemVerilog package.

use millstream_isa::machine::KEYS;
use millstream_isa::{DeviceError, Machine};

use crate::kv260::registers::{ERRORS, MACHINE_WORDS, OFFSETS, PAGE_BITS, PAGES, SIZES, VALUES};
use crate::verilated::error::BuildError;
use crate::verilated::parameters::parameter_keys;

fn parameters<T: Copy>(table: &[(&str, T, &str)], kind: &str, literal: impl Fn(T) -> String) -> String {
    let camel = |name: &str| -> String {
        name.split('_').map(|word| word[..1].to_owned() + &word[1..].to_lowercase()).collect()
    };
    let parameter = |&(name, value, meaning): &(&str, T, &str)| {
        format!("  //{meaning}\n  localparam {kind} {} = {};\n", camel(name), literal(value))
    };
    table.iter().map(parameter).collect()
}

/// Refuses a machine whose addresses the page table does not cover.
pub(crate) fn registers_package(machine: &Machine) -> Result<String, DeviceError> {
    let (bits, most) = (machine.core.sequencer.address_bits, u64::from(PAGES.ilog2()) + PAGE_BITS as u64);
    if bits > most {
        return Err(BuildError::AddressBits { bits, most }.into());
    }
    Ok(any_registers_package(machine))
}

/// The same for a top that has no page table, and so takes any machine.
pub(crate) fn any_registers_package(machine: &Machine) -> String {
    let keys = KEYS.iter().filter(|key| parameter_keys().contains(&key.name));
    let settings: Vec<_> = keys.map(|key| format!("{}={} ", key.name, (key.get)(machine))).collect();
    let spaces = 4 * MACHINE_WORDS - settings.concat().len();
    let text: String = settings.iter().flat_map(|setting| ["    \"", setting, "\",\n"]).collect();
    format!(
        "// The board top's registers, generated from crates/drivers/src/kv260/registers.rs by `cargo xtask bless`.\n\
         package ms_registers_pkg;\n{}\n  typedef logic [OffsetBits-1:0] offset_t;\n\n{}\n{}\n{}\n  \
         localparam logic [MachineWords-1:0][31:0] MachineText = {{\n{text}    {{{spaces}{{\" \"}}}}\n  }};\nendpackage\n",
        parameters(SIZES, "int", |size| size.to_string()),
        parameters(OFFSETS, "offset_t", |offset| format!("'h{offset:x}")),
        parameters(VALUES, "logic [31:0]", |value| format!("32'h{value:x}")),
        parameters(ERRORS, "logic [2:0]", |code| format!("3'd{code}")),
    )
}
