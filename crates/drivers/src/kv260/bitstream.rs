//! Asks a bitstream what it is, and refuses one that an image was not compiled for.

use millstream_isa::machine::KEYS;
use millstream_isa::{InstructionSet, Machine};

use crate::kv260::error::{BoardError, DifferingKey};
use crate::kv260::registers::*;
use crate::kv260::{Platform, Result};

/// Gives the forms that the core has. It only reads, since a design that is not ours might do anything with a write.
pub(crate) fn check(platform: &mut (impl Platform + ?Sized), machine: &Machine) -> Result<InstructionSet> {
    let identity = platform.read_register(REGISTER_IDENTITY)?;
    if identity != IDENTITY {
        return Err(BoardError::OtherDesign(identity).into());
    }
    let layout = platform.read_register(REGISTER_LAYOUT_VERSION)?;
    if layout != LAYOUT_VERSION {
        return Err(BoardError::OtherLayout(layout).into());
    }
    let mut text = Vec::new();
    for word in 0..MACHINE_WORDS {
        text.extend(platform.read_register(REGISTER_MACHINE + 4 * word)?.to_be_bytes());
    }
    compare(&String::from_utf8_lossy(&text), machine)?;
    Ok(InstructionSet::of_version(platform.read_register(REGISTER_ISA_VERSION)?))
}

fn compare(parameters: &str, machine: &Machine) -> std::result::Result<(), BoardError> {
    if parameters.trim().is_empty() {
        return Err(BoardError::UnknownMachine);
    }
    let mut differences = Vec::new();
    for setting in parameters.split_whitespace() {
        let known = setting.split_once('=').and_then(|(name, value)| {
            Some((KEYS.iter().find(|key| key.name == name)?, value.parse::<u64>().ok()?))
        });
        let (key, built) = known.ok_or(BoardError::UnknownMachine)?;
        let asked = (key.get)(machine);
        if asked != built {
            differences.push(DifferingKey { key: key.name, built, asked });
        }
    }
    if differences.is_empty() { Ok(()) } else { Err(BoardError::OtherMachine(differences)) }
}
