//! The description of an NPU.

use std::path::Path;

use millstream_isa::machine::{Key, PRESETS};

use crate::outputs::ReadFrom;
use crate::recipe::read_machine;
use crate::{Error, Result};

/// An NPU and its memory. The manual's `machines.md` lists the keys.
///
/// ```
/// let wide = millstream::Machine::preset("kv260")?.with(["vector.lanes=64", "clock_mhz=200"])?;
/// assert_eq!(wide.get("vector.lanes")?, 64);
/// # Ok::<(), millstream::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct Machine(pub(crate) millstream_isa::Machine, pub(crate) ReadFrom);

impl Machine {
    /// `kv260`, `kv260-fast`, `kv260-small`, `ecp5`, `tiny`, `edge`, `hbm` or `rk3588`.
    pub fn preset(name: &str) -> Result<Self> {
        Ok(Self(millstream_isa::Machine::preset(name)?, ReadFrom(None)))
    }

    /// Reads a machine file.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        Ok(Self(read_machine(path.as_ref())?, ReadFrom(Some(path.as_ref().to_owned()))))
    }

    /// A preset by its name, or else a machine file.
    pub fn find(name: impl AsRef<Path>) -> Result<Self> {
        let name = name.as_ref();
        match name.to_str().and_then(|name| Self::preset(name).ok()) {
            Some(preset) => Ok(preset),
            None if name.exists() => Self::open(name),
            None => Err(Error::refusal(format!(
                "the `machine` option {} is neither a file nor a preset; the presets are {}",
                name.display(),
                PRESETS.map(|(name, _)| name).join(", ")
            ))),
        }
    }

    /// This machine with some `KEY=VALUE` settings. They are checked together, once all are made.
    pub fn with(&self, settings: impl IntoIterator<Item = impl AsRef<str>>) -> Result<Self> {
        Ok(Self(self.0.with_settings(&Vec::from_iter(settings))?, self.1.clone()))
    }

    /// The value of a key. A switch is 0 or 1.
    pub fn get(&self, key: &str) -> Result<u64> {
        Key::named(key).map(|key| (key.get)(&self.0)).map_err(Error::refusal)
    }
}
