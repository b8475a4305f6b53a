//! Consecutive operations that a thread can take a band of rows through, without waiting for the other bands.
//!
//! Each operation is cut into the same number of *slices*: equal runs of its rows or, if it has one row, of its
//! columns. A slice may depend only on the slices of the same number before it, and a band is a run of slices. So the
//! whole of attention for a head, or of a recurrence, is one fork and one join, and a band stays in the nearest cache.

use millstream_isa::Op;
use millstream_isa::access::{Access, Limits, Region, Use};
use millstream_isa::op::MatMul;
use millstream_isa::operand::Space;

use super::cost::CYCLES_PER_THREAD;
use super::footprint::{Footprint, Touches};
use crate::backend::Backend;
use crate::matrix;
use crate::memory::Memory;
use crate::part::{Part, share};
use crate::simd::LANES;

/// With fewer, there is too little to share. It also tells a broadcast word from a row that is cut into columns.
const LEAST_SLICES: usize = 4;
/// Bounds the search for conflicts.
const MOST_REGIONS: usize = 128;
/// A band's share of its widest operand.
const BAND_BYTES: usize = 16 << 10;
/// Every band reads all the weights of a product, so they must stay in the second-level cache.
const MOST_WEIGHT_BYTES: usize = 320 << 10;
/// Every band unpacks them too, which takes this many rows to repay.
const LEAST_PRODUCT_ROWS: usize = 8;

/// Whether a product is better cut into rows than into tiles. A model's own weights come from DRAM, and never are.
pub(super) fn suits(op: &MatMul, limits: &Limits) -> bool {
    let is_constant =
        op.weights.space == Space::Dram && op.weights.address.get() < limits.dram.read_only_bytes;
    !is_constant && op.rows.index() >= LEAST_PRODUCT_ROWS && matrix::weight_bytes(op) <= MOST_WEIGHT_BYTES
}

#[derive(Clone, Copy)]
enum Cut {
    /// So many to a slice.
    Rows(usize),
    Columns(usize),
}

impl Cut {
    /// Into so many slices, or with `None` into as many as is sensible. Gives their number too.
    fn of(op: &Op, slices: Option<usize>, limits: &Limits) -> Option<(Self, usize)> {
        let Part { rows, cols } = Part::whole(op);
        let by_columns = match op {
            Op::MatMul(product) if !suits(product, limits) => return None,
            Op::Pack(_) => return None,
            Op::MatMul(_) | Op::Reduce(_) | Op::Mask(_) => false,
            _ => rows.end == 1,
        };
        let (count, most_slices) =
            if by_columns { (cols.end, cols.end / LANES) } else { (rows.end, rows.end) };
        let slices = slices.unwrap_or(most_slices);
        let cut = if by_columns { Self::Columns } else { Self::Rows };
        (slices >= LEAST_SLICES && count.is_multiple_of(slices)).then(|| (cut(count / slices), slices))
    }

    /// The region with a run for each slice. What all slices read has a stride of zero.
    fn slice(self, Access { region, usage, .. }: &Access, slices: u64) -> Region {
        let (row_bytes, stride) = match self {
            _ if *usage == Use::Fetch => (region.end() - region.start, 0),
            Self::Rows(each) => {
                (Region { rows: each as u64, ..*region }.end() - region.start, each as u64 * region.stride)
            }
            Self::Columns(_) if region.row_bytes == size_of::<f32>() as u64 => (region.row_bytes, 0),
            Self::Columns(_) => (region.row_bytes / slices, region.row_bytes / slices),
        };
        Region { rows: slices, row_bytes, stride, ..*region }
    }
}

/// Whether each run of one region can meet only the same run of the other.
fn keep_step(a: &Region, b: &Region) -> bool {
    a.stride == b.stride
        && (a.start + a.row_bytes).max(b.start + b.row_bytes) - a.start.min(b.start) <= a.stride
}

#[derive(Default)]
pub(super) struct Chain {
    links: Vec<(Op, Cut)>,
    slices: Option<usize>,
    pub(super) footprint: Footprint,
    widest_slice_bytes: usize,
    cycles: usize,
}

impl Chain {
    pub(super) fn clear(&mut self) {
        self.links.clear();
        self.slices = None;
        self.footprint.clear();
        self.widest_slice_bytes = 0;
        self.cycles = 0;
    }

    pub(super) fn is_empty(&self) -> bool {
        self.links.is_empty()
    }

    /// Appends the operation if its slices keep to themselves.
    pub(super) fn admit(&mut self, op: &Op, touches: &Touches, cycles: usize, limits: &Limits) -> bool {
        let Some((cut, slices)) = Cut::of(op, self.slices, limits) else { return false };
        // An access that is in the chain already has been compared with all the others.
        let mut fresh = Touches::new();
        for access in touches {
            let sliced = Access { region: cut.slice(access, slices as u64), ..*access };
            if !self.footprint.has(&sliced) {
                fresh.push(sliced);
            }
        }
        if self.footprint.size() >= MOST_REGIONS || self.footprint.conflicts_unless(&fresh, keep_step) {
            return false;
        }
        self.links.push((*op, cut));
        self.slices = Some(slices);
        for access @ Access { region, .. } in &fresh {
            self.footprint.insert(access);
            if region.stride != 0 {
                self.widest_slice_bytes = self.widest_slice_bytes.max(region.row_bytes as usize);
            }
        }
        self.cycles += cycles;
        true
    }

    /// How many bands to cut it into: the same number for each thread that it can keep busy.
    pub(super) fn bands(&self, threads: usize) -> usize {
        let Some(slices) = self.slices else { return 0 };
        let busy_threads = (self.cycles / CYCLES_PER_THREAD).clamp(1, threads);
        (slices * self.widest_slice_bytes)
            .div_ceil(BAND_BYTES)
            .max(1)
            .next_multiple_of(busy_threads)
            .min(slices)
    }

    /// # Safety
    /// As for [`Backend::execute`], but other threads may be running other bands.
    pub(super) unsafe fn run(&self, band: usize, bands: usize, backend: &dyn Backend, memory: Memory) {
        let slices = share(self.slices.unwrap_or(0), bands, band);
        let scaled = |each: usize| slices.start * each..slices.end * each;
        for (op, cut) in &self.links {
            let part = match *cut {
                Cut::Rows(each) => Part { rows: scaled(each), ..Part::whole(op) },
                Cut::Columns(each) => Part { cols: scaled(each), rows: 0..1 },
            };
            // SAFETY: the caller's promise, and `admit` has seen that bands do not meet.
            unsafe { backend.execute(op, part, memory) };
        }
    }
}
