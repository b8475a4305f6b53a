//! The machine description. One TOML file configures the compiler, the cost model and the RTL.

mod description;
mod key;
mod latencies;
mod memory_type;
mod rtl;
pub mod sizes;
pub mod zynq;

use millstream_io::{ErrorKind, Failure, Scalar, Settings, same_word};

pub use self::description::{
    Bus, Core, Experiments, Host, KEYS, Machine, Matrix, Memory, Platform, Port, Scratchpad, Sequencer,
    SramPort, StreamBuffer, Vector,
};
pub use self::key::{Allowed, Key, Part};
pub use self::latencies::Latencies;
pub use self::memory_type::{MEMORY_TYPE_KEY, MemoryType};
pub use self::rtl::{RTL_PARAMETERS, UnsupportedKey};
use crate::format::TILE_ROWS;
use crate::{Format, GROUP};

/// The version of the file format that this release writes.
const MACHINE_VERSION: u64 = 1;
/// The preset that is used when none is named.
pub const DEFAULT_PRESET: &str = "kv260";
/// The built-in machines, with their files.
// The crate's `machines` is a link, so that `cargo package` takes the files along.
pub const PRESETS: [(&str, &str); 8] = [
    ("kv260", include_str!("../../machines/kv260.toml")),
    ("kv260-fast", include_str!("../../machines/kv260-fast.toml")),
    ("kv260-small", include_str!("../../machines/kv260-small.toml")),
    ("ecp5", include_str!("../../machines/ecp5.toml")),
    ("tiny", include_str!("../../machines/tiny.toml")),
    ("edge", include_str!("../../machines/edge.toml")),
    ("hbm", include_str!("../../machines/hbm.toml")),
    ("rk3588", include_str!("../../machines/rk3588.toml")),
];

/// A description that cannot be used.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[allow(missing_docs, reason = "the messages are the documentation")]
pub enum MachineError {
    #[error("`{0}` is no preset; there are {presets}", presets = PRESETS.map(|(name, _)| name).join(", "))]
    UnknownPreset(String),
    #[error("`{0}` is no machine key; there are {keys} and {MEMORY_TYPE_KEY}", keys = Vec::from_iter(KEYS.iter().map(|key| key.name)).join(", "))]
    UnknownKey(String),
    #[error("`{0}` should be KEY=VALUE, such as vector.lanes=64")]
    NoSetting(String),
    #[error("`{0}` is given twice; keep one")]
    Repeated(&'static str),
    #[error("`{key}` is {value}, but must be {allowed}")]
    OutOfRange { key: &'static str, value: String, allowed: Allowed },
    #[error("`{MEMORY_TYPE_KEY}` is `{value}`, but must {problem}")]
    MemoryType { value: String, problem: String },
    #[error("{} is {}, which is more than {} ({}); lower the one or raise the other", small.0, small.1, large.0, large.1)]
    Exceeds { small: (&'static str, u64), large: (&'static str, u64) },
    /// What the reader of settings found wrong with some text.
    #[error("{0}")]
    Text(String),
}

impl Failure for MachineError {
    fn kind(&self) -> ErrorKind {
        ErrorKind::Input
    }
}

impl Machine {
    /// A built-in machine.
    pub fn preset(name: &str) -> Result<Self, MachineError> {
        let found = PRESETS.iter().find(|(preset, _)| same_word(preset, name));
        let (_, text) = found.ok_or_else(|| MachineError::UnknownPreset(name.into()))?;
        Self::default().with_file(settings_of(text)?)
    }

    /// Reads a machine file. Keys that it leaves out come from the preset that its `base` names, by default
    /// [`DEFAULT_PRESET`].
    pub fn from_toml(text: &str) -> Result<Self, MachineError> {
        let mut file = settings_of(text)?;
        let base = file.choice("base", &PRESETS.map(|(name, _)| (name, name))).map_err(MachineError::Text)?;
        Self::preset(base.unwrap_or(DEFAULT_PRESET))?.with_file(file)
    }

    fn with_file(self, mut file: Settings) -> Result<Self, MachineError> {
        let mut values = Vec::new();
        for key in KEYS {
            let given = file.read(key.name, &key.forms(), |value| key.number(value));
            values.extend(given.map_err(MachineError::Text)?.map(|value| (key, value)));
        }
        let name = |value: &_| Scalar::spelling(value).map(String::from);
        let memory = file.read(MEMORY_TYPE_KEY, "a name in quotes", name).map_err(MachineError::Text)?;
        self.with_values(values, memory.as_deref().map(MemoryType::parse).transpose()?)
    }

    /// Every key with its value: the form in which other files store a machine.
    pub fn to_stored(&self) -> impl Iterator<Item = (&'static str, u64)> {
        KEYS.iter().filter(|key| key.part != Part::File).map(|key| (key.name, (key.get)(self)))
    }

    /// The machine that another file stores. A key that it lacks takes [its default](Key::default_value).
    pub fn from_stored(
        values: impl IntoIterator<Item = (impl AsRef<str>, u64)>,
    ) -> Result<Self, MachineError> {
        let values = values.into_iter().map(|(name, value)| Ok((Key::named(name.as_ref())?, value)));
        Self::default().with_values(values.collect::<Result<_, _>>()?, None)
    }

    /// This machine with settings of the form `KEY=VALUE`, each for a different key.
    pub fn with_settings(&self, settings: &[impl AsRef<str>]) -> Result<Self, MachineError> {
        let mut values = Vec::new();
        let mut memory = None;
        for setting in settings.iter().map(AsRef::as_ref) {
            let (name, value) =
                setting.split_once('=').ok_or_else(|| MachineError::NoSetting(setting.into()))?;
            if !same_word(name, MEMORY_TYPE_KEY) {
                let key = Key::named(name)?;
                values.push((key, key.parse(value)?));
            } else if memory.replace(MemoryType::parse(value)?).is_some() {
                return Err(MachineError::Repeated(MEMORY_TYPE_KEY));
            }
        }
        self.clone().with_values(values, memory)
    }

    /// The memory comes last, since it depends on the clock, and it leaves alone the keys that are given beside it.
    fn with_values(
        mut self,
        values: Vec<(&'static Key, u64)>,
        memory: Option<MemoryType>,
    ) -> Result<Self, MachineError> {
        let mut given = Vec::new();
        for (key, value) in values {
            if given.contains(&key.name) {
                return Err(MachineError::Repeated(key.name));
            }
            given.push(key.name);
            key.set(&mut self, value)?;
        }
        let clock_mhz = self.platform.clock_mhz;
        let implied = memory.into_iter().flat_map(|memory| memory.keys(clock_mhz));
        for (key, value) in implied.filter(|(key, _)| !given.contains(&key.name)) {
            key.set(&mut self, value)?;
        }
        self.validate().map(|()| self)
    }

    /// Blocks of a tile that the matrix unit applies to all its rows before it moves on.
    pub fn slice_blocks(&self) -> usize {
        (4 * self.core.matrix.weights_per_cycle as usize / (TILE_ROWS * GROUP)).max(2)
    }

    /// Whether one read of the scratchpad brings several rows, wherever they lie, which then go side by side. No RTL stands
    /// behind that, so it holds only for more lanes than the RTL builds.
    #[inline]
    pub fn packs_rows(&self) -> bool {
        self.experiments.row_packing && self.core.vector.lanes > sizes::MOST_RTL_LANES
    }

    /// Reads of the scratchpad each cycle. Accesses are taken to fall into step, so that no two meet in a bank.
    pub fn scratchpad_reads(&self) -> u64 {
        self.experiments.scratchpad_banks * self.core.scratchpad.read_ports
    }

    /// Writes, likewise.
    pub fn scratchpad_writes(&self) -> u64 {
        self.experiments.scratchpad_banks * self.core.scratchpad.write_ports
    }

    fn slice_bytes(&self) -> u64 {
        Format::W16.tile_bytes(self.slice_blocks() * GROUP) as u64
    }

    /// Checks each key's range, and that the sizes can work together.
    pub fn validate(&self) -> Result<(), MachineError> {
        KEYS.iter().try_for_each(|key| key.check((key.get)(self)))?;
        let at_most = |small: (&'static str, u64), large: (&'static str, u64)| {
            if small.1 <= large.1 { Ok(()) } else { Err(MachineError::Exceeds { small, large }) }
        };
        let Core { sequencer, matrix, vector, stream_buffer, port, .. } = &self.core;
        let Platform { memory, bus, .. } = &self.platform;
        at_most(
            ("`memory.bytes`", memory.bytes),
            ("`sequencer.address_bits` can reach", 1 << sequencer.address_bits),
        )?;
        at_most(
            ("`bus.other_mb_per_s`", bus.other_mb_per_s),
            ("99% of `memory.read_mb_per_s`", memory.read_mb_per_s * 99 / 100),
        )?;
        at_most(("`vector.special_lanes`", vector.special_lanes), ("`vector.lanes`", vector.lanes))?;
        at_most(
            ("`matrix.rows_per_cycle`", matrix.rows_per_cycle),
            ("`matrix.accumulator_rows`", matrix.accumulator_rows),
        )?;
        // The matrix unit holds a slice of weights for all its rows while the next burst arrives.
        at_most(
            (
                "two slices of `matrix.weights_per_cycle` with a `memory.burst_bytes`",
                2 * self.slice_bytes() + port.burst_bytes,
            ),
            ("`stream_buffer.bytes`", stream_buffer.bytes),
        )?;
        at_most(
            ("`stream_buffer.read_bytes_per_cycle`", stream_buffer.read_bytes_per_cycle),
            ("`stream_buffer.bytes`", stream_buffer.bytes),
        )
    }
}

fn settings_of(text: &str) -> Result<Settings, MachineError> {
    let names = KEYS.iter().filter(|key| key.part != Part::File).map(|key| key.name);
    let known: Vec<_> = ["base", MEMORY_TYPE_KEY].into_iter().chain(names).collect();
    Settings::parse(text, MACHINE_VERSION, &known).map_err(MachineError::Text)
}
