//! The end of the matrix unit: turns finished sums into f32, and writes them a row at a time.

use std::collections::VecDeque;

use millstream_isa::machine::sizes::LEAST_DRAIN_GROUPS;
use millstream_isa::{Machine, Unit};

use super::{Core, claim, rebase};

/// A group of rows of one panel.
#[derive(Clone, Default, PartialEq, Hash)]
pub(crate) struct Finishing {
    /// The first cycle in which the drain knows of it.
    pub(crate) from: u64,
    /// None for an empty instruction.
    pub(crate) rows: u64,
    /// The rows that one write takes, and its cycles.
    pub(crate) rows_per_write: u64,
    pub(crate) write_cycles: u64,
    /// Each row's step is read during its first panel.
    pub(crate) first_panel: bool,
    /// Lines that leave the stream buffer with it.
    pub(crate) row_scales: u64,
    pub(crate) ends_instruction: bool,
}

#[derive(Clone, Default, PartialEq, Hash)]
pub(crate) struct Drain {
    pub(crate) groups: VecDeque<Finishing>,
    /// When the sums of each group that the multipliers have finished are ready.
    pub(crate) sums: VecDeque<u64>,
    /// Cycles that the present write has had.
    part: u64,
    /// When the present row's step arrives.
    step_arrives: Option<u64>,
    /// A bit for each stage of the pipeline: the rows to write, and the instructions that end.
    writing: u128,
    completing: u128,
}

impl Drain {
    /// It is asked every cycle, so the usual case spares the division.
    #[inline]
    pub(crate) fn has_room(&self, machine: &Machine) -> bool {
        let groups = self.groups.len() as u64;
        groups < LEAST_DRAIN_GROUPS || groups < machine.core.drain_groups()
    }

    /// Whether it has nothing to do until the multipliers finish a group, or the walker adds one.
    #[inline]
    pub(super) fn is_waiting(&self) -> bool {
        let needs_sums =
            |group: &Finishing| group.rows > 0 && (!group.first_panel || self.step_arrives.is_some());
        self.writing | self.completing == 0
            && self.sums.is_empty()
            && self.groups.front().is_none_or(needs_sums)
    }

    pub(super) fn rebase(&mut self, now: u64) {
        let groups = self.groups.iter_mut().map(|group| &mut group.from);
        groups.chain(&mut self.sums).chain(&mut self.step_arrives).for_each(|cycle| rebase(cycle, now));
    }

    #[inline]
    pub(crate) fn step(&mut self, core: &mut Core) {
        let group = self.groups.front_mut().filter(|group| group.from <= core.now);
        if group.as_ref().is_some_and(|group| group.first_panel)
            && self.step_arrives.is_none()
            && claim(&mut core.reads)
        {
            self.step_arrives = Some(core.now + core.latencies.read());
        }
        // The whole pipeline stops for a write that finds no port.
        if self.writing & 1 != 0 && !claim(&mut core.writes) {
            return;
        }
        if self.completing & 1 != 0 {
            core.complete(Unit::Matrix);
        }
        (self.writing, self.completing) = (self.writing >> 1, self.completing >> 1);

        let Some(group) = group else { return };
        let entry = 1 << (core.latencies.drain() - 1);
        if group.rows > 0 {
            let is_due = |cycle: &u64| *cycle <= core.now;
            if !self.sums.front().is_some_and(is_due)
                || group.first_panel && !self.step_arrives.as_ref().is_some_and(is_due)
            {
                return;
            }
            self.part += 1;
            if self.part < group.write_cycles {
                return;
            }
            self.part = 0;
            self.step_arrives = None;
            self.writing |= entry;
            group.rows = group.rows.saturating_sub(group.rows_per_write);
            if group.rows > 0 {
                return;
            }
            self.sums.pop_front();
        }
        core.stream.leaving.row_scales += group.row_scales;
        self.completing |= if group.ends_instruction { entry } else { 0 };
        self.groups.pop_front();
    }
}
