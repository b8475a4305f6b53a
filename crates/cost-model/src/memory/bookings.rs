//! The bursts of a stretch of cycles, and when the fast model answered each.

use super::schedule::{Burst, Schedule};

#[derive(Default)]
pub(crate) struct Bookings {
    /// Each with how many times in a row it was booked.
    bursts: Vec<(Burst, usize)>,
    /// For each booking, the cycles of its acceptance and of its answer.
    cycles: Vec<[u32; 2]>,
    /// The stretch was too long to record, so it cannot be replayed.
    has_gaps: bool,
}

/// Bounds the memory that one long instruction can take.
const MOST_BOOKINGS: usize = 1 << 21;

impl Bookings {
    #[inline]
    pub(super) fn push(&mut self, burst: Burst, accepted: u64, answered: u64) {
        if answered > u32::MAX.into() || self.cycles.len() == MOST_BOOKINGS {
            self.has_gaps = true;
            return;
        }
        match self.bursts.last_mut() {
            Some((last, times)) if *last == burst => *times += 1,
            _ => self.bursts.push((burst, 1)),
        }
        self.cycles.push([accepted as u32, answered as u32]);
    }

    /// Books the same bursts in a stretch that begins in cycle `origin`, for as long as each is answered as before, and
    /// says whether all are.
    pub(super) fn repeat(&self, schedule: &mut Schedule, origin: u64) -> bool {
        let mut cycles = self.cycles.iter().map(|cycles| cycles.map(|cycle| origin + u64::from(cycle)));
        let mut repeats = |&(burst, times): &(Burst, usize)| {
            cycles.by_ref().take(times).all(|[accepted, answered]| schedule.book(accepted, burst) == answered)
        };
        !self.has_gaps && self.bursts.iter().all(&mut repeats)
    }

    pub(super) fn shrink_to_fit(&mut self) {
        self.bursts.shrink_to_fit();
        self.cycles.shrink_to_fit();
    }

    pub(crate) fn bytes(&self) -> usize {
        size_of_val(&*self.bursts) + size_of_val(&*self.cycles)
    }
}
