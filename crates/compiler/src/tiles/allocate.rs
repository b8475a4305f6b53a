//! Gives each buffer its address: on chip within its stage, or in DRAM from stage to stage.
//!
//! A buffer that lands where an unfinished operation still reads makes its writer wait. So buffers keep their bytes
//! until well after their last user should have ended, as far as there is room.

use foldhash::{HashMap, HashMapExt};

use super::liveness::Liveness;
use super::schedule::Scheduled;
use super::tile::Priced;
use crate::ir::{BufferId, Stage, Timing, View};

/// The operations past its last user for which a buffer is kept: at least so many, and at most so many while that user
/// is still running. Each is tried in turn.
const LINGERINGS: [(usize, usize); 3] = [(24, 96), (0, 32), (0, 0)];
/// Large buffers first leave the fewest gaps, unless many small ones live long. Each order is tried in turn.
const RANKS: [Rank; 2] =
    [|interval| interval.bytes, |interval| interval.bytes * (interval.last - interval.first + 1) as u64];
/// Placed intervals are indexed by runs of so many positions.
const BUCKET: usize = 32;

type Rank = fn(&Interval) -> u64;

#[derive(Default)]
pub(crate) struct Allocated {
    pub(crate) stages: Vec<AllocatedStage>,
    addresses: HashMap<BufferId, u64>,
    pub(crate) scratchpad_bytes: u64,
    pub(crate) spilled_bytes: u64,
}

pub(crate) struct AllocatedStage {
    pub(crate) stage: Stage,
    /// For each operation, where its temporaries start and their bytes.
    pub(crate) workspaces: Vec<(u64, u64)>,
}

impl Allocated {
    /// In the scratchpad, or from the start of the room for spills.
    pub(crate) fn address(&self, view: View) -> u64 {
        self.addresses[&view.buffer]
    }
}

/// Bytes that are needed from one position to another, both included.
#[derive(Clone, Copy)]
struct Interval {
    first: usize,
    last: usize,
    /// Until here, nothing else should have them if there is room elsewhere.
    kept: usize,
    bytes: u64,
}

impl Allocated {
    /// Adds the next stage, unless it takes more than `capacity`; `Err` then says about how much.
    pub(crate) fn add(&mut self, scheduled: &Scheduled, capacity: u64) -> Result<(), u64> {
        let Scheduled { priced: Priced { stage, costs }, timings } = scheduled;
        let kept = Vec::from_iter(stage.ops[..stage.preloads].iter().map(|load| load.outputs[0]));
        let liveness = Liveness::between(&[], &stage.ops, &kept);
        let on_chip = Vec::from_iter(liveness.lives.iter().filter(|life| !life.view.spilled));
        let temporaries = || costs.iter().map(|cost| cost.usage.workspace_bytes);
        let intervals = |lingering| {
            let buffers = on_chip.iter().map(|life| {
                let (first, last) = liveness.span(life);
                let end = life.users.iter().map(|&user| timings[user].end).fold(0.0, f64::max);
                Interval {
                    first,
                    last,
                    kept: linger(last, end, timings, lingering),
                    bytes: life.view.bytes(stage.tile),
                }
            });
            let workspaces = temporaries().enumerate().map(|(first, bytes)| Interval {
                first,
                last: first,
                kept: linger(first, timings[first].end, timings, lingering),
                bytes,
            });
            Vec::from_iter(buffers.chain(workspaces))
        };
        let mut needed = 0;
        for (lingering, rank) in
            LINGERINGS.into_iter().flat_map(|lingering| RANKS.map(|rank| (lingering, rank)))
        {
            let addresses;
            (addresses, needed) = pack(&intervals(lingering), rank, capacity);
            if needed <= capacity {
                let (buffers, workspaces) = addresses.split_at(on_chip.len());
                self.addresses
                    .extend(on_chip.iter().map(|life| life.view.buffer).zip(buffers.iter().copied()));
                self.scratchpad_bytes = self.scratchpad_bytes.max(needed);
                let workspaces = workspaces.iter().copied().zip(temporaries()).collect();
                self.stages.push(AllocatedStage { stage: stage.clone(), workspaces });
                return Ok(());
            }
        }
        Err(needed)
    }

    /// Ends the program, whose calls have up to so many tokens.
    pub(crate) fn place_spills(&mut self, call: usize) {
        let mut numbers = HashMap::new();
        let mut intervals: Vec<Interval> = Vec::new();
        for (position, allocated) in self.stages.iter().enumerate() {
            for view in allocated.stage.ops.iter().flat_map(|op| op.views()).filter(|view| view.spilled) {
                let number = *numbers.entry(view.buffer).or_insert(intervals.len());
                if number == intervals.len() {
                    intervals.push(Interval {
                        first: position,
                        last: position,
                        kept: position,
                        bytes: view.bytes(call),
                    });
                }
                (intervals[number].last, intervals[number].kept) = (position, position);
            }
        }
        let addresses;
        (addresses, self.spilled_bytes) = pack(&intervals, RANKS[0], u64::MAX);
        self.addresses.extend(numbers.into_iter().map(|(buffer, number)| (buffer, addresses[number])));
    }
}

/// The last position for which to keep what is last named at `last`, and in use until the cycle `end`.
fn linger(last: usize, end: f64, timings: &[Timing], (least, most): (usize, usize)) -> usize {
    let reach = (timings.len() - 1).min(last + most);
    let running = (last..=reach).rfind(|&later| timings[later].start < end).unwrap_or(last);
    running.max(reach.min(last + least))
}

/// Places those of highest `rank` first, each at the lowest address that is free throughout. Gives the addresses and the end of the
/// highest, and stops as soon as that passes `capacity`.
fn pack(intervals: &[Interval], rank: Rank, capacity: u64) -> (Vec<u64>, u64) {
    let mut ranked = Vec::from_iter((0..intervals.len()).filter(|&number| intervals[number].bytes > 0));
    ranked.sort_by_key(|&number| std::cmp::Reverse(rank(&intervals[number])));
    let positions = intervals.iter().map(|interval| interval.kept + 1).max().unwrap_or(0);
    let mut buckets: Vec<Vec<usize>> = vec![Vec::new(); positions.div_ceil(BUCKET)];
    let mut addresses = vec![0; intervals.len()];
    let mut highest = 0;
    for number in ranked {
        let Interval { first, kept, bytes, .. } = intervals[number];
        let near = &mut buckets[first / BUCKET..=kept / BUCKET];
        let place = |end: fn(&Interval) -> usize| {
            let meets = |&&other: &&usize| {
                intervals[other].first <= end(&intervals[number]) && first <= end(&intervals[other])
            };
            let taken =
                near.iter().flatten().filter(meets).map(|&other| (addresses[other], intervals[other].bytes));
            lowest_gap(taken.collect(), bytes)
        };
        let address = Some(place(|interval| interval.kept)).filter(|address| address + bytes <= capacity);
        let address = address.unwrap_or_else(|| place(|interval| interval.last));
        addresses[number] = address;
        near.iter_mut().for_each(|bucket| bucket.push(number));
        highest = highest.max(address + bytes);
        if highest > capacity {
            break;
        }
    }
    (addresses, highest)
}

/// The lowest address at which `bytes` fit among runs that are `taken`, each an address and a length.
fn lowest_gap(mut taken: Vec<(u64, u64)>, bytes: u64) -> u64 {
    taken.sort_unstable();
    let mut address = 0;
    for (start, length) in taken {
        if address + bytes <= start {
            break;
        }
        address = address.max(start + length);
    }
    address
}
