//! A vector instruction as steps of the unit, and what each step and row takes.
//!
//! The loops are these, the outermost first:
//!
//! | Loop | Over | More than one in |
//! | --- | --- | --- |
//! | Batch | Rows | |
//! | Pass | The marks to find, and then one to write them | `topk` |
//! | Turn | Columns | |
//! | Row | The batch's rows, which take turns in the pipelined adders | A reduction |
//! | Part | The lanes' widths in a group | A reduction on fewer than 32 lanes |

use millstream_isa::machine::Latencies;
use millstream_isa::machine::sizes::LIST_PAUSE;

/// What a vector instruction does with a row.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Walk {
    /// Writes a result for each step.
    Map,
    /// Writes one at the end.
    Reduce(Interleaving),
    /// Passes over it so many times, and then once more to mark it.
    Rank(u64),
    /// Takes one step, and after the last row one more.
    List,
}

/// How a reduction hides the latency of its adders.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Interleaving {
    pub(crate) batch_rows: u64,
    pub(crate) parts: u64,
    /// The cycles from a step until the same row's next can have its partial results.
    pub(crate) ring: u64,
    /// How much later than other results those leave the last slice of lanes.
    pub(crate) skew: u64,
}

/// What the side unit does with the steps that have results.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct SideWork {
    /// It works in one way at a time.
    pub(crate) way: (u8, u8),
    /// Those of a step, and of a row's last.
    pub(crate) cycles: [u64; 2],
    /// From a step's last cycle until its result is gathered.
    pub(crate) latency: u64,
}

/// A vector instruction as steps of the unit. Narrow rows that go side by side count as one.
#[derive(Clone, Copy, Debug, PartialEq, Hash)]
pub(crate) struct Steps {
    pub(crate) walk: Walk,
    pub(crate) rows: u64,
    pub(crate) turns: u64,
    pub(crate) side: Option<SideWork>,
    /// Operands that every step reads, and those that only the first row's do.
    pub(crate) streamed: u64,
    pub(crate) broadcast: u64,
    /// The address and the stride of operands with a word for each row.
    pub(crate) columns: [Option<(u64, u64)>; 3],
    pub(crate) elements: u64,
}

impl Walk {
    #[inline]
    pub(crate) fn interleaving(self) -> Interleaving {
        match self {
            Self::Reduce(interleaving) => interleaving,
            Self::Map | Self::Rank(_) | Self::List => {
                Interleaving { batch_rows: 1, parts: 1, ring: 0, skew: 0 }
            }
        }
    }

    #[inline]
    pub(crate) fn passes(self) -> u64 {
        match self {
            Self::Rank(marks) => marks + 1,
            Self::Map | Self::Reduce(_) | Self::List => 1,
        }
    }

    /// The idle cycles after the last row's last step. Nothing may overtake a reduction on its way through the slices.
    #[inline]
    pub(crate) fn closing_pause(self) -> u64 {
        if self == Self::List { LIST_PAUSE } else { self.interleaving().skew }
    }

    /// The steps that follow that pause.
    #[inline]
    pub(crate) fn closing_steps(self) -> u64 {
        u64::from(self == Self::List)
    }
}

impl Interleaving {
    /// The idle cycles between two turns of a batch of so many rows.
    #[inline]
    pub(crate) fn pause(self, rows: u64) -> u64 {
        self.ring.saturating_sub(rows * self.parts)
    }
}

impl SideWork {
    /// From a step until the side unit can begin it. It passes the lanes, a queue and a register.
    #[inline]
    pub(crate) fn approach(latencies: &Latencies) -> u64 {
        latencies.lanes() + latencies.fifo + 1
    }

    /// From a step's last cycle until its result can be written.
    #[inline]
    pub(crate) fn result_cycles(self, latencies: &Latencies) -> u64 {
        self.latency + 1 + latencies.fifo
    }

    /// From a step's last cycle to the first of one that has waited for the unit to be empty.
    #[inline]
    pub(crate) fn emptying_cycles(self) -> u64 {
        self.latency + 2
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
    pub(crate) fn column_reads(&self, row: u64, width: u64) -> u64 {
        let is_new = |&&(address, stride): &&(u64, u64)| {
            row == 0 || (address + (row - 1) * stride) % width + stride >= width
        };
        self.columns.iter().flatten().filter(is_new).count() as u64
    }

    /// Their mean over the rows after the first.
    pub(crate) fn mean_column_reads(&self, width: u64) -> f64 {
        self.columns.iter().flatten().map(|&(_, stride)| (stride as f64 / width as f64).min(1.0)).sum()
    }

    /// From a step until a result that the side unit has no part in can be written.
    #[inline]
    pub(crate) fn result_cycles(latencies: &Latencies) -> u64 {
        latencies.lanes() + latencies.fifo
    }

    /// The side unit's cycles for one pass over a row.
    pub(crate) fn side_cycles(&self) -> u64 {
        let Some(SideWork { cycles: [usual, last], .. }) = self.side else { return 0 };
        let steps = match self.walk {
            Walk::Reduce(interleaving) => interleaving.parts,
            Walk::Map | Walk::Rank(_) | Walk::List => self.turns,
        };
        steps.saturating_sub(1) * usual + steps.min(1) * last
    }
}
