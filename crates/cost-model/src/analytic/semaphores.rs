//! When each unit's instructions were complete, by their numbers.

use millstream_isa::{MAX_OUTSTANDING, Unit, Waits};

use crate::cost::awaited;

/// No wait reaches further back than this from the latest that is known.
const REMEMBERED: usize = 4 * MAX_OUTSTANDING as usize;

/// For each unit, how many of its instructions must be complete.
pub(super) type Thresholds = [usize; 4];

pub(super) struct Semaphores {
    times: [[f64; REMEMBERED]; 4],
    pub(super) completed: [usize; 4],
}

pub(super) fn thresholds(waits: Waits, issued: [usize; 4]) -> Thresholds {
    Unit::ALL.map(|unit| awaited(waits, unit, issued[unit as usize] as u64) as usize)
}

impl Semaphores {
    pub(super) fn new() -> Self {
        Self { times: [[0.0; REMEMBERED]; 4], completed: [0; 4] }
    }

    /// When so many were complete; `None` if that is not known yet.
    pub(super) fn reached(&self, unit: usize, count: usize) -> Option<f64> {
        let is_forgotten = count == 0 || count + REMEMBERED <= self.completed[unit];
        (count <= self.completed[unit])
            .then(|| if is_forgotten { 0.0 } else { self.times[unit][count % REMEMBERED] })
    }

    pub(super) fn passed(&self, thresholds: Thresholds, from: f64) -> Option<f64> {
        (0..4)
            .filter(|&unit| thresholds[unit] > 0)
            .try_fold(from, |time, unit| Some(time.max(self.reached(unit, thresholds[unit])?)))
    }

    pub(super) fn latest(&mut self, unit: Unit) -> &mut f64 {
        &mut self.times[unit as usize][self.completed[unit as usize] % REMEMBERED]
    }

    pub(super) fn complete(&mut self, unit: Unit, time: f64) {
        let time = time.max(*self.latest(unit));
        self.completed[unit as usize] += 1;
        *self.latest(unit) = time;
    }
}
