//! What each part's LUTs, DSPs and RAM grow with.

use millstream_isa::{GROUP, Machine};

use super::Amounts;

/// Keys that add area, and that have one value in every run. Links lie outside the core, and no term prices them.
pub(super) const UNVARIED: [&str; 7] = [
    "vector.lanes",
    "matrix.engines",
    "scratchpad.banks",
    "scratchpad.read_ports",
    "scratchpad.write_ports",
    "memory.links",
    "sram.bytes",
];
const BLOCK_BYTES: f64 = 4096.0;
/// UltraRAMs are 4,096 words deep, so a scratchpad of 32 lanes grows by this much at a time.
const RANK_BYTES: u64 = 4096 * 4 * GROUP as u64;
/// Yosys puts shorter queues into LUTs.
const DEEP_QUEUE: u64 = 64;

type Terms = fn(&Machine) -> Vec<f64>;

pub(super) struct Part {
    /// As `cargo xtask area` names them.
    pub(super) modules: &'static [&'static str],
    /// For LUTs, DSPs and RAM.
    pub(super) terms: [Terms; 3],
    /// One on every machine that was mapped.
    pub(super) copies: fn(&Machine) -> f64,
}

/// A constant, and then these keys or expressions of them.
macro_rules! terms {
    () => { |_| vec![1.0] };
    ($machine:ident: $($term:expr),+) => { |$machine| vec![1.0, $($term as f64),+] };
}

fn one(_: &Machine) -> f64 {
    1.0
}

fn engines(machine: &Machine) -> f64 {
    machine.experiments.engines as f64
}

fn lane_groups(machine: &Machine) -> f64 {
    (machine.core.vector.lanes / GROUP as u64) as f64
}

fn ports(machine: &Machine) -> u64 {
    machine.scratchpad_reads() + machine.scratchpad_writes()
}

fn in_whole_ranks(machine: &Machine) -> u64 {
    machine.core.scratchpad.bytes.next_multiple_of(RANK_BYTES)
}

fn multipliers(machine: &Machine) -> u64 {
    machine.core.matrix.weights_per_cycle * machine.core.matrix.rows_per_cycle
}

pub(super) const PARTS: [Part; 9] = [
    Part {
        modules: &["ms_core", "ms_sequencer", "ms_store"],
        terms: [
            terms!(m: m.core.port.read_bytes_per_cycle, m.core.port.write_bytes_per_cycle, m.core.sequencer.queue_instructions),
            terms!(),
            terms!(m: u8::from(m.core.sequencer.queue_instructions >= DEEP_QUEUE), m.core.sequencer.loop_buffer_instructions),
        ],
        copies: one,
    },
    // Each port is a path as wide as the vector unit, and each further port of a bank is a copy of its memory.
    Part {
        modules: &["ms_scratchpad"],
        terms: [
            |m| vec![lane_groups(m) * ports(m) as f64 / 2.0, m.core.scratchpad.bytes as f64],
            terms!(),
            |m| {
                vec![
                    lane_groups(m) * m.experiments.scratchpad_banks as f64,
                    (in_whole_ranks(m) * m.core.scratchpad.read_ports * m.core.scratchpad.write_ports) as f64,
                ]
            },
        ],
        copies: one,
    },
    Part {
        modules: &["ms_matrix"],
        terms: [
            terms!(m: m.core.matrix.rows_per_cycle, m.core.matrix.output_lanes, multipliers(m)),
            terms!(m: m.core.matrix.output_lanes),
            terms!(m: m.core.matrix.rows_per_cycle, m.core.matrix.accumulator_rows),
        ],
        copies: engines,
    },
    Part {
        modules: &["ms_stream_buffer"],
        terms: [
            terms!(m: m.core.stream_buffer.read_bytes_per_cycle, m.core.stream_buffer.bytes),
            terms!(),
            terms!(m: m.core.stream_buffer.bytes),
        ],
        copies: engines,
    },
    Part {
        modules: &["ms_weight_decoder", "ms_row_decoder"],
        terms: [terms!(m: m.core.matrix.weights_per_cycle), terms!(), terms!()],
        copies: engines,
    },
    Part {
        modules: &["ms_dot"],
        terms: [
            terms!(m: m.core.matrix.rows_per_cycle, multipliers(m)),
            terms!(m: m.core.matrix.rows_per_cycle, multipliers(m)),
            terms!(),
        ],
        copies: engines,
    },
    Part { modules: &["ms_vector"], terms: [terms!(), terms!(), terms!()], copies: lane_groups },
    Part {
        modules: &["ms_operand", "ms_lane", "ms_halving_tree"],
        terms: [terms!(), terms!(), terms!()],
        copies: lane_groups,
    },
    Part { modules: &["ms_special_lane"], terms: [terms!(m: m.core.vector.special_lanes); 3], copies: one },
];

/// What the core has no part for: the SRAM, as bare blocks.
pub(super) fn unbuilt(machine: &Machine) -> Amounts {
    [0.0, 0.0, machine.experiments.sram_bytes as f64 / BLOCK_BYTES]
}
