//! Who knows an access to be finished, and which waits would tell them.

use millstream_isa::access::{Access, Use};
use millstream_isa::operand::Space;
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

/// For each unit, the slack of the wait on it; without one, a slack that excuses everything.
pub(super) fn slacks(waits: Waits) -> [u8; 4] {
    Unit::ALL.map(|unit| waits.slack(unit).unwrap_or(u8::MAX))
}

const EVERYONE: u8 = (1 << 6) - 1;

/// All that matters of an unfinished access besides its addresses. Along any path it only becomes more certain.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Knowledge {
    pub(super) unit: Unit,
    pub(super) writes: bool,
    space: Space,
    /// For each unit, at least this many of its latest instructions cannot complete before this access has.
    witnesses: [u8; 4],
    /// The observers who have waited for it.
    known_to: u8,
}

impl Knowledge {
    /// Of an access that has just gone to a unit.
    pub(super) fn new(unit: Unit, access: &Access) -> Self {
        let mut witnesses = [0; 4];
        witnesses[unit as usize] = 1;
        Self { unit, writes: access.usage == Use::Write, space: access.region.space, witnesses, known_to: 0 }
    }

    /// Notes that `observer` has passed waits with these [`slacks`].
    pub(super) fn learn(&mut self, observer: Observer, slacks: [u8; 4]) {
        if self.witnesses.iter().zip(slacks).fold(false, |any, (&witnesses, slack)| any | (witnesses > slack))
        {
            self.known_to |= observer.audience();
        }
    }

    /// Notes that another instruction has gone to a unit. Returns whether that one outlasts this access.
    pub(super) fn follow(&mut self, unit: Unit) -> bool {
        let witnesses = &mut self.witnesses[unit as usize];
        let outlasts = *witnesses > 0 || self.known_to & Observer::Unit(unit).bit() != 0;
        *witnesses += u8::from(outlasts);
        if *witnesses > MAX_OUTSTANDING {
            (self.witnesses, self.known_to) = ([0; 4], EVERYONE);
        }
        outlasts
    }

    pub(super) fn is_finished(self) -> bool {
        self.known_to == EVERYONE
    }

    /// The slack of a wait on its unit that `access` needs if the two overlap; `None` if they cannot race.
    pub(super) fn slack_needed(self, observer: Observer, access: &Access) -> Option<u8> {
        let writes = access.usage == Use::Write;
        // A unit writes in order, and after its earlier reads. A fetch is not ordered with its unit's writes.
        let in_order = writes && observer == Observer::Unit(self.unit);
        let may_race = self.known_to & observer.bit() == 0
            && (writes || self.writes)
            && !in_order
            && self.space == access.region.space;
        may_race.then(|| self.witnesses[self.unit as usize] - 1)
    }

    /// What is certain of the same access on both of two paths.
    pub(super) fn meet(self, other: Self) -> Self {
        let witnesses = std::array::from_fn(|unit| self.witnesses[unit].min(other.witnesses[unit]));
        Self { witnesses, known_to: self.known_to & other.known_to, ..self }
    }
}
