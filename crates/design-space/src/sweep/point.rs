//! What a sweep measures of each point, and keeps.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::{Area, Design, Programs, Work};

/// Tokens in the prompt, unless the design says otherwise.
const PREFILL: usize = 256;

/// The two kinds of work that each point is timed on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[allow(missing_docs, reason = "the names are the documentation")]
pub enum Phase {
    Decode,
    Prefill,
}

/// One result. A point that cannot work has a reason, and no figures.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Point {
    /// Its place in the sweep, in which the last axis changes fastest and the model slowest.
    pub index: usize,
    /// As it was named.
    pub(crate) model: String,
    /// The values of the varied keys.
    pub(crate) settings: Map<String, Value>,
    /// Of the decode step.
    pub(crate) cycles: Option<u64>,
    /// The least that its memory allows.
    pub(crate) floor_cycles: Option<u64>,
    /// Of the whole prompt.
    pub(crate) prefill_cycles: Option<u64>,
    /// The prompt's length.
    pub(crate) prefill_tokens: Option<usize>,
    /// The clock that times assume.
    pub(crate) clock_mhz: Option<u64>,
    /// Of one core.
    pub(crate) area: Option<Area>,
    /// Why it cannot work.
    pub(crate) reason: Option<String>,
}

/// A point of a front, on the cycle simulator.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Recheck {
    /// The point's.
    pub index: usize,
    /// The work.
    pub phase: Phase,
    /// What the simulator counted.
    pub(crate) simulated_cycles: u64,
}

impl Phase {
    /// Both.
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
            Self::Prefill => {
                Work::Prefill(design.prefill.unwrap_or(PREFILL.min(programs.manifest.context)), usize::MAX)
            }
        }
    }
}

impl Point {
    /// Its cycles in a phase.
    pub(crate) fn cycles_of(&self, phase: Phase) -> Option<u64> {
        if phase == Phase::Decode { self.cycles } else { self.prefill_cycles }
    }
}
