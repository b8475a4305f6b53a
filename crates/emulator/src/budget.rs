//! Ends a program that passes its limit of cycles, or that the observer cancels.
//!
//! The emulator has no clock. It counts the cycles that the machine could not do without: one for each instruction in
//! the sequencer, and each unit's elements at its peak rate. The busiest of the five meets the limit.

use millstream_io::check_cancelled;
use millstream_isa::{DeviceError, Machine, Op, Unit};

/// The observer is asked after so many elements, which take milliseconds.
const ELEMENTS_PER_POLL: u64 = 1 << 26;
/// What an instruction counts for besides its elements.
const ELEMENTS_PER_INSTRUCTION: u64 = 1 << 12;

/// The cycles that a program may take on a machine.
#[derive(Clone, Copy)]
pub(crate) struct CycleLimit {
    cycles: u64,
    /// For each unit, the most elements that it handles in a cycle.
    rates: [u64; Unit::ALL.len()],
}

impl CycleLimit {
    /// No limit yet.
    pub(crate) fn of(machine: &Machine) -> Self {
        let core = &machine.core;
        let rates = Unit::ALL.map(|unit| match unit {
            Unit::Load => core.port.read_bytes_per_cycle.div_ceil(4),
            Unit::Matrix => core.matrix.weights_per_cycle * core.matrix.rows_per_cycle,
            Unit::Vector => core.vector.lanes,
            Unit::Store => core.port.write_bytes_per_cycle.div_ceil(4),
        });
        Self { cycles: u64::MAX, rates }
    }

    pub(crate) fn set(&mut self, cycles: Option<u64>) {
        self.cycles = cycles.unwrap_or(u64::MAX);
    }
}

/// What is left for one run.
pub(crate) struct Budget {
    limit: u64,
    instructions: u64,
    elements: [u64; Unit::ALL.len()],
    until_poll: u64,
}

impl Budget {
    pub(crate) fn new(CycleLimit { cycles, rates }: CycleLimit) -> Self {
        let elements = rates.map(|rate| rate.saturating_mul(cycles));
        Self { limit: cycles, instructions: cycles, elements, until_poll: ELEMENTS_PER_POLL }
    }

    /// Takes an operation that has passed its checks, before it runs.
    #[inline]
    pub(crate) fn spend(&mut self, op: &Op) -> Result<(), DeviceError> {
        let (elements, limit) = (op.elements(), self.limit);
        let exceeded = || DeviceError::CycleLimit { limit };
        self.instructions = self.instructions.checked_sub(1).ok_or_else(exceeded)?;
        if let Some(unit) = op.unit() {
            let left = &mut self.elements[unit as usize];
            *left = left.checked_sub(elements).ok_or_else(exceeded)?;
        }
        self.until_poll = self.until_poll.saturating_sub(elements + ELEMENTS_PER_INSTRUCTION);
        if self.until_poll == 0 {
            self.until_poll = ELEMENTS_PER_POLL;
            check_cancelled()?;
        }
        Ok(())
    }
}
