//! The memory that some operations use, and whether another may run beside them.

use arrayvec::ArrayVec;
use millstream_isa::access::{Access, Limits, Region, Use};
use millstream_isa::operand::Space;

/// How far back to look for a region that is used again. A loop's regions come round sooner, and a twin does no harm.
const RECENT_REGIONS: usize = 12;

/// An operation's accesses to memory that can change.
pub(super) type Touches = ArrayVec<Access, 4>;

/// Of all its `accesses`.
#[inline]
pub(super) fn keep_touches(accesses: &mut Touches, limits: &Limits) {
    accesses.retain(|Access { region, .. }| {
        region.space == Space::Scratchpad || region.start >= limits.dram.read_only_bytes
    });
}

/// Regions of one memory. Their extents lie apart from them, since most searches need no more.
#[derive(Default)]
struct Regions {
    extents: Vec<(u64, u64)>,
    regions: Vec<Region>,
    /// Spans them all. Programs mostly walk through memory, so a new region often lies outside it.
    hull: Option<(u64, u64)>,
}

impl Regions {
    #[inline]
    fn any_near(&self, region: &Region, test: impl Fn(&Region) -> bool) -> bool {
        let (start, end) = (region.start, region.end());
        let is_near = |extent: &(u64, u64)| (extent.0 < end) & (start < extent.1);
        let mut pairs = self.extents.iter().zip(&self.regions);
        self.hull.as_ref().is_some_and(is_near) && pairs.any(|(extent, other)| is_near(extent) && test(other))
    }
}

#[derive(Default)]
pub(super) struct Footprint {
    /// For each memory.
    read: [Regions; 2],
    written: [Regions; 2],
}

impl Footprint {
    pub(super) fn clear(&mut self) {
        for regions in self.read.iter_mut().chain(&mut self.written) {
            regions.extents.clear();
            regions.regions.clear();
            regions.hull = None;
        }
    }

    /// The regions of the scratchpad in it, which most searches go through.
    pub(super) fn size(&self) -> usize {
        self.read[Space::Scratchpad as usize].regions.len()
            + self.written[Space::Scratchpad as usize].regions.len()
    }

    /// Whether the same access has lately been added.
    #[inline]
    pub(super) fn has(&self, Access { region, usage, .. }: &Access) -> bool {
        let by_space = if *usage == Use::Write { &self.written } else { &self.read };
        by_space[region.space as usize].regions.iter().rev().take(RECENT_REGIONS).any(|other| other == region)
    }

    pub(super) fn add(&mut self, touches: &Touches) {
        for access in touches {
            if !self.has(access) {
                self.insert(access);
            }
        }
    }

    #[inline]
    pub(super) fn insert(&mut self, Access { region, usage, .. }: &Access) {
        let by_space = if *usage == Use::Write { &mut self.written } else { &mut self.read };
        let regions = &mut by_space[region.space as usize];
        let (start, end) = (region.start, region.end());
        regions.hull = Some(regions.hull.map_or((start, end), |hull| (hull.0.min(start), hull.1.max(end))));
        regions.extents.push((start, end));
        regions.regions.push(*region);
    }

    /// Whether the order of the operation and these may matter.
    pub(super) fn conflicts(&self, touches: &Touches) -> bool {
        self.conflicts_unless(touches, |_, _| false)
    }

    /// The same, leaving out the pairs of regions that are `harmless`.
    #[inline]
    pub(super) fn conflicts_unless(
        &self,
        touches: &Touches,
        harmless: impl Fn(&Region, &Region) -> bool,
    ) -> bool {
        touches.iter().any(|Access { region, usage, .. }| {
            let meets = |by_space: &[Regions; 2]| {
                let clashes = |other: &Region| !harmless(region, other) && region.may_overlap(other);
                by_space[region.space as usize].any_near(region, clashes)
            };
            meets(&self.written) || *usage == Use::Write && meets(&self.read)
        })
    }
}
