//! What a sweep measures of each point.

use millstream_cost_model::{Area, HeldBack};
use millstream_io::{ErrorKind, Failure};
use serde::Serialize;
use serde_json::{Map, Value};

use crate::{Design, DesignError, Programs, Work};

/// Tokens in the prompt, unless the design says otherwise.
const PREFILL: usize = 256;

/// The two kinds of work that each point is timed on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Phase {
    Decode,
    Prefill,
}

/// What takes time to find out about a point.
pub(crate) type Outcome = Result<Counts, Rejection>;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Counts {
    /// Of the decode step, and the least that its memory allows.
    pub(crate) cycles: u64,
    pub(crate) floor_cycles: u64,
    /// Of the whole prompt, with its length and the most tokens in one of its calls.
    pub(crate) prefill_cycles: u64,
    pub(crate) prefill_tokens: usize,
    pub(crate) chunk: usize,
    /// For each phase, whether its cycles are estimated and not simulated.
    pub(crate) estimated: [bool; 2],
    /// Why the error of an estimate among them is not known, if it is not.
    pub(crate) out_of_range: Option<String>,
}

/// Why a point has no counts.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Rejection {
    pub(crate) reason: String,
    /// It may well work, but its counts cannot be given.
    pub(crate) untrusted: bool,
}

impl Rejection {
    /// An error that says nothing of the design is handed back.
    pub(super) fn of(error: DesignError) -> Result<Self, DesignError> {
        if !error.is_of_design() {
            return Err(error);
        }
        Ok(Self { reason: error.to_string(), untrusted: error.kind() == ErrorKind::Untrusted })
    }
}

/// A point as `sweep.json` gives it. One that cannot work has a reason, and no figures.
#[derive(Clone, Debug, Default, Serialize)]
pub(crate) struct Point {
    /// Its place in the sweep, in which the last axis changes fastest and the model slowest.
    pub(crate) index: usize,
    /// As it was named.
    pub(crate) model: String,
    /// The values of the varied keys.
    pub(crate) settings: Map<String, Value>,
    pub(crate) cycles: Option<u64>,
    pub(crate) floor_cycles: Option<u64>,
    pub(crate) prefill_cycles: Option<u64>,
    pub(crate) prefill_tokens: Option<usize>,
    pub(crate) chunk: Option<usize>,
    /// Of the decode step.
    pub(crate) position: Option<usize>,
    pub(crate) precision: Option<String>,
    /// The clock that times assume, and whether it is no higher than the preset's.
    pub(crate) clock_mhz: Option<u64>,
    pub(crate) clock_supported: Option<bool>,
    pub(crate) rtl_builds: Option<bool>,
    /// The rates of its memory that it cannot carry.
    pub(crate) held_back: Vec<HeldBack>,
    /// Of decode and of prefill.
    pub(crate) estimated: Option<[bool; 2]>,
    pub(crate) out_of_range: Option<String>,
    /// Of one core.
    pub(crate) area: Option<Area>,
    pub(crate) reason: Option<String>,
    #[serde(skip)]
    pub(crate) untrusted: bool,
    /// The chunk that was asked for, if it got a smaller one.
    #[serde(skip)]
    pub(crate) lowered_from: Option<usize>,
}

/// A point of a front, on the cycle simulator.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Recheck {
    pub(crate) index: usize,
    pub(crate) phase: Phase,
    pub(crate) simulated_cycles: u64,
}

impl Phase {
    pub(crate) const ALL: [Self; 2] = [Self::Decode, Self::Prefill];

    /// Its name in reports.
    pub(crate) const fn name(self) -> &'static str {
        match self {
            Self::Decode => "decode",
            Self::Prefill => "prefill",
        }
    }

    pub(super) fn work(self, design: &Design, programs: &Programs) -> Work {
        match self {
            Self::Decode => Work::Decode(design.position),
            Self::Prefill => Work::prefill(design.prefill.unwrap_or(PREFILL.min(programs.manifest.context))),
        }
    }
}

impl Point {
    /// Its cycles in a phase.
    pub(crate) fn cycles_of(&self, phase: Phase) -> Option<u64> {
        if phase == Phase::Decode { self.cycles } else { self.prefill_cycles }
    }
}
