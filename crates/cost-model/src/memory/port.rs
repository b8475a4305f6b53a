//! The timing of DRAM as the core sees it. The cycle simulator and the RTL device share its models.

/// As a number, it indexes pairs of what reads have and what writes have.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    /// From DRAM.
    Read,
    /// To it.
    Write,
}

impl Direction {
    pub(crate) fn other(self) -> Self {
        if self == Self::Read { Self::Write } else { Self::Read }
    }
}

/// A memory that is asked for bursts and answers them in order. It models time, and carries no data.
///
/// A burst starts on a line and is at most the machine's `memory.burst_bytes` long. The caller keeps to the
/// widths of the ports; the memory keeps to its limit on bursts in flight.
pub trait MemoryPort {
    /// Offers a read burst. Returns whether it was accepted in this cycle.
    fn read(&mut self, cycle: u64, address: u64, bytes: u64) -> bool;

    /// Offers a read burst that takes `load` times its bytes of DRAM: more if other engines read beside it, and less if
    /// SRAM has a part.
    fn read_weighted(&mut self, cycle: u64, address: u64, bytes: u64, load: f64) -> bool {
        debug_assert!(load == 1.0, "this memory serves one engine and has no SRAM");
        self.read(cycle, address, bytes)
    }

    /// Whether the oldest read burst's data can be taken in this cycle.
    fn read_ready(&mut self, cycle: u64) -> bool;

    /// The last of the oldest read burst's data has been taken.
    fn finish_read(&mut self);

    /// Offers a write burst, with its last data. Returns whether it was accepted in this cycle.
    fn write(&mut self, cycle: u64, address: u64, bytes: u64) -> bool;

    /// Takes the answer to the oldest write burst, if it has come by this cycle.
    fn write_answered(&mut self, cycle: u64) -> bool;

    /// The first cycle from this one on in which a read may be ready, or one that was just refused may be accepted. The
    /// caller need not ask before that.
    fn next_read_change(&self, cycle: u64) -> u64 {
        cycle
    }

    /// The same for a write's answer, or a write that was just refused.
    fn next_write_change(&self, cycle: u64) -> u64 {
        cycle
    }
}
