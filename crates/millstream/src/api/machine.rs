//! The description of an NPU.

use std::path::Path;

use millstream_isa::machine::Key;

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
pub struct Machine(pub(crate) millstream_isa::Machine);

impl Machine {
    /// `kv260`, `tiny`, `edge`, `hbm` or `rk3588`.
    pub fn preset(name: &str) -> Result<Self> {
        millstream_isa::Machine::preset(name).map(Self).map_err(Error::refusal)
    }

    /// Reads a machine file.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        read_machine(path.as_ref()).map(Self)
    }

    /// This machine with some `KEY=VALUE` settings. They are checked together, once all are made.
    pub fn with(&self, settings: impl IntoIterator<Item = impl AsRef<str>>) -> Result<Self> {
        self.0.with_settings(&Vec::from_iter(settings)).map(Self).map_err(Error::refusal)
    }

    /// The value of a key. A switch is 0 or 1.
    pub fn get(&self, key: &str) -> Result<u64> {
        Key::named(key).map(|key| (key.get)(&self.0)).map_err(Error::refusal)
    }
}
