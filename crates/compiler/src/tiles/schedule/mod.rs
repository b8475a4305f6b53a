//! Orders a stage's operations, so that the machine's units and its memory work at the same time.
//!
//! It is a list scheduler. Of the operations whose inputs are made, it takes the one that could start first, or a more
//! urgent one that could start soon after. Each unit runs in order, so only the order is kept, and waits do the rest. An
//! operation goes ahead of its place only if all that it passes would still fit the scratchpad.

mod clocks;
mod room;

use foldhash::{HashMap, HashMapExt};

use self::clocks::Clocks;
use self::room::Room;
use super::liveness::Liveness;
use super::price::{Cost, Pricer};
use super::tile::Priced;
use crate::ir::{Segment, Stage, TileOp, Timing, View};

/// How far an operation may move ahead, for each stream. It reaches past a layer, and keeps the time linear.
const REACH: usize = 160;
/// The shares of the scratchpad that operations which go ahead may fill. The rest covers the gaps that allocation
/// leaves, so a later share is for a stage that leaves more. With the last, no operation moves.
pub(crate) const SHARES: [f64; 4] = [0.9, 0.8, 0.65, 0.0];
/// A load may go ahead by so many times what it could take.
const LEAD: f64 = 4.0;
/// An operation may be passed by a more urgent one that could start within this share of its own length.
const PATIENCE: f64 = 0.25;

/// A stage in its new order.
pub(crate) struct Scheduled {
    pub(crate) priced: Priced,
    pub(crate) timings: Vec<Timing>,
}

impl Scheduled {
    /// For one tile, or one of each stream.
    pub(crate) fn cycles(&self) -> f64 {
        self.timings.iter().map(|timing| timing.end).fold(0.0, f64::max)
    }
}

/// `share` is one of [`SHARES`].
pub(crate) fn schedule(priced: &Priced, share: f64, pricer: &Pricer) -> Scheduled {
    let Priced { stage, costs } = priced;
    let (preloads, body) = stage.ops.split_at(stage.preloads);
    let kept = Vec::from_iter(preloads.iter().map(|load| load.outputs[0]));
    let run =
        Run { imports: &kept, ops: body, exports: &kept, costs: &costs[stage.preloads..], tile: stage.tile };
    let (order, _) = run.order(REACH * stage.streams, share, pricer);

    let first = (0..stage.preloads).map(|place| (place, Timing::default()));
    let (places, timings): (Vec<_>, Vec<_>) =
        first.chain(order.into_iter().map(|(place, timing)| (stage.preloads + place, timing))).unzip();
    let ops = places.iter().map(|&place| stage.ops[place].clone()).collect();
    let costs = places.iter().map(|&place| costs[place]).collect();
    Scheduled { priced: Priced { stage: Stage { ops, ..*stage }, costs }, timings }
}

/// The cycles of a segment between others like it, in the order that it would get.
pub(super) fn makespan(segment: &Segment, costs: &[Cost], tile: usize, pricer: &Pricer) -> f64 {
    let run = Run { imports: &segment.imports, ops: &segment.ops, exports: &segment.exports, costs, tile };
    run.order(REACH, SHARES[0], pricer).1
}

struct Run<'a> {
    imports: &'a [View],
    ops: &'a [TileOp],
    exports: &'a [View],
    costs: &'a [Cost],
    tile: usize,
}

impl Run<'_> {
    /// For each operation, the later ones that must follow it.
    fn successors(&self, liveness: &Liveness) -> Vec<Vec<usize>> {
        let mut successors = vec![Vec::new(); self.ops.len()];
        for life in &liveness.lives {
            let mut writer = None;
            let mut readers = Vec::new();
            for &user in &life.users {
                writer.into_iter().for_each(|writer: usize| successors[writer].push(user));
                if life.writers.binary_search(&user).is_ok() {
                    readers.drain(..).for_each(|reader: usize| successors[reader].push(user));
                    writer = Some(user);
                } else {
                    readers.push(user);
                }
            }
        }
        let mut users: HashMap<_, Vec<usize>> = HashMap::new();
        for (index, op) in self.ops.iter().enumerate().filter(|(_, op)| op.kernel.is_stateful()) {
            for symbol in &op.symbols {
                let earlier = users.entry(symbol).or_default();
                for &other in
                    earlier.iter().filter(|&&other| other != index && op.may_overlap(&self.ops[other]))
                {
                    successors[other].push(index);
                }
                earlier.push(index);
            }
        }
        successors
    }

    /// The longest way from each operation's start to the end. The pieces of one operation need the same unit, so each
    /// counts as coming before the next. That takes them through a chain one by one, and not all side by side.
    fn urgency(&self, successors: &[Vec<usize>]) -> Vec<f64> {
        let mut urgency = vec![0.0; self.ops.len()];
        let mut next_piece = HashMap::new();
        for (index, op) in self.ops.iter().enumerate().rev() {
            let chain = (op.layer, op.piece.source, std::mem::discriminant(&op.kernel));
            let piece = if op.piece.count > 1 { next_piece.insert(chain, index) } else { None };
            let after = successors[index].iter().copied().chain(piece).map(|later| urgency[later]);
            urgency[index] = self.costs[index].alone() + after.fold(0.0, f64::max);
        }
        urgency
    }

    /// Each operation's place with its timing, in the new order, and the cycles of all.
    fn order(&self, reach: usize, share: f64, pricer: &Pricer) -> (Vec<(usize, Timing)>, f64) {
        let liveness = Liveness::between(self.imports, self.ops, self.exports);
        let successors = self.successors(&liveness);
        let mut waiting_for = vec![0; self.ops.len()];
        successors.iter().flatten().for_each(|&later| waiting_for[later] += 1);
        // A load that needs nothing is wanted once some user waits for no other work.
        let is_load = |index: usize| self.ops[index].inputs.is_empty();
        let mut work_before = vec![0; self.ops.len()];
        let of_work = (0..self.ops.len()).filter(|&index| !is_load(index));
        of_work.flat_map(|index| &successors[index]).for_each(|&later| work_before[later] += 1);
        let urgency = self.urgency(&successors);

        let budget = (pricer.capacity() as f64 * share) as u64;
        let mut room = Room::new(&liveness, self.costs, self.tile, budget);
        let mut clocks = Clocks::new(self.ops, self.costs, pricer);
        let slowest_answer = clocks.slowest_answer();
        let lead = |index: usize| LEAD * (slowest_answer + self.costs[index].alone());
        let elapsed =
            self.costs.iter().scan(0.0, |sum, cost| Some(std::mem::replace(sum, *sum + cost.alone())));
        let elapsed = Vec::from_iter(elapsed);
        let mut ready = Vec::new();
        let mut admitted = 0;
        let mut order = Vec::with_capacity(self.ops.len());
        while order.len() < self.ops.len() {
            let horizon = self.ops.len().min(room.first_left() + reach);
            ready.extend((admitted..horizon).filter(|&index| waiting_for[index] == 0));
            admitted = horizon;

            let is_wanted = |index: usize| {
                !is_load(index) || successors[index].iter().any(|&user| work_before[user] == 0)
            };
            // Any earlier, and it would only take the memory from something that is needed sooner.
            let is_due = |index: usize| elapsed[index] - elapsed[room.first_left()] <= lead(index);
            let may_go = |index: usize| {
                let is_wanted = is_wanted(index);
                (is_wanted || is_due(index)) && room.allows(index, is_wanted)
            };
            let next = pick(&ready, &urgency, &mut clocks, may_go);
            let timing = clocks.run(next, &successors[next]);
            room.take(next);
            order.push((next, timing));
            ready.retain(|&index| index != next);
            for &later in &successors[next] {
                waiting_for[later] -= 1;
                work_before[later] -= usize::from(!is_load(next));
                ready.extend((waiting_for[later] == 0 && later < admitted).then_some(later));
            }
        }
        (order, clocks.period())
    }
}

/// The first operation that is left is always ready, and always fits.
fn pick(ready: &[usize], urgency: &[f64], clocks: &mut Clocks, fits: impl Fn(usize) -> bool) -> usize {
    let mut starts = Vec::from_iter(ready.iter().map(|&index| (clocks.start(index), index)));
    starts
        .sort_by(|a, b| a.0.total_cmp(&b.0).then(urgency[b.1].total_cmp(&urgency[a.1])).then(a.1.cmp(&b.1)));
    let first = starts.iter().position(|&(_, index)| fits(index)).unwrap_or(0);
    let (now, earliest) = starts[first];
    let later = &starts[first + 1..];
    clocks.advance_to(now);

    let rivals = later.iter().filter(|&&(_, index)| clocks.compete(index, earliest) && !clocks.holds(index));
    let chosen = if clocks.holds(earliest) {
        // Short work that is due goes before a long loop, since other units may be waiting for it.
        rivals.take_while(|(start, _)| *start <= now).map(|&(_, index)| index).find(|&index| fits(index))
    } else {
        let deadline = now + PATIENCE * clocks.length(earliest);
        let soon = rivals.take_while(|(start, _)| *start < deadline).map(|&(_, index)| index);
        let urgent = soon.filter(|&index| urgency[index] > urgency[earliest] && fits(index));
        urgent.max_by(|&a, &b| urgency[a].total_cmp(&urgency[b]))
    };
    let chosen = chosen.unwrap_or(earliest);
    // What the other units are to do while a long loop holds the sequencer must be in their queues before it.
    let release = clocks.release(chosen);
    let mut beside = later.iter().take_while(|(start, _)| *start < release).map(|&(_, index)| index);
    beside
        .find(|&index| !clocks.compete(index, chosen) && !clocks.holds(index) && fits(index))
        .unwrap_or(chosen)
}
