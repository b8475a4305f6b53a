//! The core's event counters.

use std::ops::Range;

use crate::machine::sizes::{OPERATORS, PROFILED_INSTRUCTIONS};

/// What the core counted during one program. Arrays are in the order of [`crate::Unit::ALL`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize)]
pub struct Counters {
    /// From the start to the last unit's last completion.
    pub cycles: u64,
    /// Cycles in which each unit had an instruction that was past its waits and not complete.
    pub busy: [u64; 4],
    /// Cycles in which each unit's queue was full.
    pub queue_full: [u64; 4],
    /// Cycles in which the vector unit lost the scratchpad's read port to another unit.
    pub vector_read_stalls: u64,
    /// Cycles in which the matrix unit's multipliers worked.
    pub multiplying: u64,
    /// Cycles in which the weight fetch waited for room in the stream buffer.
    pub stream_full: u64,
    /// Times that the stream buffer wrapped.
    pub stream_wraps: u64,
    /// Instructions that went to a unit.
    pub issued: u64,
    /// Beats on DRAM's read port.
    pub read_beats: u64,
    /// Beats on its write port.
    pub write_beats: u64,
    /// Reads of the scratchpad, on all its ports.
    pub scratchpad_reads: u64,
    /// Writes to it.
    pub scratchpad_writes: u64,
    /// Beats that entered the stream buffer.
    pub stream_fills: u64,
    /// Reads of it.
    pub stream_reads: u64,
    /// Cycles in which the drain took sums.
    pub draining: u64,
    /// Steps of the vector lanes.
    pub vector_steps: u64,
    /// Cycles in which the halving tree, the special-function lanes or the unit of `topk` took elements.
    pub side_steps: u64,
    /// Instructions that were executed, the sequencer's own included.
    pub executed: u64,
}

impl Counters {
    /// How many counters of events there are.
    pub const EVENTS: u8 = 24;
    /// The numbers of the counters that have the operators' cycles.
    pub const OPERATORS: Range<u8> = 64..64 + OPERATORS as u8;

    /// The operator of every place in the profiled window, given those of its first instructions. Later ones, and any whose
    /// operator has no counter, count for operator 0.
    pub fn assignments(operators: &[u8]) -> impl Iterator<Item = (u32, u8)> {
        let counted =
            operators.iter().map(|&operator| if u64::from(operator) < OPERATORS { operator } else { 0 });
        (0..PROFILED_INSTRUCTIONS as u32).zip(counted.chain(std::iter::repeat(0)))
    }

    /// `read` gives the counter that `counter_select_i` names.
    pub fn gather(mut read: impl FnMut(u8) -> u64) -> Self {
        Self {
            cycles: read(0),
            busy: [1, 2, 3, 4].map(&mut read),
            queue_full: [5, 6, 7, 8].map(&mut read),
            vector_read_stalls: read(9),
            multiplying: read(10),
            stream_full: read(11),
            stream_wraps: read(12),
            issued: read(13),
            read_beats: read(14),
            write_beats: read(15),
            scratchpad_reads: read(16),
            scratchpad_writes: read(17),
            stream_fills: read(18),
            stream_reads: read(19),
            draining: read(20),
            vector_steps: read(21),
            side_steps: read(22),
            executed: read(23),
        }
    }
}
