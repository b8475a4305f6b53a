//! What the searches share: the kinds of segment, and a way to try a decision on one.

use std::rc::Rc;

use foldhash::{HashMap, HashMapExt};

use super::decision::{Cut, Decision, Estimate, Program, SegmentDecision};
use super::fuse::fuse;
use super::liveness::Liveness;
use super::lower::Lowered;
use super::price::Pricer;
use super::split::{Region, regions, split};
use super::tile::place_state;
use crate::ir::{BufferId, Buffers, Segment, TileOp, View};

/// Segments that differ only in their symbols.
pub(super) struct Kind<'a> {
    pub(super) segment: &'a Segment,
    pub(super) regions: Rc<[Region]>,
    pub(super) count: usize,
}

pub(crate) struct Search<'a> {
    pub(super) kinds: Vec<Kind<'a>>,
    /// The kind of each segment.
    kind_of: Vec<usize>,
    buffers: &'a Buffers,
    pub(super) most_tokens: usize,
}

impl<'a> Search<'a> {
    pub(crate) fn new(lowered: &'a Lowered) -> Self {
        let mut kinds: Vec<Kind> = Vec::new();
        let mut known = HashMap::new();
        let kind_of = lowered.segments.iter().map(|segment| {
            let kind = *known.entry(signature(segment)).or_insert_with(|| {
                kinds.push(Kind { segment, regions: regions(segment).into(), count: 0 });
                kinds.len() - 1
            });
            kinds[kind].count += 1;
            kind
        });
        let kind_of = kind_of.collect();
        Self { kinds, kind_of, buffers: &lowered.buffers, most_tokens: lowered.most_tokens }
    }

    /// A kind's operations as the passes would leave them, before they get stages and variants.
    pub(super) fn prepare(
        &self,
        kind: &Kind,
        program: Program,
        pieces: &[usize],
        room: u64,
    ) -> (Segment, Buffers) {
        let mut buffers = self.buffers.clone();
        let fused = fuse(split(kind.segment, &kind.regions, pieces, &mut buffers));
        (place_state(fused, program, room, &mut buffers), buffers)
    }

    /// From a decision and an estimate for each kind.
    pub(super) fn conclude(
        &self,
        program: Program,
        call: usize,
        kinds: Vec<(SegmentDecision, Estimate)>,
    ) -> Decision {
        let estimates =
            self.kinds.iter().zip(&kinds).map(|(kind, (_, estimate))| estimate.times(kind.count as f64));
        let estimate = estimates.fold(Estimate::default(), Estimate::plus);
        let kinds = Vec::from_iter(kinds.into_iter().map(|(decision, _)| Rc::new(decision)));
        let segments = self.kind_of.iter().map(|&kind| kinds[kind].clone()).collect();
        Decision { program, call, streams: 1, segments, estimate }
    }
}

impl Kind<'_> {
    /// So many pieces for each region, as far as it has units.
    pub(super) fn pieces(&self, wanted: usize) -> Vec<usize> {
        self.regions.iter().map(|region| region.units.min(wanted)).collect()
    }

    pub(super) fn decision(&self, pieces: Vec<usize>, room: u64, cuts: Vec<Cut>) -> SegmentDecision {
        SegmentDecision { regions: self.regions.clone(), pieces, room, cuts }
    }
}

/// A segment with its buffers numbered from 0, and without its symbols and its layer.
fn signature(segment: &Segment) -> (Vec<TileOp>, Vec<View>) {
    let liveness = Liveness::of(segment);
    let renumbered = |view: View| View { buffer: BufferId(liveness.number(view) as u32), ..view };
    let mut ops = segment.ops.clone();
    for op in &mut ops {
        op.views_mut().for_each(|view| *view = renumbered(*view));
        op.symbols.clear();
        op.layer = None;
    }
    (ops, segment.imports.iter().chain(&segment.exports).copied().map(renumbered).collect())
}

/// The share of the scratchpad that a search plans for. The rest lets the scheduler start operations early, and covers
/// the gaps that allocation leaves.
pub(super) fn budget(pricer: &Pricer, share: f64) -> u64 {
    (pricer.capacity() as f64 * share) as u64
}
