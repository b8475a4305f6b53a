//! The accesses that may be unfinished at a point of a program.
//!
//! A full queue has finished its oldest instruction, so straight code leaves few. But a loop that may not run pushes
//! nothing out, and a program of many such loops leaves them all. The same is then known of most, so those are
//! *sealed* into sets, each of which costs an instruction as much as one access does.

use foldhash::{HashMap, HashMapExt};
use millstream_isa::access::{Access, Region, Use};
use millstream_isa::{Unit, Waits};

use super::OperandUse;
use super::footprint::Footprint;
use super::knowledge::{Knowledge, Observer, slacks};
use super::sealed::{Site, Sites};

/// When accesses are sealed. It changes no verdict.
#[derive(Clone, Copy)]
pub(super) struct Sealing {
    /// Sealing is tried once there are so many single accesses.
    pub(super) singles: usize,
    /// The fewest in a set.
    pub(super) least_set: usize,
}

impl Sealing {
    pub(super) const USUAL: Self = Self { singles: 128, least_set: 32 };
}

/// An unfinished access, and the wait that would outlast it.
pub(super) struct Conflict {
    pub(super) access: OperandUse,
    pub(super) unit: Unit,
    pub(super) slack: u8,
}

#[derive(Clone)]
pub(super) struct Pending {
    /// Sorted by id.
    singles: Vec<(Knowledge, Site)>,
    sets: Vec<(Knowledge, Sites)>,
    sealing: Sealing,
    /// The number of singles at which sealing is next tried.
    next_seal: usize,
}

impl Pending {
    pub(super) fn new(sealing: Sealing) -> Self {
        Self { singles: Vec::new(), sets: Vec::new(), sealing, next_seal: sealing.singles }
    }

    /// Notes that `observer` has passed these waits.
    pub(super) fn learn(&mut self, observer: Observer, waits: Waits) {
        if waits != Waits::NONE {
            let slacks = slacks(waits);
            self.singles.iter_mut().for_each(|(known, _)| known.learn(observer, slacks));
            self.sets.iter_mut().for_each(|(known, _)| known.learn(observer, slacks));
        }
    }

    /// The most recent access that `access` could race with.
    pub(super) fn latest_conflict(&self, observer: Observer, access: &Access) -> Option<Conflict> {
        let end = access.region.end();
        let singles = self.singles.iter().filter_map(|(known, site)| {
            // Most lie apart, which this sees soonest.
            (site.region.start < end && access.region.start < site.end).then_some(())?;
            let slack = known.slack_needed(observer, access)?;
            site.region.may_overlap(&access.region).then_some((slack, site, known))
        });
        let sets = self.sets.iter().filter_map(|(known, sites)| {
            Some((known.slack_needed(observer, access)?, sites.overlapping(&access.region)?, known))
        });
        let (slack, site, known) = singles.chain(sets).min_by_key(|&(slack, site, _)| (slack, site.id))?;
        let access = OperandUse { index: site.id.0, operand: site.operand, writes: known.writes };
        Some(Conflict { access, unit: known.unit, slack })
    }

    /// Notes that an instruction, ordered after all that it conflicts with, has gone to a unit.
    pub(super) fn issue(&mut self, index: usize, unit: Unit, footprint: &Footprint) {
        let written = footprint.iter().find(|(_, access)| access.usage == Use::Write);
        let written = written.map(|(_, access)| (access.region, access.region.end()));
        self.singles.retain_mut(|(known, site)| {
            // Whatever conflicts with a superseded access also conflicts with this instruction, which outlasts it.
            let superseded = known.follow(unit)
                && written.is_some_and(|(region, end)| {
                    region.start <= site.region.start && site.end <= end && covers(&region, &site.region)
                });
            !known.is_finished() && !superseded && site.id.0 != index
        });
        for (known, _) in self.sets.iter_mut().filter(|(known, _)| !known.is_finished()) {
            known.follow(unit);
        }
        let fresh = footprint.iter().enumerate().map(|(place, (operand, access))| {
            (
                Knowledge::new(unit, access),
                Site { id: (index, place), operand, region: access.region, end: access.region.end() },
            )
        });
        let place = self.singles.partition_point(|(_, site)| site.id.0 < index);
        self.singles.splice(place..place, fresh);
    }

    /// Keeps only what is certain both here and on a path from here. Returns whether anything became less certain.
    ///
    /// That path must have [unsealed](Self::unseal) the sets that it made. Of the others it can only know more.
    pub(super) fn merge(&mut self, later: &Self) -> bool {
        let mut changed = false;
        let mut ours = std::mem::take(&mut self.singles).into_iter().peekable();
        for &(theirs, site) in &later.singles {
            self.singles.extend(std::iter::from_fn(|| ours.next_if(|(_, own)| own.id < site.id)));
            let before = ours.next_if(|(_, own)| own.id == site.id);
            let merged = before.map_or((theirs, site), |(known, own)| (known.meet(theirs), own));
            changed |= before.is_none_or(|(known, _)| known != merged.0);
            self.singles.push(merged);
        }
        self.singles.extend(ours);
        changed
    }

    pub(super) fn sealed_sets(&self) -> usize {
        self.sets.len()
    }

    /// Seals what it can, if there are many singles. The first `inherited` sets are an enclosing span's, and stay.
    pub(super) fn seal(&mut self, inherited: usize) {
        if self.singles.len() < self.next_seal {
            return;
        }
        let mut counts: HashMap<Knowledge, usize> = HashMap::new();
        self.singles.iter().for_each(|(known, _)| *counts.entry(*known).or_default() += 1);
        let mut sets = self.sets.split_off(inherited);
        let is_common = |known: &Knowledge| counts[known] >= self.sealing.least_set;
        while let Some(&(known, _)) = self.singles.iter().find(|(known, _)| is_common(known)) {
            let mut sites = Vec::from_iter(
                self.singles.extract_if(.., |single| single.0 == known).map(|single| single.1),
            );
            // As in a binary counter, an access is moved only when its set at least doubles.
            while let Some(place) = sets.iter().position(|set| set.0 == known && set.1.len() <= sites.len()) {
                sites.extend(sets.remove(place).1.iter());
            }
            sets.push((known, Sites::new(sites)));
        }
        self.sets.extend(sets.into_iter().filter(|(known, _)| !known.is_finished()));
        self.next_seal = self.sealing.singles.max(2 * self.singles.len());
    }

    /// Turns the sets after the first `inherited` into singles again.
    pub(super) fn unseal(&mut self, inherited: usize) {
        if self.sets.len() == inherited {
            return;
        }
        for (known, sites) in self.sets.drain(inherited..).filter(|(known, _)| !known.is_finished()) {
            self.singles.extend(sites.iter().map(|site| (known, site)));
        }
        // An instruction of an enclosing loop may be both in a set, from the last turn, and a single.
        self.singles.sort_by_key(|(_, site)| site.id);
        self.singles.dedup_by(|second, first| {
            let is_same = second.1.id == first.1.id;
            if is_same {
                first.0 = first.0.meet(second.0);
            }
            is_same
        });
        self.next_seal = self.sealing.singles;
    }

    /// What each instruction must look at.
    #[cfg(test)]
    pub(super) fn cost(&self) -> usize {
        self.singles.len() + self.sets.len()
    }
}

/// Whether everything that may overlap `inner` may also overlap `outer`.
fn covers(outer: &Region, inner: &Region) -> bool {
    let solid = outer.rows == 1 || outer.row_bytes >= outer.stride;
    outer == inner
        || solid && outer.space == inner.space && outer.start <= inner.start && inner.end() <= outer.end()
}

#[test]
fn a_merge_reports_a_wait_that_only_one_path_has() {
    let space = millstream_isa::operand::Space::Scratchpad;
    let region = Region { space, start: 0, stride: 0, rows: 1, row_bytes: 4 };
    let mut unwaited = Pending::new(Sealing::USUAL);
    unwaited.issue(
        0,
        Unit::Load,
        &Footprint(vec![("dst", Access { usage: Use::Write, region, alignment: 4 })]),
    );
    let (mut waited, mut waits) = (unwaited.clone(), Waits::NONE);
    waits.tighten(Unit::Load, 0);
    waited.learn(Observer::Fetch, waits);
    assert_eq!([waited.merge(&unwaited), waited.merge(&unwaited)], [true, false]);
}
