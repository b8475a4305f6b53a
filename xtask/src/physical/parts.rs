//! The modules that are mapped alone and once, with the others left as boxes.
//!
//! All instances of a part must have its default parameters. Nothing is optimised across a part's ports, so the
//! walkers and the arbiters, whose handshakes are the deepest paths, all stay in the top.

use millstream_drivers::verilated::Sources;

pub const CORE_PARTS: &[&str] = &[
    Sources::TOP,
    "ms_sequencer",
    "ms_banks",
    "ms_store_beats",
    "ms_activations",
    "ms_array",
    "ms_drain",
    "ms_stream_buffer",
    "ms_weight_decoder",
    "ms_row_decoder",
    "ms_dot",
    "ms_drain_lane",
    "ms_operands",
    "ms_vector_writer",
    "ms_side",
    "ms_lanes",
    "ms_lane",
    "ms_halving_tree",
    "ms_topk",
    "ms_special_lane",
];
/// The board top, and then the bridge, which runs at 250 MHz.
pub const BOARD_PARTS: &[&str] = &[Sources::BOARD_TOP, "ms_reader", "ms_writer", "ms_halt"];

pub fn all() -> impl Iterator<Item = &'static str> {
    BOARD_PARTS.iter().chain(CORE_PARTS).copied()
}

pub fn is_part(module: &str) -> bool {
    all().any(|part| part == module)
}
