//! Huge pages that are scattered over a KV260's DDR, and the processor's cached view of them.
//!
//! The cache is the worst that it could be: it holds every line, and never writes one back or fetches one unasked.

use std::collections::HashMap;
use std::ops::Range;

use memmap2::MmapMut;
use millstream_isa::{DeviceError, LINE_BYTES};
use rand::SeedableRng;
use rand::seq::SliceRandom;
use rand_chacha::ChaCha8Rng;

use crate::kv260::PAGE_BYTES;
use crate::verilated::error::HardwareBug;
use crate::zeros::zeros;

/// The starts of the two halves of the board's 4 GiB.
const BANKS: [u64; 2] = [0, 0x8_0000_0000];
const BANK_BYTES: u64 = 2 << 30;

pub(super) struct PagedMemory {
    pub(super) cached: MmapMut,
    /// In the order of the pages, whatever their physical addresses.
    pub(super) ddr: MmapMut,
    pages: HashMap<u64, usize>,
}

fn lines(bytes: Range<usize>) -> Range<usize> {
    bytes.start / LINE_BYTES * LINE_BYTES..bytes.end.next_multiple_of(LINE_BYTES)
}

impl PagedMemory {
    /// Also gives each page's physical address.
    pub(super) fn new(pages: usize, seed: u64) -> Result<(Self, Vec<u64>), DeviceError> {
        let mut addresses: Vec<_> =
            BANKS.into_iter().flat_map(|start| (start..start + BANK_BYTES).step_by(PAGE_BYTES)).collect();
        addresses.shuffle(&mut ChaCha8Rng::seed_from_u64(seed));
        addresses.truncate(pages);
        let bytes = (addresses.len() * PAGE_BYTES) as u64;
        let mut ddr = zeros(bytes)?;
        // The zeros of new pages have not left the cache.
        ddr.fill(0xa5);
        Ok((
            Self { cached: zeros(bytes)?, ddr, pages: addresses.iter().copied().zip(0..).collect() },
            addresses,
        ))
    }

    pub(super) fn unmap(&mut self) {
        self.pages.clear();
    }

    pub(super) fn clean(&mut self, bytes: Range<usize>) {
        self.ddr[lines(bytes.clone())].copy_from_slice(&self.cached[lines(bytes)]);
    }

    pub(super) fn invalidate(&mut self, bytes: Range<usize>) {
        self.cached[lines(bytes.clone())].copy_from_slice(&self.ddr[lines(bytes)]);
    }

    /// Where a burst lies in `ddr`.
    pub(super) fn find(&self, physical: u64, bytes: usize) -> Result<Range<usize>, HardwareBug> {
        let offset = physical as usize % PAGE_BYTES;
        let page = self.pages.get(&(physical - offset as u64)).filter(|_| offset + bytes <= PAGE_BYTES);
        let start = page.ok_or(HardwareBug::StrayBurst(physical))?;
        Ok(start * PAGE_BYTES + offset..start * PAGE_BYTES + offset + bytes)
    }
}
