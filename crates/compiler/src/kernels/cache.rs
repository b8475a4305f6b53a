//! A cache of keys or values: for each head, a packed matrix with a row for each position.

use millstream_image::MAX_TILE;
use millstream_isa::Format;
use millstream_isa::op::{BinaryFn, Orientation, ReduceFn, ScalarFn, SpecialFn};

use super::site::Site;
use super::tensor::Tensor;
use crate::build::{Address, Block, Builder, Matrix, Num, Quantized};
use crate::ir::Cache;

/// Attention visits positions in blocks of this many. It shapes the rounding, so no machine may change it.
pub(crate) const ATTENTION_BLOCK: usize = 256;
/// A step whose power of two is 1.
const UNIT_STEP: f32 = 1.0;
/// The magnitude of the greatest code of `c8`, and of the least of `c4`.
const BYTE_LIMIT: f32 = 127.0;
/// The narrowest format that holds a Hadamard matrix exactly.
pub(crate) const HADAMARD_FORMAT: Format = Format::W2;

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
pub(super) fn quantize_bytes(b: &mut Builder, format: Format, room: Quantized, x: Tensor) {
    let rows = x.rows(b);
    let room = room.with_rows(rows.rows);
    let scales = room.steps.turned();
    let inverses = b.column(x.most_rows()).with_rows(rows.rows);
    b.reduce(ReduceFn::Peak, room.steps, rows, 1.0 / BYTE_LIMIT);
    b.binary(BinaryFn::Max, scales, scales, f32::MIN_POSITIVE);
    if format == Format::C4 {
        turn_peaks_down(b, room.steps, rows, x.most_rows());
    }
    b.special(SpecialFn::Recip, inverses.turned(), scales);
    let scaled = b.floats(x.most_rows(), x.shape.width).with_rows(rows.rows);
    b.mul(scaled, rows, inverses.column());
    b.round(room.codes, scaled, UNIT_STEP);
}

/// The levels of `c4` reach further down than up, so a row whose peak is positive gets a negative scale.
fn turn_peaks_down(b: &mut Builder, scales: Block, rows: Block, most_rows: usize) {
    let [depths, heights] = [(); 2].map(|()| b.column(most_rows).with_rows(rows.rows));
    b.reduce(ReduceFn::Max, depths, rows, -1.0);
    b.reduce(ReduceFn::Max, heights, rows, 1.0);
    let signs = depths.turned();
    b.sub(signs, signs, heights.turned());
    // Any difference that is not zero grows beyond 2.
    b.mul_add(signs, signs, f32::MAX, 1.0);
    b.binary(BinaryFn::Min, signs, signs, 1.0);
    b.binary(BinaryFn::Max, signs, signs, -1.0);
    b.mul(scales.turned(), scales.turned(), signs);
}

/// Multiplies each head by an orthogonal matrix. That leaves the products of queries and keys as they were, and spreads
/// the few large elements of a key, which would otherwise set its scale, over all the others.
pub(super) fn hadamard(b: &mut Builder, result: Tensor, x: Tensor, address: Address) {
    let (rows, width) = (x.rows(b), x.shape.width);
    let room = b.quantized(x.most_rows(), width);
    let codes = b.quantize(room, rows);
    let dst = Block { address: result.address, ..rows };
    b.matmul(
        dst,
        codes,
        Matrix { format: HADAMARD_FORMAT, address, rows: width, cols: width },
        Orientation::Plain,
    );
}
