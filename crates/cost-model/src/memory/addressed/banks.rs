//! A channel's banks: which row each has open, and when the timings next allow each command.

use super::chips::{Chips, Timings};
use crate::Direction;

#[derive(Clone, Copy, Default)]
struct Bank {
    open_row: Option<u64>,
    access_at: u64,
    /// The precharge, or if no row is open, the activation.
    change_at: u64,
}

#[derive(Clone, Copy, Default)]
struct Group {
    /// For a read, and for a write.
    access_at: [u64; 2],
    activate_at: u64,
}

pub(super) struct Banks {
    timings: Timings,
    burst_cycles: u64,
    banks: Vec<Bank>,
    groups: Vec<Group>,
    /// When each of the last four activations leaves the window of `faw`, the oldest first.
    window: [u64; 4],
}

impl Banks {
    pub(super) fn new(chips: &Chips) -> Self {
        Self {
            timings: chips.timings,
            burst_cycles: chips.burst_length / 2,
            banks: vec![Bank::default(); chips.banks()],
            groups: vec![Group::default(); chips.bank_groups],
            window: [0; 4],
        }
    }

    fn group_of(&self, bank: usize) -> usize {
        bank & (self.groups.len() - 1)
    }

    pub(super) fn open_row(&self, bank: usize) -> Option<u64> {
        self.banks[bank].open_row
    }

    pub(super) fn access_at(&self, bank: usize, direction: Direction) -> u64 {
        self.banks[bank].access_at.max(self.groups[self.group_of(bank)].access_at[direction as usize])
    }

    /// Reads or writes the open row. Gives the cycle in which the data has passed.
    pub(super) fn access(&mut self, bank: usize, direction: Direction, cycle: u64) -> u64 {
        let (timings, own_group) = (&self.timings, self.group_of(bank));
        let latency = if direction == Direction::Read { timings.cl } else { timings.cwl };
        let end = cycle + latency + self.burst_cycles;
        for (number, group) in self.groups.iter_mut().enumerate() {
            let (ccd, wtr) = if number == own_group {
                (timings.ccd_l, timings.wtr_l)
            } else {
                (timings.ccd_s, timings.wtr_s)
            };
            let allowed = match direction {
                Direction::Read => [cycle + ccd, end + timings.rtrs - timings.cwl],
                Direction::Write => [end + wtr, cycle + ccd],
            };
            group.access_at = [0, 1].map(|way| group.access_at[way].max(allowed[way]));
        }
        let closable = if direction == Direction::Read { cycle + timings.rtp } else { end + timings.wr };
        self.banks[bank].change_at = self.banks[bank].change_at.max(closable);
        end
    }

    /// When the bank can take its next step towards another row.
    pub(super) fn change_at(&self, bank: usize) -> u64 {
        match self.banks[bank] {
            Bank { open_row: Some(_), change_at, .. } => change_at,
            Bank { change_at, .. } => {
                change_at.max(self.groups[self.group_of(bank)].activate_at).max(self.window[0])
            }
        }
    }

    /// Takes that step: a precharge if a row is open, and otherwise the activation of this one.
    pub(super) fn change(&mut self, bank: usize, row: u64, cycle: u64) {
        let (timings, own_group) = (&self.timings, self.group_of(bank));
        if self.banks[bank].open_row.is_some() {
            self.banks[bank] = Bank { open_row: None, access_at: 0, change_at: cycle + timings.rp };
            return;
        }
        self.banks[bank] =
            Bank { open_row: Some(row), access_at: cycle + timings.rcd, change_at: cycle + timings.ras };
        for (number, group) in self.groups.iter_mut().enumerate() {
            let rrd = if number == own_group { timings.rrd_l } else { timings.rrd_s };
            group.activate_at = group.activate_at.max(cycle + rrd);
        }
        self.window.rotate_left(1);
        self.window[3] = cycle + timings.faw;
    }

    /// Closes every row as soon as it may, and refreshes all banks at once.
    pub(super) fn refresh(&mut self, cycle: u64) {
        let closed_at =
            |bank: &Bank| bank.change_at.max(cycle) + bank.open_row.map_or(0, |_| self.timings.rp);
        let start = self.banks.iter().map(closed_at).max().unwrap_or(cycle);
        self.banks.fill(Bank { open_row: None, access_at: 0, change_at: start + self.timings.rfc });
    }
}
