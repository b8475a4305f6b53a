//! What each part's logic, multipliers and RAM grow with. The runs are few, so each part has few terms.

use millstream_isa::Machine;

use super::Amounts;

/// Keys that add area, and that have one value in every run. Links lie outside the core, and no term prices them.
pub(super) const UNVARIED: [&str; 5] =
    ["matrix.engines", "scratchpad.banks", "scratchpad.write_ports", "memory.links", "sram.bytes"];
const BLOCK_BYTES: f64 = 4096.0;
/// Of the largest macro, `fakeram7_dp_8192x64`.
const MACRO_UM2_PER_BYTE: f64 = 31_142.748 / 65_536.0;
const LINE_BYTES: u64 = 64;
const LANES_IN_LINE: u64 = 16;
const PRODUCTS_IN_DOT: u64 = 16;
const ULTRA_RAM_WORDS: u64 = 4096;

type Terms = fn(&Machine) -> Vec<f64>;

pub(super) struct Part {
    /// As `cargo xtask area` names them.
    pub(super) modules: &'static [&'static str],
    /// For LUTs, and for ASAP7's cells.
    logic: Terms,
    dsps: Terms,
    ram_blocks: Terms,
    ram_macros: Terms,
    /// One on every machine that was mapped.
    pub(super) copies: fn(&Machine) -> f64,
}

impl Part {
    /// For one of the [`Amounts`].
    pub(super) fn terms(&self, amount: usize, machine: &Machine) -> Vec<f64> {
        [self.logic, self.dsps, self.ram_blocks, self.logic, self.ram_macros][amount](machine)
    }
}

/// A constant, and then these keys or expressions of them.
macro_rules! terms {
    () => { |_| vec![1.0] };
    ($machine:ident: $($term:expr),+) => { |$machine| vec![1.0, $($term as f64),+] };
}

/// The same without the constant.
macro_rules! in_proportion {
    ($machine:ident: $($term:expr),+) => { |$machine| vec![$($term as f64),+] };
}

const CONSTANT: Part = Part {
    modules: &[],
    logic: terms!(),
    dsps: terms!(),
    ram_blocks: terms!(),
    ram_macros: terms!(),
    copies: |_| 1.0,
};

/// Modules that are repeated whole.
const fn repeated(modules: &'static [&'static str], count: Terms) -> Part {
    Part { modules, logic: count, dsps: count, ram_blocks: count, ram_macros: count, ..CONSTANT }
}

fn engines(machine: &Machine) -> f64 {
    machine.experiments.engines as f64
}

fn line_banks(machine: &Machine) -> u64 {
    let port_bytes = machine.core.port.read_bytes_per_cycle.max(machine.core.port.write_bytes_per_cycle);
    (machine.core.vector.lanes / LANES_IN_LINE).max(port_bytes / LINE_BYTES).max(1)
}

/// Each further port of a bank is a copy of its memory.
fn ram_copies(machine: &Machine) -> u64 {
    machine.core.scratchpad.read_ports * machine.core.scratchpad.write_ports
}

/// A large scratchpad grows by an UltraRAM's depth in every bank at a time.
fn in_whole_ranks(machine: &Machine) -> u64 {
    let (bytes, rank_bytes) =
        (machine.core.scratchpad.bytes, ULTRA_RAM_WORDS * LINE_BYTES * line_banks(machine));
    if bytes < rank_bytes { bytes } else { bytes.next_multiple_of(rank_bytes) }
}

fn row_decoders(machine: &Machine) -> u64 {
    machine.core.matrix.weights_per_cycle.div_ceil(PRODUCTS_IN_DOT)
}

fn dots(machine: &Machine) -> u64 {
    row_decoders(machine) * machine.core.matrix.rows_per_cycle
}

/// A rotator has a stage for each doubling of the lanes.
fn rotator(machine: &Machine) -> u64 {
    machine.core.vector.lanes * u64::from(machine.core.vector.lanes.ilog2())
}

pub(super) const PARTS: [Part; 15] = [
    Part {
        modules: &["ms_core"],
        logic: terms!(m: m.core.vector.lanes, m.core.matrix.rows_per_cycle * m.core.scratchpad.read_ports),
        ram_blocks: terms!(m: m.core.vector.lanes, m.core.sequencer.queue_instructions),
        ram_macros: terms!(m: m.core.vector.lanes, m.core.sequencer.queue_instructions),
        ..CONSTANT
    },
    Part {
        modules: &["ms_sequencer"],
        logic: terms!(m: m.core.port.read_bytes_per_cycle, m.core.sequencer.queue_instructions),
        ram_blocks: terms!(m: m.core.port.read_bytes_per_cycle),
        ram_macros: terms!(m: m.core.sequencer.loop_buffer_instructions),
        ..CONSTANT
    },
    Part { modules: &["ms_store_beats"], logic: terms!(m: m.core.port.write_bytes_per_cycle), ..CONSTANT },
    Part {
        modules: &["ms_banks"],
        logic: terms!(m: line_banks(m) * (m.scratchpad_writes() + m.scratchpad_reads()), m.core.scratchpad.bytes * ram_copies(m)),
        ram_blocks: in_proportion!(m: line_banks(m) * m.experiments.scratchpad_banks * ram_copies(m), in_whole_ranks(m) * ram_copies(m)),
        ram_macros: in_proportion!(m: m.core.scratchpad.bytes * ram_copies(m)),
        ..CONSTANT
    },
    Part {
        modules: &["ms_activations", "ms_array", "ms_drain"],
        logic: terms!(m: m.core.matrix.rows_per_cycle, m.core.matrix.output_lanes, m.core.matrix.accumulator_rows),
        copies: engines,
        ..CONSTANT
    },
    Part {
        modules: &["ms_stream_buffer"],
        logic: terms!(m: m.core.stream_buffer.read_bytes_per_cycle, m.core.stream_buffer.bytes),
        ram_blocks: terms!(m: m.core.stream_buffer.bytes),
        ram_macros: terms!(m: m.core.stream_buffer.bytes),
        copies: engines,
        ..CONSTANT
    },
    Part {
        copies: engines,
        ..repeated(&["ms_weight_decoder", "ms_row_decoder"], terms!(m: row_decoders(m)))
    },
    Part { copies: engines, ..repeated(&["ms_dot"], in_proportion!(m: dots(m))) },
    Part { copies: engines, ..repeated(&["ms_drain_lane"], in_proportion!(m: m.core.matrix.output_lanes)) },
    Part {
        modules: &["ms_operands"],
        logic: terms!(m: rotator(m), m.core.scratchpad.read_ports),
        ..CONSTANT
    },
    repeated(&["ms_vector_writer", "ms_side", "ms_lanes"], terms!(m: m.core.vector.lanes)),
    repeated(&["ms_lane"], in_proportion!(m: m.core.vector.lanes)),
    repeated(&["ms_halving_tree"], terms!(m: m.core.vector.lanes)),
    repeated(&["ms_topk"], terms!(m: m.core.vector.special_lanes)),
    repeated(&["ms_special_lane"], in_proportion!(m: m.core.vector.special_lanes)),
];

/// What the core has no part for: the SRAM, as bare blocks or macros.
pub(super) fn unbuilt(machine: &Machine) -> Amounts {
    let bytes = machine.experiments.sram_bytes as f64;
    [0.0, 0.0, bytes / BLOCK_BYTES, 0.0, bytes * MACRO_UM2_PER_BYTE]
}
