//! A vector instruction as steps of the unit, and what each step and row takes.

use millstream_isa::machine::Latencies;

/// What a vector instruction does with a row.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Walk {
    /// Writes a result for each step.
    Map,
    /// Writes one at the end.
    Reduce,
    /// Passes over it so many times, and then once more to mark it.
    Rank(u64),
    /// Takes one step, and after the last row one more.
    List,
}

/// A vector instruction as steps of the unit. Narrow rows that go side by side count as one.
#[derive(Clone, Copy, Debug, PartialEq, Hash)]
pub(crate) struct Steps {
    pub(crate) walk: Walk,
    pub(crate) rows: u64,
    pub(crate) row_steps: u64,
    /// The least cycles of a step, and of a row's last.
    pub(crate) cycles: [u64; 2],
    /// Operands that every step reads, and those that only the first row's do.
    pub(crate) streamed: u64,
    pub(crate) broadcast: u64,
    /// The address and the stride of operands with a word for each row.
    pub(crate) columns: [Option<(u64, u64)>; 3],
    pub(crate) latency: u64,
    pub(crate) elements: u64,
}

impl Walk {
    /// From the end of a row to the end of the next, at least.
    #[inline]
    pub(crate) fn row_interval(self, latencies: &Latencies) -> u64 {
        match self {
            Self::Reduce => latencies.halving,
            Self::Map | Self::Rank(_) | Self::List => 0,
        }
    }

    /// The idle cycles after a pass over a row. `topk` waits for the result of each pass, and for the marks of the last.
    #[inline]
    pub(crate) fn pause(self, latencies: &Latencies, is_last_pass: bool) -> u64 {
        match self {
            Self::Rank(_) if is_last_pass => latencies.arithmetic - 1,
            Self::Rank(_) => latencies.reduce,
            Self::Map | Self::Reduce | Self::List => 0,
        }
    }

    /// The steps that follow the last row.
    #[inline]
    pub(crate) fn closing_steps(self) -> u64 {
        u64::from(self == Self::List)
    }
}

impl Steps {
    /// The reads that each step of a row makes, without those of columns.
    #[inline]
    pub(crate) fn step_reads(&self, is_first_row: bool) -> u64 {
        self.streamed + if is_first_row { self.broadcast } else { 0 }
    }

    /// The further reads of a row's first step. A column is read again when its word has left the last read's width.
    #[inline]
    pub(crate) fn column_reads(&self, row: u64, port_bytes: u64) -> u64 {
        let is_new = |&&(address, stride): &&(u64, u64)| {
            row == 0 || (address + (row - 1) * stride) % port_bytes + stride >= port_bytes
        };
        self.columns.iter().flatten().filter(is_new).count() as u64
    }

    /// Their mean over the rows after the first.
    pub(crate) fn mean_column_reads(&self, port_bytes: u64) -> f64 {
        self.columns.iter().flatten().map(|&(_, stride)| (stride as f64 / port_bytes as f64).min(1.0)).sum()
    }

    /// From a step until its result can be written.
    #[inline]
    pub(crate) fn result_cycles(&self, latencies: &Latencies) -> u64 {
        self.latency + latencies.queue
    }
}
