//! A cache of keys or values: for each head, a packed matrix with a row for each position.

use millstream_image::MAX_TILE;
use millstream_isa::op::{BinaryFn, ReduceFn, ScalarFn, SpecialFn};

use super::site::Site;
use super::tensor::Tensor;
use crate::build::{Address, Builder, Matrix, Num, Quantized};
use crate::ir::Cache;

/// Attention visits positions in blocks of this many. It shapes the rounding, so no machine may change it.
pub(crate) const ATTENTION_BLOCK: usize = 256;
/// A step whose power of two is 1.
const UNIT_STEP: f32 = 1.0;
const C8_LIMIT: f32 = 127.0;

/// The positions that a cache keeps in some context.
#[derive(Clone, Copy)]
pub(crate) struct CacheRows {
    pub(crate) rows: usize,
    /// `None` if it hides no position.
    pub(crate) window: Option<usize>,
    /// Whether positions wrap. The rows are then a power of two.
    pub(crate) is_ring: bool,
}

impl CacheRows {
    pub(crate) fn of(cache: Cache, context: usize) -> Self {
        let whole = context.next_multiple_of(ATTENTION_BLOCK);
        let window = cache.window.filter(|&window| window < context);
        // Sized for any tile, so that the machine has no say in the layout.
        let ring = window
            .map(|window| (window + MAX_TILE).next_power_of_two())
            .filter(|&rows| rows < whole && !cache.is_read_later);
        Self { rows: ring.unwrap_or(whole), window, is_ring: ring.is_some() }
    }

    /// The matrix of one head of the cache that starts at `address`.
    pub(super) fn head(self, cache: Cache, address: Address, head: usize) -> Matrix {
        Matrix { format: cache.format, address, rows: self.rows, cols: cache.width }.skip(head)
    }

    /// Wraps a count of `unit` positions to its place in the ring.
    pub(super) fn wrap(self, b: &mut Builder, count: Num, unit: usize) -> Num {
        if self.is_ring { b.compute(ScalarFn::And, count, self.rows / unit - 1) } else { count }
    }
}

pub(super) fn append(b: &mut Builder, site: &Site, cache: Cache) {
    let x = site.input(0);
    let heads = x.view.shape.heads;
    let kept = CacheRows::of(cache, site.tile.context);
    let first = kept.wrap(b, site.tile.positions.first, 1);
    for head in 0..heads {
        let matrix = kept.head(cache, site.symbols[0], site.op.piece.first + head);
        b.pack(matrix, first, x.quantized().down(head).every(heads).with_rows(x.tokens.count));
    }
}

/// Eight bits cannot spare the one that a power-of-two step wastes, so each row's peak goes exactly to 127.
pub(super) fn quantize_bytes(b: &mut Builder, room: Quantized, x: Tensor) {
    let rows = x.rows(b);
    let room = room.with_rows(rows.rows);
    let scales = room.steps.turned();
    let inverses = b.column(x.most_rows()).with_rows(rows.rows);
    b.reduce(ReduceFn::Peak, room.steps, rows, 1.0 / C8_LIMIT);
    b.binary(BinaryFn::Max, scales, scales, f32::MIN_POSITIVE);
    b.special(SpecialFn::Recip, inverses.turned(), scales);
    let scaled = b.floats(x.most_rows(), x.shape.width).with_rows(rows.rows);
    b.mul(scaled, rows, inverses.column());
    b.round(room.codes, scaled, UNIT_STEP);
}
