//! The sizes that follow from a core's keys, and those that all cores share. They become parameters of the RTL, and both
//! timing engines and the scheduler read them from here.

use super::Core;
use crate::{GROUP, LINE_BYTES};

const LINE: u64 = LINE_BYTES as u64;
const LINE_WORDS: u64 = LINE / 4;
const LANES: u64 = GROUP as u64;

/// The most lanes that the RTL builds.
pub const MOST_RTL_LANES: u64 = 128;

macro_rules! shared {
    ($(#[doc = $doc:literal] $name:ident = $value:expr,)+) => {
        $(#[doc = $doc] pub const $name: u64 = $value;)+

        /// Each one's name, meaning and value.
        pub(crate) const SHARED: &[(&str, &str, u64)] = &[$((stringify!($name), $doc, $name)),+];
    };
}

shared! {
    /// Groups of rows whose activations the matrix unit holds.
    HELD_GROUPS = 4,
    /// Reads of the scratchpad that the store unit holds.
    STORE_PIECES = 16,
    /// Steps of the vector unit whose results may be on their way to the scratchpad.
    VECTOR_RESULTS = 64,
    /// How many of those may pass through the side unit.
    SIDE_RESULTS = 32,
    /// Columns of a broadcast row that the vector unit keeps after reading them once.
    BROADCAST_COLS = 1024,
    /// The idle cycles of `find` before it writes its count.
    LIST_PAUSE = 2,
    /// The fewest groups of rows that the drain has room for, which is a pipeline's worth.
    LEAST_DRAIN_GROUPS = 8,
    /// Operators whose cycles the core counts apart.
    OPERATORS = 64,
    /// Consecutive instructions that the host can assign to operators.
    PROFILED_INSTRUCTIONS = 1 << 14,
}

impl Core {
    /// The width of a port of the scratchpad. It feeds the lanes, and takes a beat of DRAM of up to two lines.
    #[inline]
    pub fn port_bytes(&self) -> u64 {
        if self.vector.lanes >= LANES {
            return 4 * self.vector.lanes;
        }
        let beat = self.port.read_bytes_per_cycle.max(self.port.write_bytes_per_cycle);
        if beat > LINE { 2 * LINE } else { LINE }
    }

    /// What the fetch moves from the scratchpad to the stream buffer in a cycle.
    #[inline]
    pub fn fill_bytes(&self) -> u64 {
        self.port_bytes().min((self.stream_buffer.read_bytes_per_cycle / 2).max(2 * LINE))
    }

    /// The lines of row scales that wait beside the stream buffer.
    pub fn row_scale_lines(&self) -> u64 {
        (self.stream_buffer.bytes / LINE / 32).max(16)
    }

    /// The same for group scales.
    pub fn group_scale_lines(&self) -> u64 {
        (self.stream_buffer.bytes / LINE / 16).max(16)
    }

    /// The groups of rows whose sums may wait for the drain: those of two tiles.
    pub fn drain_groups(&self) -> u64 {
        (2 * (self.matrix.accumulator_rows / self.matrix.rows_per_cycle)).max(LEAST_DRAIN_GROUPS)
    }

    /// The slices of 32 lanes that a reduction's partial results pass through in turn. A longer chain than the RTL's
    /// longest would lose more in latency than it gains.
    #[inline]
    pub fn slices(&self) -> u64 {
        self.vector.lanes.min(MOST_RTL_LANES).div_ceil(LANES)
    }

    /// The steps that a group takes on fewer than 32 lanes.
    #[inline]
    pub fn group_steps(&self) -> u64 {
        LANES.div_ceil(self.vector.lanes)
    }

    /// The rows that a reduction interleaves, so that its partial results are back from the adders when they are wanted.
    pub fn interleaved_rows(&self) -> u64 {
        (self.slices() * self.latencies.f32_add).div_ceil(self.group_steps())
    }

    /// The cycles that a row's 32 partial results take to enter the halving tree.
    pub fn halving_cycles(&self) -> u64 {
        (4 * LANES / self.vector.lanes).next_power_of_two().min(8)
    }

    /// The columns in a step of `special` or `topk`.
    pub fn side_cols(&self) -> u64 {
        self.vector.special_lanes.max(LINE_WORDS).min(self.vector.lanes)
    }

    /// The words of a column that one read brings.
    pub fn column_words(&self) -> u64 {
        self.vector.lanes.min(LINE_WORDS)
    }

    /// Those that the RTL needs, each with its name and meaning.
    pub(crate) fn sizes_for_rtl(&self) -> Vec<(&'static str, &'static str, u64)> {
        let Self { matrix, port, stream_buffer, scratchpad, sequencer, .. } = self;
        let spad_lines = scratchpad.bytes / LINE;
        vec![
            ("port_lines", " The width of a port of the scratchpad.", self.port_bytes() / LINE),
            ("read_lines", " That of DRAM's read port.", port.read_bytes_per_cycle / LINE),
            ("write_lines", " That of its write port.", port.write_bytes_per_cycle / LINE),
            ("burst_lines", " The longest burst.", port.burst_bytes / LINE),
            ("fill_lines", " What enters the stream buffer in a cycle.", self.fill_bytes() / LINE),
            ("read_slots", " The lines that leave it in a cycle.", stream_buffer.read_bytes_per_cycle / LINE),
            ("stream_lines", " Its size.", stream_buffer.bytes / LINE),
            ("row_scale_lines", " The row scales beside it.", self.row_scale_lines()),
            ("group_scale_lines", " The group scales beside it.", self.group_scale_lines()),
            (
                "spad_line_bits",
                " Bits of a line's number in the scratchpad.",
                spad_lines.next_power_of_two().ilog2().into(),
            ),
            ("dram_line_bits", " The same in DRAM.", sequencer.address_bits - u64::from(LINE.ilog2())),
            (
                "dots",
                " Outputs that the array works on in a cycle, each with 16 inputs.",
                matrix.weights_per_cycle / 16,
            ),
            (
                "row_groups",
                " Groups of rows in a batch.",
                matrix.accumulator_rows.div_ceil(matrix.rows_per_cycle),
            ),
            ("drain_groups", " Those that may wait for the drain.", self.drain_groups()),
            ("slices", " Slices of at most 32 lanes.", self.slices()),
            ("group_steps", " The steps that a group takes.", self.group_steps()),
            ("interleaved_rows", " The rows that a reduction interleaves.", self.interleaved_rows()),
            ("halving_cycles", " What a row takes of the halving tree.", self.halving_cycles()),
            ("side_cols", " The columns in a step of `special` or `topk`.", self.side_cols()),
            ("column_words", " The words of a column that one read brings.", self.column_words()),
        ]
    }
}
