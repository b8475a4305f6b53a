//! Asks a bitstream what it is, and refuses one that an image was not compiled for.

use millstream_isa::machine::{DEFAULT_PRESET, KEYS, Key};
use millstream_isa::{InstructionSet, Machine};

use crate::kv260::error::{BoardError, DifferingKey};
use crate::kv260::registers::*;
use crate::kv260::{Platform, Result};

/// What a bitstream says of itself.
pub(crate) struct Bitstream {
    parameters: Vec<(&'static Key, u64)>,
    pub(crate) isa_version: u32,
}

/// Nothing is written before this has passed, since a design that is not ours might do anything with a write.
pub(crate) fn check_identity(platform: &mut (impl Platform + ?Sized)) -> Result {
    match platform.read_register(REGISTER_IDENTITY)? {
        IDENTITY => Ok(()),
        other => Err(BoardError::OtherDesign(other).into()),
    }
}

impl Bitstream {
    pub(crate) fn read(platform: &mut (impl Platform + ?Sized)) -> Result<Self> {
        check_identity(platform)?;
        let layout = platform.read_register(REGISTER_LAYOUT_VERSION)?;
        if layout != LAYOUT_VERSION {
            return Err(BoardError::OtherLayout(layout).into());
        }
        let mut text = Vec::new();
        for word in 0..MACHINE_WORDS {
            text.extend(platform.read_register(REGISTER_MACHINE + 4 * word)?.to_be_bytes());
        }
        let parameter = |setting: &str| {
            let (name, value) = setting.split_once('=')?;
            Some((KEYS.iter().find(|key| key.name == name)?, value.parse().ok()?))
        };
        let parameters: Option<Vec<_>> =
            String::from_utf8_lossy(&text).split_whitespace().map(parameter).collect();
        let parameters = parameters.filter(|known| !known.is_empty()).ok_or(BoardError::UnknownMachine)?;
        Ok(Self { parameters, isa_version: platform.read_register(REGISTER_ISA_VERSION)? })
    }

    /// Its core on a KV260 as the preset has it.
    pub(crate) fn machine(&self) -> Result<Machine> {
        let settings =
            Vec::from_iter(self.parameters.iter().map(|(key, value)| format!("{}={value}", key.name)));
        let reach = self.parameters.iter().find(|(key, _)| key.name == "sequencer.address_bits");
        let machine = Machine::preset(DEFAULT_PRESET).and_then(|mut machine| {
            let memory = &mut machine.platform.memory;
            memory.bytes = memory.bytes.min(reach.map_or(u64::MAX, |&(_, bits)| 1 << bits.min(62)));
            machine.with_settings(&settings)
        });
        Ok(machine.map_err(|_| BoardError::UnknownMachine)?)
    }

    /// Refuses a machine with another core, and gives the forms that this one has.
    pub(crate) fn admit(&self, machine: &Machine) -> Result<InstructionSet> {
        let keys = self.parameters.iter().map(|&(key, built)| DifferingKey {
            key: key.name,
            built,
            asked: (key.get)(machine),
        });
        let differences = Vec::from_iter(keys.filter(|key| key.asked != key.built));
        if differences.is_empty() {
            Ok(InstructionSet::of_version(self.isa_version))
        } else {
            Err(BoardError::OtherMachine(differences).into())
        }
    }
}
