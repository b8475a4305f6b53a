//! The sequencer's rules: how fast instructions issue, how they are fetched, and what their waits count to.

use millstream_isa::machine::Latencies;
use millstream_isa::op::ScalarFn;
use millstream_isa::{INSTRUCTION_BYTES, Machine, Op, Unit, Waits};

/// The stages before the checker: an instruction is fetched, held, decoded and resolved.
pub(crate) const FRONT_STAGES: u64 = 4;

/// What the stages before the checker need to know.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Kind {
    Plain,
    Multiply,
    Read,
    Loop {
        length: u32,
        is_skipped: bool,
    },
    /// No instruction: it sets the index of a loop that goes round.
    Index,
}

impl Kind {
    pub(crate) fn of(op: &Op) -> Self {
        match op {
            Op::Read(_) => Self::Read,
            Op::Loop(repeat) => Self::Loop { length: repeat.length, is_skipped: repeat.count.get() == 0 },
            Op::Scalar(scalar) if scalar.function == ScalarFn::Mul => Self::Multiply,
            _ => Self::Plain,
        }
    }

    /// Its cycles in the resolve stage.
    #[inline]
    pub(crate) fn resolve_cycles(self, latencies: &Latencies) -> u64 {
        match self {
            Self::Multiply => latencies.scalar_multiply,
            Self::Plain | Self::Read | Self::Loop { .. } | Self::Index => 1,
        }
    }

    /// From the issue of a `read` until its register can be used. It asks for its word in the next cycle.
    pub(crate) fn word_cycles(latencies: &Latencies) -> u64 {
        1 + latencies.read()
    }

    /// From its issue to the next. The resolve stage takes an instruction only when it is empty, which costs a cycle.
    pub(crate) fn issue_cycles(self, latencies: &Latencies) -> u64 {
        let held = match self {
            // The next instruction resolves once this one has been checked and its word has come.
            Self::Read => latencies.check + Self::word_cycles(latencies),
            // Nothing is read past a loop until it is resolved.
            Self::Loop { .. } => FRONT_STAGES,
            Self::Plain | Self::Multiply | Self::Index => 1,
        };
        self.resolve_cycles(latencies) + held
    }
}

#[inline]
pub(crate) fn burst_instructions(machine: &Machine) -> u64 {
    machine.core.port.burst_bytes / INSTRUCTION_BYTES as u64
}

/// How many of a unit's instructions must be complete for these waits, when so many have been issued.
#[inline]
pub(crate) fn awaited(waits: Waits, unit: Unit, issued: u64) -> u64 {
    waits.slack(unit).map_or(0, |slack| issued.saturating_sub(slack.into()))
}
