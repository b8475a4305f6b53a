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

/// A time in which the unit used the port, and for how long it had been idle before.
#[derive(Clone, Copy)]
pub(super) struct Use {
    pub(super) start: f64,
    pub(super) end: f64,
    pub(super) idle: f64,
    pub(super) need: Need,
}

#[derive(Default)]
pub(super) struct Shared {
    /// Those that lie ahead of the unit, by their starts.
    claims: VecDeque<Claim>,
    past: VecDeque<Use>,
}

impl Claim {
    /// When work that would go from `start` to `end` ends beside this.
    fn stretch(&self, start: f64, end: f64, need: Need) -> f64 {
        let from = self.start.max(start);
        if from >= end.min(self.end) {
            return end;
        }
        let rate = need.rate(self.share);
        (from + (end - from) / rate).min(end + (self.end - from) * (1.0 - rate))
    }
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
        let first = self.past.len() - self.past.iter().rev().take_while(|used| used.end > start).count();
        let mut debt = 0.0f64;
        // Each use is put off as much as the one before it, unless the unit was idle between them.
        for used in self.past.range_mut(first..) {
            let absorbed = debt.min(used.idle);
            (debt, used.idle) = (debt - absorbed, used.idle - absorbed);
            let end = claim.stretch(used.start + debt, used.end + debt, used.need);
            used.start += debt;
            debt = end - std::mem::replace(&mut used.end, end);
        }
        if self.past.back().is_none_or(|last| last.end < claim.end) {
            self.claims.insert(self.claims.partition_point(|other| other.start <= start), claim);
        }
        debt
    }

    /// When the unit is done with work that it starts at `start`, and that would alone take `cycles`.
    pub(super) fn take(&mut self, start: f64, cycles: f64, need: Need) -> f64 {
        while self.claims.front().is_some_and(|claim| claim.end <= start) {
            self.claims.pop_front();
        }
        let (mut now, mut left) = (start, cycles);
        loop {
            // What is claimed now holds until one of those claims ends, or the next begins.
            let (mut claimed, mut until) = (0.0, f64::MAX);
            for claim in self.claims.iter().filter(|claim| claim.end > now) {
                if claim.start > now {
                    until = until.min(claim.start);
                    break;
                }
                (claimed, until) = (claimed + claim.share, until.min(claim.end));
            }
            let rate = need.rate(claimed);
            if until == f64::MAX || left <= rate * (until - now) {
                return now + left / rate;
            }
            (now, left) = (until, left - rate * (until - now));
        }
    }

    /// Notes the unit's use, once both ports have had their say about the end.
    pub(super) fn used(&mut self, used: Use) {
        if self.past.len() == REMEMBERED {
            self.past.pop_front();
        }
        self.past.push_back(used);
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
        late.used(Use { start: 0.0, end: 40.0, idle: 0.0, need: need(share) });
        assert_eq!(late.claim(10.0, 30.0, 10.0), debt);
    }
    let mut blocked = Shared::default();
    blocked.used(Use { start: 0.0, end: 15.0, idle: 0.0, need: need(1.0) });
    assert!((blocked.claim(10.0, 30.0, 20.0) - 20.0).abs() < 1e-9);
}
