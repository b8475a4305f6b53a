//! What the search decides for one program, and the passes carry out.

use std::ops::Range;
use std::rc::Rc;

use millstream_image::{ProgramKind, Recurrence};

use super::price::{Cost, MEMORY_WEIGHT, STAGED_MEMORY_WEIGHT, Tiling};
use super::split::Region;

/// A program that is to be made.
#[derive(Clone, Copy)]
pub(crate) struct Program {
    pub(crate) kind: ProgramKind,
    pub(crate) recurrence: Recurrence,
}

impl Program {
    pub(super) fn is_chunked(self) -> bool {
        self.recurrence == Recurrence::Chunked
            && matches!(self.kind, ProgramKind::Prefill | ProgramKind::Prompt)
    }

    /// The most tokens that get logits in a call of so many.
    pub(crate) fn logit_rows(self, call: usize) -> usize {
        if self.kind == ProgramKind::Prompt { 1 } else { call }
    }

    pub(super) fn tiling(self, tile: usize, call: usize, room: u64) -> Tiling {
        Tiling {
            tile,
            call,
            has_sibling: false,
            single: self.kind == ProgramKind::Decode,
            logit_rows: self.logit_rows(call),
            keeps_each_state: self.kind == ProgramKind::Verify,
            room,
        }
    }
}

/// How one stage treats some operations of a segment, once that is split and fused and its state is placed.
#[derive(Clone)]
pub(crate) struct Cut {
    pub(super) ops: Range<usize>,
    pub(super) tile: usize,
    pub(super) placement: Placement,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Placement {
    /// Weights are fetched for each tile.
    StreamsWeights,
    KeepsWeights,
    /// Its one operation runs experts on spilled buffers.
    SpillsExperts,
}

#[derive(Clone)]
pub(crate) struct SegmentDecision {
    pub(crate) regions: Rc<[Region]>,
    /// For each of those.
    pub(crate) pieces: Vec<usize>,
    /// For a kernel's temporaries, and for a resident state.
    pub(super) room: u64,
    /// None, if the whole program is one stage.
    pub(super) cuts: Vec<Cut>,
}

pub(crate) struct Decision {
    pub(crate) program: Program,
    /// The most tokens in a call.
    pub(crate) call: usize,
    /// Tiles that a program of one stage interleaves.
    pub(crate) streams: usize,
    pub(crate) segments: Vec<Rc<SegmentDecision>>,
    pub(crate) estimate: Estimate,
}

/// For a full call, with no operation beside another.
#[derive(Clone, Copy, Default)]
pub(crate) struct Estimate {
    pub(crate) cycles: f64,
    /// Those of them in which only the memory works.
    pub(crate) stalled: f64,
    /// The memory's time, hidden or not.
    pub(crate) memory: f64,
    /// Of that, what a shorter call would take too.
    pub(crate) fixed: f64,
}

impl Estimate {
    pub(super) fn of(cost: &Cost) -> Self {
        let cycles = cost.alone();
        let working = cost.tally.cycles + cost.tally.latency;
        Self { cycles, stalled: cycles - working, memory: cost.tally.memory, fixed: 0.0 }
    }

    /// Of a transfer that nothing hides.
    pub(super) fn moving(cycles: f64) -> Self {
        Self { cycles, stalled: cycles, memory: cycles, fixed: 0.0 }
    }

    /// What stages are chosen by. They exist to save traffic, so it counts for more.
    pub(super) fn staged_weight(self) -> f64 {
        self.cycles + STAGED_MEMORY_WEIGHT * self.memory
    }

    /// What other choices are made by.
    pub(crate) fn weight(self) -> f64 {
        self.cycles + self.memory_weight()
    }

    pub(crate) fn memory_weight(self) -> f64 {
        MEMORY_WEIGHT * self.memory
    }

    pub(super) fn plus(self, other: Self) -> Self {
        Self {
            cycles: self.cycles + other.cycles,
            stalled: self.stalled + other.stalled,
            memory: self.memory + other.memory,
            fixed: self.fixed + other.fixed,
        }
    }

    pub(crate) fn times(self, times: f64) -> Self {
        let Self { cycles, stalled, memory, fixed } = self;
        Self {
            cycles: times * cycles,
            stalled: times * stalled,
            memory: times * memory,
            fixed: times * fixed,
        }
    }
}
