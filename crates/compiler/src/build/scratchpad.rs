//! Allocates the scratchpad.
//!
//! Values fill it from the bottom and temporaries from the top. So a matrix product's result rarely lands on a
//! temporary that the vector unit is still using, which would make the one unit wait for the other.

use std::collections::BTreeMap;
use std::ops::Range;

use millstream_isa::GROUP;

const GRANULE: u64 = 4 * GROUP as u64;

pub(super) struct Scratchpad {
    bytes: u64,
    /// The end of each allocation, by its start.
    taken: BTreeMap<u64, u64>,
}

impl Scratchpad {
    pub(super) fn new(bytes: u64) -> Self {
        Self { bytes, taken: BTreeMap::new() }
    }

    fn gaps(&self) -> impl Iterator<Item = Range<u64>> {
        let starts = std::iter::once(&0).chain(self.taken.values());
        starts.zip(self.taken.keys().chain([&self.bytes])).map(|(&start, &end)| start..end)
    }

    pub(super) fn largest_gap(&self) -> u64 {
        self.gaps().map(|gap| gap.end - gap.start).max().unwrap_or(0)
    }

    pub(super) fn allocate_low(&mut self, bytes: u64) -> Option<u64> {
        let bytes = bytes.max(1).next_multiple_of(GRANULE);
        let start = self.gaps().find(|gap| gap.end - gap.start >= bytes)?.start;
        self.taken.insert(start, start + bytes);
        Some(start)
    }

    pub(super) fn allocate_high(&mut self, bytes: u64) -> Option<u64> {
        let bytes = bytes.max(1).next_multiple_of(GRANULE);
        let end = self.gaps().filter(|gap| gap.end - gap.start >= bytes).last()?.end;
        self.taken.insert(end - bytes, end);
        Some(end - bytes)
    }

    pub(super) fn free(&mut self, address: u64) {
        let freed = self.taken.remove(&address);
        debug_assert!(freed.is_some());
    }
}
