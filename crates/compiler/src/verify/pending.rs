//! The accesses that may be unfinished at a point of a program, and who knows them to be finished.

use millstream_isa::access::{Access, Region, Use};
use millstream_isa::{MAX_OUTSTANDING, Unit, Waits};

/// Something that takes instructions in order and can be held by a wait.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Observer {
    Sequencer,
    /// The queue of weight fetches.
    Fetch,
    Unit(Unit),
}

impl Observer {
    /// Those who know of whatever this one has waited for.
    fn audience(self) -> u8 {
        match self {
            Self::Sequencer => EVERYONE,
            // A product starts only after its fetch has.
            Self::Fetch => self.bit() | Self::Unit(Unit::Matrix).bit(),
            Self::Unit(_) => self.bit(),
        }
    }

    fn bit(self) -> u8 {
        match self {
            Self::Unit(unit) => 1 << unit as u8,
            Self::Fetch => 1 << 4,
            Self::Sequencer => 1 << 5,
        }
    }
}

const EVERYONE: u8 = (1 << 6) - 1;

#[derive(Clone)]
struct Entry {
    /// The instruction, and which of its accesses.
    id: (usize, usize),
    unit: Unit,
    region: Region,
    writes: bool,
    /// For each unit, at least this many of its latest instructions cannot complete before this access has.
    witnesses: [u8; 4],
    /// The observers who have waited for it.
    known_to: u8,
}

/// An unfinished access, and the wait that would outlast it.
pub(super) struct Race {
    pub(super) index: usize,
    pub(super) unit: Unit,
    pub(super) slack: u8,
}

/// Sorted by id.
#[derive(Clone, Default)]
pub(super) struct Pending(Vec<Entry>);

impl Pending {
    /// Notes that `observer` has passed these waits.
    pub(super) fn learn(&mut self, observer: Observer, waits: Waits) {
        for (unit, slack) in waits.iter() {
            for entry in self.0.iter_mut().filter(|entry| entry.witnesses[unit as usize] > slack) {
                entry.known_to |= observer.audience();
            }
        }
    }

    /// The most recent access that `access` could race with.
    pub(super) fn latest_conflict(&self, observer: Observer, access: &Access) -> Option<Race> {
        let writes = access.usage == Use::Write;
        let conflicts = self.0.iter().filter(|entry| {
            // A unit writes in order, and after its earlier reads. A fetch is not ordered with its unit's writes.
            let in_order = writes && observer == Observer::Unit(entry.unit);
            entry.known_to & observer.bit() == 0
                && (writes || entry.writes)
                && !in_order
                && entry.region.may_overlap(&access.region)
        });
        let race = |entry: &Entry| Race {
            index: entry.id.0,
            unit: entry.unit,
            slack: entry.witnesses[entry.unit as usize] - 1,
        };
        conflicts.map(race).min_by_key(|race| race.slack)
    }

    /// Notes that an instruction, ordered after all that it conflicts with, has gone to a unit.
    pub(super) fn issue(&mut self, index: usize, unit: Unit, accesses: &[Access]) {
        self.0.retain_mut(|entry| {
            let witnesses = &mut entry.witnesses[unit as usize];
            if *witnesses > 0 || entry.known_to & Observer::Unit(unit).bit() != 0 {
                *witnesses += 1;
            }
            let finished = *witnesses > MAX_OUTSTANDING || entry.known_to == EVERYONE;
            // Whatever conflicts with a superseded access also conflicts with this instruction, which outlasts it.
            let superseded = *witnesses > 0
                && accesses
                    .iter()
                    .any(|access| access.usage == Use::Write && covers(&access.region, &entry.region));
            !finished && !superseded && entry.id.0 != index
        });
        let mut witnesses = [0; 4];
        witnesses[unit as usize] = 1;
        let entries = accesses.iter().enumerate().map(|(operand, access)| Entry {
            id: (index, operand),
            unit,
            region: access.region,
            writes: access.usage == Use::Write,
            witnesses,
            known_to: 0,
        });
        let place = self.0.partition_point(|entry| entry.id.0 < index);
        self.0.splice(place..place, entries);
    }

    /// Keeps only what is certain on both paths. Returns whether anything became less certain.
    pub(super) fn merge(&mut self, other: &Self) -> bool {
        let mut changed = false;
        for theirs in &other.0 {
            match self.0.binary_search_by_key(&theirs.id, |entry| entry.id) {
                Ok(found) => {
                    let ours = &mut self.0[found];
                    let witnesses =
                        std::array::from_fn(|unit| ours.witnesses[unit].min(theirs.witnesses[unit]));
                    let certain = (witnesses, ours.known_to & theirs.known_to);
                    changed |= certain != (ours.witnesses, ours.known_to);
                    (ours.witnesses, ours.known_to) = certain;
                }
                Err(place) => {
                    self.0.insert(place, theirs.clone());
                    changed = true;
                }
            }
        }
        changed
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
    let region = Region {
        space: millstream_isa::operand::Space::Scratchpad,
        start: 0,
        stride: 0,
        rows: 1,
        row_bytes: 4,
    };
    let mut unwaited = Pending::default();
    unwaited.issue(0, Unit::Load, &[Access { usage: Use::Write, region, alignment: 4 }]);
    let (mut waited, mut waits) = (unwaited.clone(), Waits::NONE);
    waits.tighten(Unit::Load, 0);
    waited.learn(Observer::Fetch, waits);
    assert_eq!([waited.merge(&unwaited), waited.merge(&unwaited)], [true, false]);
}
