//! The shape of every `ms_ram` under the AXI top.
//!
//! An export needs no Verilator, so this repeats what the RTL declares. The facade's `rtl_export` tests hold it to the
//! elaborated design, and print the right rows when it is wrong.

use millstream_isa::machine::sizes::{
    BROADCAST_COLS, HELD_GROUPS, OPERATORS, PROFILED_INSTRUCTIONS, SIDE_RESULTS, STORE_PIECES, VECTOR_RESULTS,
};
use millstream_isa::{LINE_BYTES, Machine, Unit};

const LINE: u64 = LINE_BYTES as u64;
const LINE_BITS: u64 = 8 * LINE;

struct Ram {
    name: String,
    width: u64,
    depth: u64,
    write_parts: u64,
    copies: u64,
}

impl Ram {
    fn new(name: &str, width: u64, depth: u64) -> Self {
        Self { name: name.to_owned(), width, depth, write_parts: 1, copies: 1 }
    }

    /// That of an `ms_fifo`.
    fn fifo(name: &str, width: u64, entries: u64) -> Self {
        Self::new(&format!("{name}.u_entries"), width, entries.next_power_of_two().max(2))
    }

    fn times(self, copies: u64) -> Self {
        Self { copies, ..self }
    }
}

/// A bare number in a width is the size of a struct that no key changes.
fn rams(machine: &Machine) -> Vec<Ram> {
    let core = &machine.core;
    let (read_lines, write_lines) =
        (core.port.read_bytes_per_cycle / LINE, core.port.write_bytes_per_cycle / LINE);
    let (burst_lines, bursts) = (core.port.burst_bytes / LINE, core.port.bursts_in_flight + 2);
    let (lanes, rows, queued) =
        (core.vector.lanes, core.matrix.rows_per_cycle, core.sequencer.queue_instructions);
    let scratchpad_banks = core.port_bytes() / LINE;
    let is_stream_narrow = core.stream_buffer.read_bytes_per_cycle == LINE && core.fill_bytes() == LINE;
    let stream_banks = if is_stream_narrow { 1 } else { 4 };
    let loop_lines = (core.sequencer.loop_buffer_instructions + burst_lines).next_power_of_two();
    let group_scales = core.group_scale_lines() * if burst_lines > 9 { 2 } else { 1 };
    let beat_bits = 1 + LINE * read_lines.max(write_lines) + LINE_BITS * write_lines;
    let queue = |unit: &str, width| Ram::fifo(&format!("u_core.u_{unit}_queue.u_entries"), width, queued);
    let scratchpad =
        Ram::new("u_core.u_scratchpad.u_banks.u_lines", LINE_BITS, core.scratchpad.bytes / core.port_bytes());
    vec![
        Ram { write_parts: LINE / 2, ..scratchpad }.times(scratchpad_banks * core.scratchpad.read_ports),
        Ram::fifo("u_core.u_read_port.u_bursts", 39, bursts),
        Ram::new("u_core.u_sequencer.u_loop_buffer.u_beats", LINE_BITS * read_lines, loop_lines / read_lines),
        queue("load", 245),
        queue("fetch", 251),
        queue("matrix", 274),
        queue("vector", 471),
        queue("store", 381),
        Ram::new(
            "u_core.u_matrix.u_stream_buffer.u_lines",
            LINE_BITS,
            core.stream_buffer.bytes / LINE / stream_banks,
        )
        .times(stream_banks),
        Ram::fifo("u_core.u_matrix.u_stream_buffer.u_row_scales", LINE_BITS, core.row_scale_lines()),
        Ram::fifo("u_core.u_matrix.u_stream_buffer.u_group_scales", LINE_BITS, group_scales),
        Ram::fifo("u_core.u_matrix.u_activations.u_slices", 28, HELD_GROUPS),
        Ram::fifo("u_core.u_matrix.u_sums", 16 * 48 * rows, core.drain_groups()),
        Ram::fifo("u_core.u_matrix.u_rows", 67, core.drain_groups() * rows),
        Ram::new("u_core.u_vector.u_operands.u_operand.u_buffer", 32 * lanes, BROADCAST_COLS / lanes)
            .times(3),
        Ram::fifo("u_core.u_vector.u_side.u_steps", 37 + 32 * lanes.min(32), SIDE_RESULTS),
        Ram::fifo("u_core.u_vector.u_writer.u_places", 23 + 2 * lanes.max(16), VECTOR_RESULTS),
        Ram::fifo("u_core.u_vector.u_writer.u_wide", 32 * lanes, VECTOR_RESULTS),
        Ram::fifo("u_core.u_vector.u_writer.u_narrow", 32 * core.side_cols(), SIDE_RESULTS),
        Ram::fifo("u_core.u_store.u_pieces", 63 + LINE_BITS * write_lines, STORE_PIECES),
        Ram::new("u_core.u_profiler.u_operators", OPERATORS.ilog2().into(), PROFILED_INSTRUCTIONS),
        Ram::fifo("u_core.u_profiler.u_outstanding", 28, queued).times(Unit::ALL.len() as u64),
        Ram::fifo("u_reader.u_bursts", 6, bursts),
        Ram::fifo("u_writer.u_beats", beat_bits, (4 * burst_lines / write_lines).max(16)),
        Ram::fifo("u_writer.u_answers", 1, 2 * bursts),
    ]
}

/// The text of `rams.csv`.
pub(super) fn table(machine: &Machine) -> String {
    let row = |Ram { name, width, depth, write_parts, copies }| {
        format!("{name},{width},{depth},{write_parts},{copies}\n")
    };
    let mut rows = Vec::from_iter(rams(machine).into_iter().map(row));
    rows.sort();
    format!("name,width,depth,write_parts,copies\n{}", rows.concat())
}
