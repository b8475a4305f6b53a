//! Whether an operation can go ahead of its place without overfilling the scratchpad, then or later.

use crate::tiles::liveness::Liveness;
use crate::tiles::price::Cost;

pub(super) struct Room<'a> {
    liveness: &'a Liveness,
    costs: &'a [Cost],
    tile: usize,
    budget: u64,
    is_done: Vec<bool>,
    first_left: usize,
    is_begun: Vec<bool>,
    /// What is live now.
    live: u64,
    /// For each operation that is left, what would be live and its temporaries, if the rest kept their order.
    needs: Vec<u64>,
}

impl<'a> Room<'a> {
    pub(super) fn new(liveness: &'a Liveness, costs: &'a [Cost], tile: usize, budget: u64) -> Self {
        let pressure = liveness.pressure(tile);
        let imports = liveness.lives.iter().filter(|life| life.is_import);
        Self {
            liveness,
            costs,
            tile,
            budget,
            is_done: vec![false; costs.len()],
            first_left: 0,
            is_begun: liveness.lives.iter().map(|life| life.is_import).collect(),
            live: imports.map(|life| life.on_chip_bytes(tile)).sum(),
            needs: pressure.iter().zip(costs).map(|(live, cost)| live + cost.usage.workspace_bytes).collect(),
        }
    }

    pub(super) fn first_left(&self) -> usize {
        self.first_left
    }

    fn bytes(&self, buffer: usize) -> u64 {
        self.liveness.lives[buffer].on_chip_bytes(self.tile)
    }

    /// Unless the operation `is_wanted` soon, it must leave half of the room to those that are.
    pub(super) fn allows(&self, index: usize, is_wanted: bool) -> bool {
        let budget = if is_wanted { self.budget } else { self.budget / 2 };
        let fresh = self.liveness.named[index].iter().filter(|&&buffer| !self.is_begun[buffer]);
        let more: u64 = fresh.map(|&buffer| self.bytes(buffer)).sum();
        let mut passed = (self.first_left..index).filter(|&other| !self.is_done[other]);
        index == self.first_left
            || self.live + more + self.costs[index].usage.workspace_bytes <= budget
                && (more == 0 || passed.all(|other| self.needs[other] + more <= budget))
    }

    pub(super) fn take(&mut self, index: usize) {
        self.is_done[index] = true;
        for &buffer in &self.liveness.named[index] {
            let bytes = self.bytes(buffer);
            let life = &self.liveness.lives[buffer];
            if !std::mem::replace(&mut self.is_begun[buffer], true) {
                self.live += bytes;
                self.needs[self.first_left..index].iter_mut().for_each(|need| *need += bytes);
            }
            let last_left = life.users.iter().rfind(|&&user| !self.is_done[user]);
            if !life.is_export {
                let unused_from = last_left.map_or(self.first_left, |last| last + 1).min(index);
                self.needs[unused_from..index].iter_mut().for_each(|need| *need = need.saturating_sub(bytes));
                self.live -= if last_left.is_none() { bytes } else { 0 };
            }
        }
        while self.is_done.get(self.first_left) == Some(&true) {
            self.first_left += 1;
        }
    }
}
