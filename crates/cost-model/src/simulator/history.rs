//! The states that the hardware has been in, and the stretches that led from one to another.

use indexmap::IndexMap;

use super::feed::Inputs;
use super::{Clock, Stretch};
use crate::FastMemory;
use crate::memory::{Bookings, Unanswered};
use crate::units::Hardware;

/// Recordings that are kept of one state. Each that does not fit costs a try.
const MOST_RECORDINGS: usize = 32;

/// The state between two stretches, with times and places counted from there.
#[derive(Clone, PartialEq, Hash)]
pub(super) struct Snapshot {
    pub(super) hardware: Hardware,
    pub(super) unanswered: Unanswered,
}

// The few floats in it are shares, and never NaN.
impl Eq for Snapshot {}

/// A stretch, with what it depended on besides the state at its start.
pub(super) struct Recording {
    pub(super) inputs: Inputs,
    /// It could not tell the end of the program from any other that is so many instructions away, or more.
    pub(super) horizon: u64,
    /// How far away that was, up to the horizon.
    pub(super) program_left: u64,
    pub(super) bookings: Bookings,
    pub(super) stretch: Stretch,
    /// By how many instructions the program counter was rebased afterwards.
    pub(super) advance: u32,
    /// The place in the history of the state that it left.
    pub(super) next: usize,
}

impl Recording {
    /// Whether the stretch would go the same way now. If so, the memory has booked its bursts.
    pub(super) fn replay(&self, clock: &mut Clock, memory: &mut FastMemory) -> bool {
        self.horizon.min(clock.entry.instructions.into()) == self.program_left
            && clock.feed.continues_with(&self.inputs)
            && memory.replay(&self.bookings)
    }

    fn bytes(&self) -> usize {
        size_of::<Self>() + self.inputs.bytes() + size_of_val(&*self.stretch.marks) + self.bookings.bytes()
    }
}

struct Visits {
    /// The latest is last.
    recordings: Vec<Recording>,
    /// When the state was last passed through, by [`History::visits`].
    latest: u64,
    /// Of the state and its recordings.
    bytes: usize,
}

/// Each state has a place here, which holds until the next [`trim`](Self::trim).
#[derive(Default)]
pub(super) struct History {
    states: IndexMap<Snapshot, Visits, foldhash::fast::FixedState>,
    visits: u64,
    bytes: usize,
}

impl History {
    /// Adds the state if it is new.
    pub(super) fn place_of(&mut self, snapshot: &Snapshot) -> usize {
        self.states.get_index_of(snapshot).unwrap_or_else(|| {
            // A clone's queues have no spare room.
            let snapshot = snapshot.clone();
            let bytes = snapshot.hardware.bytes();
            self.bytes += bytes;
            self.states.insert_full(snapshot, Visits { recordings: Vec::new(), latest: self.visits, bytes }).0
        })
    }

    pub(super) fn snapshot(&self, place: usize) -> Snapshot {
        self.states.keys()[place].clone()
    }

    /// Passes through a state, and gives the stretches that have begun in it, the latest first.
    pub(super) fn visit(&mut self, place: usize) -> impl Iterator<Item = &Recording> {
        self.visits += 1;
        self.states[place].latest = self.visits;
        self.states[place].recordings.iter().rev()
    }

    pub(super) fn add(&mut self, place: usize, recording: Recording) {
        let state = &mut self.states[place];
        self.bytes -= state.bytes;
        if state.recordings.len() == MOST_RECORDINGS {
            state.bytes -= state.recordings.remove(0).bytes();
        }
        state.bytes += recording.bytes();
        state.recordings.reserve_exact(1);
        state.recordings.push(recording);
        self.bytes += state.bytes;
    }

    /// If it has grown past `most_bytes`, keeps the states that were visited last, up to two thirds of that. It always
    /// keeps the one at `place`, and gives its new place.
    pub(super) fn trim(&mut self, most_bytes: usize, place: usize) -> usize {
        if self.bytes <= most_bytes {
            return place;
        }
        let current = self.snapshot(place);
        let mut latest_first = Vec::from_iter(std::mem::take(&mut self.states).into_iter().enumerate());
        latest_first.sort_by_key(|(_, (_, state))| std::cmp::Reverse(state.latest));
        let mut new_places = vec![None; latest_first.len()];
        let mut kept_bytes = 0;
        for (old_place, (snapshot, state)) in latest_first {
            kept_bytes += state.bytes;
            if kept_bytes > most_bytes / 3 * 2 {
                break;
            }
            new_places[old_place] = Some(self.states.insert_full(snapshot, state).0);
        }
        for state in self.states.values_mut() {
            for mut recording in std::mem::take(&mut state.recordings) {
                match new_places[recording.next] {
                    Some(next) => {
                        recording.next = next;
                        state.recordings.push(recording);
                    }
                    None => state.bytes -= recording.bytes(),
                }
            }
        }
        self.bytes = self.states.values().map(|state| state.bytes).sum();
        self.place_of(&current)
    }
}
