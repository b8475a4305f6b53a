//! The search for a program of one stage, whose activations never leave the scratchpad: how many tokens it takes, and
//! into how many pieces each region is cut.

use millstream_cost_model::host_steps_in;
use millstream_image::MAX_TILE;
use millstream_isa::Unit;

use super::decision::{Decision, Estimate, Program, SegmentDecision};
use super::liveness::Liveness;
use super::price::{Cost, Pricer, with_short_call};
use super::schedule::makespan;
use super::split::Region;
use super::tile::choose_variants;
use super::trial::{Kind, Search, budget};
use crate::ir::Segment;
use crate::kernels::CHUNKED_ROWS;

/// Sizes that divide evenly among rows of multipliers, and into parts for attention.
const TILES: [usize; 20] =
    [1, 2, 3, 4, 6, 8, 12, 16, 20, 24, 32, 40, 48, 56, 64, 96, 128, 160, 192, MAX_TILE];
/// The pieces with which tiles are compared. Few more would save much room.
const TRIAL_PIECES: usize = 4;
const MOST_PIECES: usize = 16;
/// More pieces are more instructions, and must gain more than this share.
const LEAST_GAIN: f64 = 0.002;
/// Two streams are tried if the vector unit and the matrix unit each have at least this share of the other's work.
const LEAST_SHARE: f64 = 0.25;

/// One segment under one decision.
struct Trial {
    decision: SegmentDecision,
    segment: Segment,
    costs: Vec<Cost>,
    fits: bool,
}

struct Sizing<'a> {
    search: &'a Search<'a>,
    program: Program,
    budget: u64,
    room: u64,
}

/// The best program of up to `most` tokens, which takes `share` of the scratchpad at most. With `is_asked_for`, the
/// largest that fits. `None` if not even one token does.
pub(crate) fn in_one_stage(
    search: &Search,
    program: Program,
    (most, is_asked_for): (usize, bool),
    share: f64,
    pricer: &mut Pricer,
) -> Option<Decision> {
    let room = pricer.capacity() / 4;
    let sizing = Sizing { search, program, budget: budget(pricer, share), room };
    let tiles = sizing.tiles(most);
    let fitting = sizing.fitting(&tiles, pricer);
    let mut tile = *fitting.last()?;
    if !is_asked_for {
        // A smaller tile leaves the scheduler more room, and reads the weights more often.
        let mut least = sizing.weight(tile, pricer);
        let mut tried = tile;
        while let Some(&smaller) = fitting.iter().rfind(|&&smaller| 4 * smaller <= 3 * tried)
            && 3 * smaller > tile
        {
            let weight = sizing.weight(smaller, pricer);
            if weight < least {
                (tile, least) = (smaller, weight);
            }
            tried = smaller;
        }
    }
    let kinds = search.kinds.iter().map(|kind| {
        let best = sizing.best_pieces(kind, tile, pricer);
        (best.decision.clone(), estimate(&best.costs))
    });
    Some(search.conclude(program, tile, kinds.collect()))
}

/// A program of two tiles, so that one's products can run beside the other's recurrence. `None` if there is little to
/// gain or no room. Whether it is quicker shows once it is scheduled.
pub(crate) fn interleaved(
    search: &Search,
    program: Program,
    most: usize,
    share: f64,
    pricer: &mut Pricer,
) -> Option<Decision> {
    let sizing = Sizing { search, program, budget: budget(pricer, share) / 2, room: pricer.capacity() / 8 };
    let has_recurrence =
        search.kinds.iter().flat_map(|kind| kind.regions.iter()).any(|region| region.has_recurrence);
    // A chunked recurrence keeps both units, and a host that starts each product lets none be queued.
    if !has_recurrence || program.is_chunked() || host_steps_in(pricer.machine) {
        return None;
    }
    let tiles = sizing.tiles(most.min(MAX_TILE) / 2);
    let tile = *sizing.fitting(&tiles, pricer).last()?;
    let trials =
        Vec::from_iter(search.kinds.iter().map(|kind| sizing.trial(kind, in_grains(kind), tile, pricer)));
    let busy = |unit: Unit| -> f64 {
        let of_kind =
            |trial: &Trial| trial.costs.iter().map(|cost| cost.tally.busy[unit as usize]).sum::<f64>();
        search.kinds.iter().zip(&trials).map(|(kind, trial)| kind.count as f64 * of_kind(trial)).sum()
    };
    if busy(Unit::Vector).min(busy(Unit::Matrix)) < LEAST_SHARE * busy(Unit::Vector).max(busy(Unit::Matrix)) {
        return None;
    }
    let kinds = trials.into_iter().map(|trial| (trial.decision, estimate(&trial.costs).times(2.0)));
    Some(Decision { streams: 2, ..search.conclude(program, 2 * tile, kinds.collect()) })
}

/// A recurrence keeps the vector unit until it ends, so it is cut finely, to let the other stream's short work in between.
fn in_grains(kind: &Kind) -> Vec<usize> {
    let pieces =
        |region: &Region| region.units.min(if region.has_recurrence { MOST_PIECES } else { TRIAL_PIECES });
    kind.regions.iter().map(pieces).collect()
}

fn estimate(costs: &[Cost]) -> Estimate {
    costs.iter().map(Estimate::of).fold(Estimate::default(), Estimate::plus)
}

impl Sizing<'_> {
    /// Ascending.
    fn tiles(&self, most: usize) -> Vec<usize> {
        let most = most.min(self.search.most_tokens);
        let has_whole_pieces = |&tile: &usize| {
            !self.program.is_chunked() || tile < CHUNKED_ROWS || tile.is_multiple_of(CHUNKED_ROWS)
        };
        let tiles = TILES.into_iter().filter(|&tile| tile < most).chain((most > 0).then_some(most));
        tiles.filter(has_whole_pieces).collect()
    }

    /// The need for room grows with the tile.
    fn fitting<'t>(&self, tiles: &'t [usize], pricer: &mut Pricer) -> &'t [usize] {
        let mut fits =
            |&tile: &usize| self.search.kinds.iter().all(|kind| self.first_trial(kind, tile, pricer).fits);
        match tiles.last() {
            Some(largest) if fits(largest) => tiles,
            _ => &tiles[..tiles.partition_point(fits)],
        }
    }

    fn trial(&self, kind: &Kind, pieces: Vec<usize>, tile: usize, pricer: &mut Pricer) -> Trial {
        let (mut segment, _) = self.search.prepare(kind, self.program, &pieces, self.room);
        let costs = choose_variants(&mut segment.ops, self.program.tiling(tile, tile, self.room), pricer);
        let pressure = Liveness::of(&segment).pressure(tile);
        let fits =
            pressure.iter().zip(&costs).all(|(live, cost)| live + cost.usage.workspace_bytes <= self.budget);
        Trial { decision: kind.decision(pieces, self.room, Vec::new()), segment, costs, fits }
    }

    fn first_trial(&self, kind: &Kind, tile: usize, pricer: &mut Pricer) -> Trial {
        self.trial(kind, kind.pieces(TRIAL_PIECES), tile, pricer)
    }

    /// For each token.
    fn weight(&self, tile: usize, pricer: &mut Pricer) -> f64 {
        let of_kind = |kind: &Kind| {
            let Trial { segment, costs, .. } = self.first_trial(kind, tile, pricer);
            kind.count as f64 * (makespan(&segment, &costs, tile, pricer) + estimate(&costs).memory_weight())
        };
        self.search.kinds.iter().map(of_kind).sum::<f64>() / tile as f64
    }

    /// Tries each region in turn with every number of pieces, by scheduling the segment.
    fn best_pieces(&self, kind: &Kind, tile: usize, pricer: &mut Pricer) -> Trial {
        let mut best = self.first_trial(kind, tile, pricer);
        for (place, region) in kind.regions.iter().enumerate() {
            let counts = (0..=MOST_PIECES.ilog2()).map(|power| region.units.min(1 << power));
            let mut counts = Vec::from_iter(counts);
            counts.dedup();
            let others = best.decision.pieces.clone();
            let mut least = f64::MAX;
            let mut simplest = None;
            for count in counts {
                let mut pieces = others.clone();
                pieces[place] = count;
                let trial = self.trial(kind, pieces, tile, pricer);
                if !trial.fits {
                    continue;
                }
                let tiling = self.program.tiling(tile, tile, self.room);
                let short = Vec::from_iter(trial.segment.ops.iter().map(|op| pricer.short(op, tiling)));
                let short = makespan(&trial.segment, &short, tile, pricer);
                let full = makespan(&trial.segment, &trial.costs, tile, pricer);
                let cycles = with_short_call(full, short, *simplest.get_or_insert(short), tile);
                if cycles < (1.0 - LEAST_GAIN) * least {
                    (best, least) = (trial, cycles);
                } else if count >= TRIAL_PIECES {
                    break;
                }
            }
        }
        best
    }
}
