//! The fields of a machine, each with its key, its default and its range.
//!
//! A stored machine that lacks a key takes its default. So a new key's default must describe the machines that there
//! were before it, and no default may ever change. Only `matrix.tile_packing` departs from that: it changes the timing
//! of arrays that are wider than the RTL builds, and no program.

use super::Allowed::{Between, Multiple, PowerOfTwo, Switch, Width};
use super::key::Numbered;
use super::{Key, Latencies, MACHINE_VERSION, Part};
use crate::{GROUP, LINE_BYTES, MAX_OUTSTANDING};

const LINE: u64 = LINE_BYTES as u64;
const LANES: u64 = GROUP as u64;

/// A machine. The logits' bits depend on none of it. Its `Default` has every key's default.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Machine {
    /// The NPU itself.
    pub core: Core,
    /// Its clock, memory and host.
    pub platform: Platform,
    /// Variants that only the cost model has.
    pub experiments: Experiments,
}

/// The NPU: the parameters of its RTL, and the latencies of its pipelines.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Core {
    /// The front end.
    pub sequencer: Sequencer,
    /// The matrix unit.
    pub matrix: Matrix,
    /// The vector unit.
    pub vector: Vector,
    /// Where activations lie.
    pub scratchpad: Scratchpad,
    /// Where weights wait.
    pub stream_buffer: StreamBuffer,
    /// The way to DRAM.
    pub port: Port,
    /// The pipelines' depths.
    pub latencies: Latencies,
}

/// How weights that are pinned in SRAM reach the core.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SramPort {
    /// Through the port and links of DRAM.
    Shared,
    /// Through a port of their own, of a burst a cycle.
    Own,
}

impl Numbered for SramPort {
    fn number(self) -> u64 {
        u64::from(self == Self::Own)
    }

    fn from_number(number: u64) -> Self {
        if number == 0 { Self::Shared } else { Self::Own }
    }
}

macro_rules! field {
    ($machine:ident, ($($path:ident).+), $field:ident) => { $machine.$($path).+.$field };
}

macro_rules! description {
    ($(
        #[doc = $section_doc:literal]
        $section:ident of $part:ident at $path:tt {
            $(#[doc = $doc:literal] $key:literal => $field:ident: $type:ty = $default:expr, $allowed:expr;)+
        }
        $(with { $(#[doc = $inner_doc:literal] $inner:ident: $inner_type:ty,)+ })?
    )+) => {
        $(
            #[doc = $section_doc]
            #[derive(Clone, Debug, PartialEq, Eq)]
            pub struct $section {
                $(#[doc = $doc] pub $field: $type,)+
                $($(#[doc = $inner_doc] pub $inner: $inner_type,)+)?
            }

            impl Default for $section {
                fn default() -> Self {
                    Self { $($field: $default,)+ $($($inner: Default::default(),)+)? }
                }
            }
        )+

        /// Every key.
        pub const KEYS: &[Key] = &[
            Key {
                name: "version",
                meaning: "The version of this file format.",
                part: Part::File,
                allowed: Between(1, MACHINE_VERSION),
                get: |_| MACHINE_VERSION,
                store: |_, _| {},
            },
            $($(Key {
                name: $key,
                meaning: $doc,
                part: Part::$part,
                allowed: $allowed,
                get: |machine| field!(machine, $path, $field).number(),
                store: |machine, value| field!(machine, $path, $field) = Numbered::from_number(value),
            },)+)+
        ];
    };
}

description! {
    /// Fetches and issues instructions.
    Sequencer of Core at (core.sequencer) {
        /// Instructions that each unit may have issued and not complete.
        "sequencer.queue_instructions" => queue_instructions: u64 = 64, Between(1, MAX_OUTSTANDING as u64);
        /// Instructions held on chip. No loop body may be longer.
        "sequencer.loop_buffer_instructions" => loop_buffer_instructions: u64 = 256, Between(1, 1 << 16);
        /// Bits of a DRAM address that are implemented.
        "sequencer.address_bits" => address_bits: u64 = 32, Between(20, 62);
    }
    /// The integer multiplier array.
    Matrix of Core at (core.matrix) {
        /// Weights that enter the array each cycle.
        "matrix.weights_per_cycle" => weights_per_cycle: u64 = 256, Width(32, 256, 1 << 20);
        /// Activation rows that each weight meets in that cycle.
        "matrix.rows_per_cycle" => rows_per_cycle: u64 = 2, Between(1, 1024);
        /// Activation rows whose sums are kept at once. More rows than this fetch the weights again.
        "matrix.accumulator_rows" => accumulator_rows: u64 = 64, Between(1, 1 << 16);
        /// Finished sums that are scaled to f32 each cycle.
        "matrix.output_lanes" => output_lanes: u64 = 4, Width(1, 16, 1 << 16);
    }
    /// The f32 lanes.
    Vector of Core at (core.vector) {
        /// Multiply-and-add lanes.
        "vector.lanes" => lanes: u64 = 32, Width(8, LANES, 1 << 16);
        /// Special-function lanes.
        "vector.special_lanes" => special_lanes: u64 = 4, Width(1, LANES, 1 << 16);
    }
    /// On-chip memory for activations.
    Scratchpad of Core at (core.scratchpad) {
        /// Its size.
        "scratchpad.bytes" => bytes: u64 = 1 << 20, Multiple(4 * LANES, 1 << 30);
        /// Reads of a bank each cycle, each as wide as the vector unit. All units share them.
        "scratchpad.read_ports" => read_ports: u64 = 1, Between(1, 16);
        /// Writes each cycle, likewise.
        "scratchpad.write_ports" => write_ports: u64 = 1, Between(1, 16);
    }
    /// The queue of weights between DRAM and the matrix unit.
    StreamBuffer of Core at (core.stream_buffer) {
        /// Its size.
        "stream_buffer.bytes" => bytes: u64 = 1 << 20, Multiple(LINE, 1 << 30);
        /// What the matrix unit can take from it.
        "stream_buffer.read_bytes_per_cycle" => read_bytes_per_cycle: u64 = 256, Multiple(LINE, 1 << 20);
    }
    /// The core's port to DRAM.
    Port of Core at (core.port) {
        /// The width of the read port.
        "memory.read_bytes_per_cycle" => read_bytes_per_cycle: u64 = 128, Between(1, 1 << 20);
        /// The width of the write port.
        "memory.write_bytes_per_cycle" => write_bytes_per_cycle: u64 = 128, Between(1, 1 << 20);
        /// The longest burst.
        "memory.burst_bytes" => burst_bytes: u64 = 256, PowerOfTwo(LINE, 1 << 16);
        /// Bursts that may be unanswered, of reads and again of writes.
        "memory.bursts_in_flight" => bursts_in_flight: u64 = 32, Between(1, 4096);
    }
    /// What the core is built into. The same RTL runs on any platform.
    Platform of Platform at (platform) {
        /// The core's clock.
        "clock_mhz" => clock_mhz: u64 = 100, Between(1, 10_000);
    } with {
        /// DRAM.
        memory: Memory,
        /// Its other users.
        bus: Bus,
        /// The processor.
        host: Host,
    }
    /// DRAM, and the links to it.
    Memory of Platform at (platform.memory) {
        /// Its size.
        "memory.bytes" => bytes: u64 = 3 << 30, Between(1 << 16, 1 << 50);
        /// From a read's request to its first data, when idle.
        "memory.read_latency_ns" => read_latency_ns: u64 = 143, Between(1, 100_000);
        /// From a write's last data to its answer, when idle.
        "memory.write_latency_ns" => write_latency_ns: u64 = 111, Between(1, 100_000);
        /// What DRAM sustains when only read.
        "memory.read_mb_per_s" => read_mb_per_s: u64 = 12_500, Between(1, 1 << 30);
        /// What DRAM sustains when only written.
        "memory.write_mb_per_s" => write_mb_per_s: u64 = 9840, Between(1, 1 << 30);
        /// Lost at each change between reading and writing.
        "memory.turnaround_ps" => turnaround_ps: u64 = 8000, Between(1, 1 << 30);
        /// Links between the core's port and DRAM. Bursts take them in turn.
        "memory.links" => links: u64 = 4, Between(1, 1024);
        /// What one link carries each way.
        "memory.link_mb_per_s" => link_mb_per_s: u64 = 4000, Between(1, 1 << 30);
        /// What the second and third link carry together if they share a controller port, as on a Zynq; 0 if no links do.
        "memory.link_pair_mb_per_s" => link_pair_mb_per_s: u64 = 6500, Between(0, 1 << 30);
        /// The least time between two bursts on a link.
        "memory.link_gap_ps" => link_gap_ps: u64 = 14_000, Between(1, 1 << 30);
        /// On a Zynq, the second link goes through HPC0 in place of HP1, and so shares no controller port.
        "memory.use_hpc" => use_hpc: bool = false, Switch;
        /// On a Zynq, each link reads its own quarter of every DRAM row, and matrices start on a row.
        "memory.deal_rows" => deal_rows: bool = false, Switch;
    }
    /// The other users of DRAM.
    Bus of Platform at (platform.bus) {
        /// Cores that each run the same work, and get an equal share of DRAM.
        "bus.cores" => cores: u64 = 1, Between(1, 1024);
        /// Other traffic, which goes first.
        "bus.other_mb_per_s" => other_mb_per_s: u64 = 0, Between(0, 1 << 30);
    }
    /// The processor that starts the core.
    Host of Platform at (platform.host) {
        /// The cost of each submission.
        "host.submission_ns" => submission_ns: u64 = 0, Between(0, 10_000_000);
        /// The cost of each further task in one. A task is a batch of rows of one product.
        "host.task_ns" => task_ns: u64 = 0, Between(0, 10_000_000);
        /// The most tasks in a submission; 0 for a whole program.
        "host.chain_tasks" => chain_tasks: u64 = 0, Between(0, 1 << 30);
        /// How much both costs would grow if other traffic filled the bus.
        "host.contention_percent" => contention_percent: u64 = 0, Between(0, 10_000);
    }
    /// What-if variants of the core, which exist only in the cost model. The defaults describe the RTL.
    Experiments of Experiment at (experiments) {
        /// Copies of the array that share out each product's outputs. Each has its own stream buffer, port and links.
        "matrix.engines" => engines: u64 = 1, Between(1, 64);
        /// A tile's weights stay in the stream buffer for every batch of rows, if they fit it.
        "matrix.keep_weights" => keep_weights: bool = false, Switch;
        /// Passes that a product's inputs are cut into, each with its own sums.
        "matrix.input_slices" => input_slices: u64 = 1, Between(1, 64);
        /// An array of more than 256 weights a cycle takes several tiles of outputs side by side.
        "matrix.tile_packing" => tile_packing: bool = true, Switch;
        /// On more than 128 lanes, rows narrower than the unit go side by side.
        "vector.row_packing" => row_packing: bool = true, Switch;
        /// Banks, each with its own ports.
        "scratchpad.banks" => scratchpad_banks: u64 = 1, Between(1, 64);
        /// Loads and stores move whole blocks of `vector.lanes` squared elements, and not just their rows.
        "memory.whole_blocks" => whole_blocks: bool = false, Switch;
        /// On-chip memory that weights are pinned in. It holds the same share of every matrix.
        "sram.bytes" => sram_bytes: u64 = 0, Between(0, 1 << 40);
        /// It has a port of its own, of a burst a cycle. Otherwise it is read through the port and links of DRAM.
        "sram.own_port" => sram_port: SramPort = SramPort::Shared, Switch;
    }
}
