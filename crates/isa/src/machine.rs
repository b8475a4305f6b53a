//! The machine description. One TOML file configures the compiler, the timing models and the RTL.

use millstream_io::{ErrorKind, Failure, Scalar, Settings, same_word, switch, whole_number};
use serde::{Deserialize, Serialize};

use crate::format::TILE_ROWS;
use crate::{Format, GROUP, LINE_BYTES, MAX_OUTSTANDING};

/// The version of the file format that this release writes.
const MACHINE_VERSION: u64 = 1;
/// The preset that is used when none is named.
pub const DEFAULT_PRESET: &str = "kv260";
/// The built-in machines, with their files.
// The crate's `machines` is a link, so that `cargo package` takes the files along.
pub const PRESETS: [(&str, &str); 5] = [
    ("kv260", include_str!("../machines/kv260.toml")),
    ("tiny", include_str!("../machines/tiny.toml")),
    ("edge", include_str!("../machines/edge.toml")),
    ("hbm", include_str!("../machines/hbm.toml")),
    ("rk3588", include_str!("../machines/rk3588.toml")),
];

/// A description that cannot be used. The message names the key and the remedy.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct MachineError(String);

/// The values that a key may take.
#[derive(Clone, Copy, Debug)]
pub enum Allowed {
    /// Any whole number between these, both included.
    Between(u64, u64),
    /// A power of two between these.
    PowerOfTwo(u64, u64),
    /// A multiple of the first, up to the second.
    Multiple(u64, u64),
    /// 0 for off or 1 for on.
    Switch,
}

/// One key of the description.
#[derive(Clone, Copy, Debug)]
pub struct Key {
    /// Its name, with its section.
    pub name: &'static str,
    /// What it means.
    pub meaning: &'static str,
    /// Its range.
    pub allowed: Allowed,
    /// Reads it from a machine.
    pub get: fn(&Machine) -> u64,
    set: fn(&mut Machine, u64),
}

macro_rules! description {
    (
        $(#[doc = $top_doc:literal] $top:ident: $top_allowed:expr,)+ ;
        $(#[doc = $section_doc:literal] $section:ident: $name:ident {
            $(#[doc = $doc:literal] $key:ident: $allowed:expr,)+
        })+
    ) => {
        /// A machine. The logits' bits depend on none of it.
        #[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
        #[serde(deny_unknown_fields)]
        pub struct Machine {
            $(#[doc = $top_doc] pub $top: u64,)+
            $(#[doc = $section_doc] pub $section: $name,)+
        }

        $(
            #[doc = $section_doc]
            #[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
            #[serde(deny_unknown_fields)]
            pub struct $name {
                $(#[doc = $doc] pub $key: u64,)+
            }
        )+

        /// Every key.
        pub const KEYS: &[Key] = &[
            $(Key {
                name: stringify!($top),
                meaning: $top_doc,
                allowed: $top_allowed,
                get: |machine| machine.$top,
                set: |machine, value| machine.$top = value,
            },)+
            $($(Key {
                name: concat!(stringify!($section), ".", stringify!($key)),
                meaning: $doc,
                allowed: $allowed,
                get: |machine| machine.$section.$key,
                set: |machine, value| machine.$section.$key = value,
            },)+)+
        ];
    };
}

use Allowed::{Between, Multiple, PowerOfTwo, Switch};

const LINE: u64 = LINE_BYTES as u64;
const LANES: u64 = GROUP as u64;

description! {
    /// The version of this file format.
    version: Between(1, MACHINE_VERSION),
    /// The core's clock.
    clock_mhz: Between(1, 10_000),
    ;
    /// Fetches and issues instructions.
    sequencer: Sequencer {
        /// Instructions that each unit may have issued and not complete.
        queue_instructions: Between(1, MAX_OUTSTANDING as u64),
        /// Instructions held on chip. No loop body may be longer.
        loop_buffer_instructions: Between(1, 1 << 16),
        /// Bits of a DRAM address that are implemented.
        address_bits: Between(20, 62),
    }
    /// The integer multiplier array.
    matrix: Matrix {
        /// Weights that enter the array each cycle.
        weights_per_cycle: PowerOfTwo(32, 1 << 20),
        /// Activation rows that each weight meets in that cycle.
        rows_per_cycle: Between(1, 1024),
        /// Activation rows whose sums are kept at once. More rows than this fetch the weights again.
        accumulator_rows: Between(1, 1 << 16),
        /// Finished sums that are scaled to f32 each cycle.
        output_lanes: PowerOfTwo(1, 1 << 16),
        /// Copies of the array that share out each product's outputs. Each has its own stream buffer, port and links.
        engines: Between(1, 64),
        /// A tile's weights stay in the stream buffer for every batch of rows, if they fit it.
        keep_weights: Switch,
        /// Passes that a product's inputs are cut into, each with its own sums.
        input_slices: Between(1, 64),
    }
    /// The f32 lanes.
    vector: Vector {
        /// Multiply-and-add lanes.
        lanes: PowerOfTwo(LANES, 1 << 16),
        /// Special-function lanes.
        special_lanes: PowerOfTwo(1, 1 << 16),
        /// Rows narrower than the unit go side by side.
        row_packing: Switch,
    }
    /// On-chip memory for activations.
    scratchpad: Scratchpad {
        /// Its size.
        bytes: Multiple(4 * LANES, 1 << 30),
        /// Banks, each with its own ports.
        banks: Between(1, 64),
        /// Reads of a bank each cycle, each as wide as the vector unit. All units share them.
        read_ports: Between(1, 16),
        /// Writes each cycle, likewise.
        write_ports: Between(1, 16),
    }
    /// The queue of weights between DRAM and the matrix unit.
    stream_buffer: StreamBuffer {
        /// Its size.
        bytes: Multiple(LINE, 1 << 30),
        /// What the matrix unit can take from it.
        read_bytes_per_cycle: PowerOfTwo(LINE, 1 << 20),
    }
    /// DRAM, and the core's port to it.
    memory: Memory {
        /// Its size.
        bytes: Between(1 << 16, 1 << 50),
        /// The width of the read port.
        read_bytes_per_cycle: Between(1, 1 << 20),
        /// The width of the write port.
        write_bytes_per_cycle: Between(1, 1 << 20),
        /// The longest burst.
        burst_bytes: PowerOfTwo(LINE, 1 << 16),
        /// Bursts that may be unanswered, of reads and again of writes.
        bursts_in_flight: Between(1, 4096),
        /// From a read's request to its first data, when idle.
        read_latency_ns: Between(1, 100_000),
        /// From a write's last data to its answer, when idle.
        write_latency_ns: Between(1, 100_000),
        /// What DRAM sustains when only read.
        read_mb_per_s: Between(1, 1 << 30),
        /// What DRAM sustains when only written.
        write_mb_per_s: Between(1, 1 << 30),
        /// Lost at each change between reading and writing.
        turnaround_ps: Between(1, 1 << 30),
        /// Links between the core's port and DRAM. Bursts take them in turn.
        links: Between(1, 1024),
        /// What one link carries each way.
        link_mb_per_s: Between(1, 1 << 30),
        /// What the second and third link carry together. On a Zynq they share a controller port.
        link_pair_mb_per_s: Between(1, 1 << 30),
        /// The least time between two bursts on a link.
        link_gap_ps: Between(1, 1 << 30),
        /// Loads and stores move whole blocks of `vector.lanes` squared elements, and not just their rows.
        whole_blocks: Switch,
    }
    /// On-chip memory that weights are pinned in.
    sram: Sram {
        /// Its size. It holds the same share of every matrix.
        bytes: Between(0, 1 << 40),
        /// It has a port of its own, of a burst a cycle. Otherwise it is read through the port and links of DRAM.
        own_port: Switch,
    }
    /// The other users of DRAM.
    bus: Bus {
        /// Cores that each run the same work, and get an equal share of DRAM.
        cores: Between(1, 1024),
        /// Other traffic, which goes first.
        other_mb_per_s: Between(0, 1 << 30),
    }
    /// The processor that starts the core.
    host: Host {
        /// The cost of each submission.
        submission_ns: Between(0, 10_000_000),
        /// The cost of each further task in one. A task is a batch of rows of one product.
        task_ns: Between(0, 10_000_000),
        /// The most tasks in a submission; 0 for a whole program.
        chain_tasks: Between(0, 1 << 30),
        /// How much both costs would grow if other traffic filled the bus.
        contention_percent: Between(0, 10_000),
    }
}

impl Allowed {
    /// Whether a key may take this value.
    pub fn contains(self, value: u64) -> bool {
        match self {
            Between(least, most) => (least..=most).contains(&value),
            PowerOfTwo(least, most) => (least..=most).contains(&value) && value.is_power_of_two(),
            Multiple(unit, most) => (unit..=most).contains(&value) && value.is_multiple_of(unit),
            Switch => value <= 1,
        }
    }
}

impl std::fmt::Display for Allowed {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Between(least, most) if least == most => write!(formatter, "{least}"),
            Between(least, most) => write!(formatter, "a whole number from {least} to {most}"),
            PowerOfTwo(least, most) => write!(formatter, "a power of two from {least} to {most}"),
            Multiple(unit, most) => write!(formatter, "a multiple of {unit} from {unit} to {most}"),
            Switch => write!(formatter, "0 or 1, or off or on"),
        }
    }
}

impl Machine {
    /// A built-in machine.
    pub fn preset(name: &str) -> Result<Self, MachineError> {
        let (_, text) = PRESETS.iter().find(|(preset, _)| same_word(preset, name)).ok_or_else(|| {
            MachineError(format!(
                "`{name}` is no preset; there are {}",
                PRESETS.map(|(name, _)| name).join(", ")
            ))
        })?;
        toml::from_str(text).map_err(|error| MachineError(error.to_string()))
    }

    /// Reads a machine file. Keys that it leaves out come from the preset that its `base` names, by default
    /// [`DEFAULT_PRESET`].
    pub fn from_toml(text: &str) -> Result<Self, MachineError> {
        let names = KEYS.iter().map(|key| key.name).filter(|&name| name != "version");
        let known: Vec<_> = ["base"].into_iter().chain(names).collect();
        let mut file = Settings::parse(text, MACHINE_VERSION, &known).map_err(MachineError)?;
        let base = file.choice("base", &PRESETS.map(|(name, _)| (name, name))).map_err(MachineError)?;
        let mut machine = Self::preset(base.unwrap_or(DEFAULT_PRESET))?;
        for key in KEYS {
            let given = file.read(key.name, &key.allowed.to_string(), |value| key.number(value));
            if let Some(value) = given.map_err(MachineError)? {
                (key.set)(&mut machine, value);
            }
        }
        machine.validate().map(|()| machine)
    }

    /// This machine with settings of the form `KEY=VALUE`, each for a different key.
    pub fn with_settings(&self, settings: &[impl AsRef<str>]) -> Result<Self, MachineError> {
        let (mut machine, mut given) = (self.clone(), Vec::new());
        for setting in settings.iter().map(AsRef::as_ref) {
            let (name, value) = setting.split_once('=').ok_or_else(|| {
                MachineError(format!("`{setting}` should be KEY=VALUE, such as vector.lanes=64"))
            })?;
            let key = Key::named(name)?;
            if given.contains(&key.name) {
                return Err(MachineError(format!("`{}` is given twice; keep one", key.name)));
            }
            given.push(key.name);
            (key.set)(&mut machine, key.parse(value)?);
        }
        machine.validate().map(|()| machine)
    }

    /// Blocks of a tile that the matrix unit applies to all its rows before it moves on.
    pub fn slice_blocks(&self) -> usize {
        (4 * self.matrix.weights_per_cycle as usize / (TILE_ROWS * GROUP)).max(2)
    }

    /// Reads of the scratchpad each cycle. Accesses are taken to fall into step, so that no two meet in a bank.
    pub fn scratchpad_reads(&self) -> u64 {
        self.scratchpad.banks * self.scratchpad.read_ports
    }

    /// Writes, likewise.
    pub fn scratchpad_writes(&self) -> u64 {
        self.scratchpad.banks * self.scratchpad.write_ports
    }

    fn slice_bytes(&self) -> u64 {
        Format::W16.tile_bytes(self.slice_blocks() * GROUP) as u64
    }

    /// Checks each key's range, and that the sizes can work together.
    pub fn validate(&self) -> Result<(), MachineError> {
        if let Some(key) = KEYS.iter().find(|key| !key.allowed.contains((key.get)(self))) {
            return Err(key.refusal(&(key.get)(self)));
        }
        let at_most = |small: (&str, u64), large: (&str, u64)| {
            let message = format!(
                "{} is {}, which is more than {} ({}); lower the one or raise the other",
                small.0, small.1, large.0, large.1
            );
            if small.1 <= large.1 { Ok(()) } else { Err(MachineError(message)) }
        };
        let Self { sequencer, matrix, vector, stream_buffer, memory, .. } = self;
        at_most(
            ("`memory.bytes`", memory.bytes),
            ("`sequencer.address_bits` can reach", 1 << sequencer.address_bits),
        )?;
        at_most(
            ("`bus.other_mb_per_s`", self.bus.other_mb_per_s),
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
                2 * self.slice_bytes() + memory.burst_bytes,
            ),
            ("`stream_buffer.bytes`", stream_buffer.bytes),
        )?;
        at_most(
            ("`stream_buffer.read_bytes_per_cycle`", stream_buffer.read_bytes_per_cycle),
            ("`stream_buffer.bytes`", stream_buffer.bytes),
        )
    }
}

impl Key {
    /// The key with this name, in any letter case.
    pub fn named(name: &str) -> Result<&'static Self, MachineError> {
        KEYS.iter().find(|key| same_word(key.name, name)).ok_or_else(|| {
            let known: Vec<_> = KEYS.iter().map(|key| key.name).collect();
            MachineError(format!("`{name}` is no machine key; there are {}", known.join(", ")))
        })
    }

    /// Reads a value for it, which may still be out of range.
    pub fn parse(&self, text: &str) -> Result<u64, MachineError> {
        self.number(text).ok_or_else(|| self.refusal(&format_args!("{text:?}")))
    }

    fn number(&self, value: &(impl Scalar + ?Sized)) -> Option<u64> {
        whole_number(value)
            .or_else(|| switch(value).filter(|_| matches!(self.allowed, Switch)).map(u64::from))
    }

    fn refusal(&self, value: &dyn std::fmt::Display) -> MachineError {
        MachineError(format!("`{}` is {value}, but must be {}", self.name, self.allowed))
    }
}

impl Failure for MachineError {
    fn kind(&self) -> ErrorKind {
        ErrorKind::Input
    }
}
