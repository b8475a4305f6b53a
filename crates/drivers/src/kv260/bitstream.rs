//! Asks a bitstream what it is, and refuses one that an image was not compiled for.

use millstream_isa::machine::KEYS;
use millstream_isa::{ISA_VERSION, Machine};

use crate::kv260::registers::*;
use crate::kv260::{Platform, Result, unavailable};

const REBUILD: &str = "build the firmware again from this release with fpga/kv260/build.sh";

/// It only reads, since a design that is not ours might do anything with a write.
pub(crate) fn check(platform: &mut (impl Platform + ?Sized), machine: &Machine) -> Result {
    let identity = platform.read_register(REGISTER_IDENTITY)?;
    if identity != IDENTITY {
        return unavailable(format!(
            "the FPGA does not hold Millstream: its identity register reads {identity:#010x}; load the firmware \
             with `sudo ./setup.sh`"
        ));
    }
    for (what, offset, ours) in [
        ("register layout", REGISTER_LAYOUT_VERSION, LAYOUT_VERSION),
        ("instruction set", REGISTER_ISA_VERSION, ISA_VERSION),
    ] {
        let theirs = platform.read_register(offset)?;
        if theirs != ours {
            return unavailable(format!(
                "the bitstream's {what} is version {theirs}, and this program's is {ours}; {REBUILD}"
            ));
        }
    }
    let mut text = Vec::new();
    for word in 0..MACHINE_WORDS {
        text.extend(platform.read_register(REGISTER_MACHINE + 4 * word)?.to_be_bytes());
    }
    compare(&String::from_utf8_lossy(&text), machine)
}

fn compare(parameters: &str, machine: &Machine) -> Result {
    let garbled =
        || unavailable(format!("the bitstream's machine is not one that this program knows; {REBUILD}"));
    if parameters.trim().is_empty() {
        return garbled();
    }
    let (mut differences, mut remedy) = (Vec::new(), String::new());
    for setting in parameters.split_whitespace() {
        let known = setting.split_once('=').and_then(|(name, value)| {
            Some((KEYS.iter().find(|key| key.name == name)?, value.parse::<u64>().ok()?))
        });
        let Some((key, built)) = known else { return garbled() };
        let compiled = (key.get)(machine);
        if compiled != built {
            differences.push(format!("`{}` is {built} on the board and {compiled} in the image", key.name));
            remedy += &format!(" --set {setting}");
        }
    }
    if differences.is_empty() {
        return Ok(());
    }
    unavailable(format!(
        "the bitstream does not match the image: {}. Compile the model for the board's machine, or with{remedy}",
        differences.join("; ")
    ))
}
