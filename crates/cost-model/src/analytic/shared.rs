//! A port of the scratchpad, which the vector unit gets when the others leave it free.
//!
//! Instructions are taken in program order, which is not the order of time. A claim on time that the vector unit has
//! used already becomes a debt, which delays its next work.

use std::collections::VecDeque;

/// The unit's latest uses, which late claims are held against.
const REMEMBERED: usize = 128;

/// The vector unit needs `share` of the port in its steps, which are `stepping` of its time.
#[derive(Clone, Copy)]
pub(super) struct Need {
    pub(super) share: f64,
    pub(super) stepping: f64,
}

/// Others take so large a share, evenly over a time.
#[derive(Clone, Copy)]
struct Claim {
    start: f64,
    end: f64,
    share: f64,
}

#[derive(Default)]
pub(super) struct Shared {
    /// Those that lie ahead of the unit, by their starts.
    claims: VecDeque<Claim>,
    past: VecDeque<(f64, f64, Need)>,
}

impl Need {
    /// The share of its rate that the unit keeps beside a claim.
    fn rate(self, claimed: f64) -> f64 {
        let stretch = (self.share / (1.0 - claimed).max(f64::EPSILON)).max(1.0);
        1.0 / (1.0 + self.stepping * (stretch - 1.0))
    }
}

impl Shared {
    /// Another unit takes `work` cycles' worth between two times. Returns how far that sets the vector unit back.
    pub(super) fn claim(&mut self, start: f64, end: f64, work: f64) -> f64 {
        if work <= 0.0 {
            return 0.0;
        }
        let claim = Claim { start, end: end.max(start + work), share: work / (end - start).max(work) };
        let past = self.past.iter().rev().take_while(|(_, until, _)| *until > start);
        let debt: f64 = past
            .map(|&(from, until, need)| {
                (until.min(end) - from.max(start)).max(0.0) * (1.0 - need.rate(claim.share))
            })
            .sum();
        let (_, now, need) =
            self.past.back().copied().unwrap_or((0.0, 0.0, Need { share: 0.0, stepping: 0.0 }));
        if claim.end <= now {
            return debt;
        }
        self.claims.insert(self.claims.partition_point(|other| other.start <= start), claim);
        // The work that is put off meets the rest of the claim.
        let rate = need.rate(claim.share);
        (debt / rate).min(debt + (claim.end - now) * (1.0 - rate))
    }

    /// When the unit is done with work that it starts at `start`, and that would alone take `cycles`.
    pub(super) fn take(&mut self, start: f64, cycles: f64, need: Need) -> f64 {
        while self.claims.front().is_some_and(|claim| claim.end <= start) {
            self.claims.pop_front();
        }
        let mut end = start + cycles;
        for claim in self.claims.iter().filter(|claim| claim.end > start) {
            let from = claim.start.max(start);
            let rate = need.rate(claim.share);
            if from >= end {
                break;
            }
            end = (from + (end - from) / rate).min(end + (claim.end - from) * (1.0 - rate));
        }
        end
    }

    /// Notes the unit's use, once both ports have had their say about the end.
    pub(super) fn used(&mut self, start: f64, end: f64, need: Need) {
        if self.past.len() == REMEMBERED {
            self.past.pop_front();
        }
        self.past.push_back((start, end, need));
    }
}

#[test]
fn the_unit_gets_what_claims_leave_whichever_comes_first() {
    let need = |share| Need { share, stepping: 1.0 };
    let mut early = Shared::default();
    assert_eq!(early.claim(10.0, 30.0, 10.0), 0.0);
    assert_eq!([5.0, 15.0, 40.0].map(|cycles| early.take(0.0, cycles, need(1.0))), [5.0, 20.0, 50.0]);
    for (share, debt) in [(1.0, 10.0), (0.5, 0.0)] {
        let mut late = Shared::default();
        late.used(0.0, 40.0, need(share));
        assert_eq!(late.claim(10.0, 30.0, 10.0), debt);
    }
    let mut blocked = Shared::default();
    blocked.used(0.0, 15.0, need(1.0));
    assert!((blocked.claim(10.0, 30.0, 20.0) - 20.0).abs() < 1e-9);
}
