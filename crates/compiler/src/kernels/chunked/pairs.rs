//! How much each token of a piece sees of each earlier one: the matrices `A` and `B`.

use millstream_isa::op::{ReduceFn, ScalarFn, SpecialFn};

use super::Sizes;
use super::product::Packed;
use crate::build::{Block, Builder};
use crate::ir::Rule;
use crate::kernels::recurrence::Head;

/// With a decay for each key element, tokens go in sub-blocks of this many.
pub(super) const BAND: usize = 16;

pub(super) struct Pairs {
    /// `B`: lower triangular.
    pub(super) queries: Block,
    /// `A`: strictly lower triangular. Only the delta rule has it.
    pub(super) keys: Option<Block>,
}

impl Pairs {
    /// `sums` are the running sums of the piece's log decays.
    pub(super) fn new(b: &mut Builder, rule: Rule, sizes: Sizes, piece: Head, sums: Block) -> Self {
        let rows = piece.keys.rows;
        let mut square = || b.floats(sizes.tokens + BAND + 1, sizes.tokens).with_rows(rows).with_cols(rows);
        let pairs = Self { queries: square(), keys: if rule == Rule::Delta { Some(square()) } else { None } };
        let sides: Vec<_> = [(pairs.queries, piece.queries)]
            .into_iter()
            .chain(pairs.keys.map(|square| (square, piece.keys)))
            .collect();
        if sizes.decay_width == 1 {
            b.scope(|b| one_decay(b, sizes, piece, sums, &sides));
        } else {
            b.scope(|b| near_diagonal(b, sizes, piece, &sides));
            if sizes.tokens > BAND {
                b.scope(|b| between_sub_blocks(b, sizes, piece, sums, &sides));
            }
        }
        b.mask(pairs.queries, 0.0, 0, None, 1);
        if let Some(keys) = pairs.keys {
            b.mask(keys, 0.0, -1, None, 1);
        }
        pairs
    }
}

/// A result, and the rows that meet the keys in it.
type Side = (Block, Block);

/// With one decay for the whole head, it factors out of each dot product.
fn one_decay(b: &mut Builder, sizes: Sizes, piece: Head, sums: Block, sides: &[Side]) {
    let rows = sums.rows;
    let (across, decays) = (
        b.column(sizes.tokens).with_rows(rows),
        b.floats(sizes.tokens, sizes.tokens).with_rows(rows).with_cols(rows),
    );
    b.copy(across, sums);
    // Above the diagonal these may overflow, but those elements are masked by selection.
    b.sub(decays, sums.column(), across.turned().shared_row());
    b.special(SpecialFn::Exp, decays, decays);
    let keys = Packed::new(b, piece.keys, (sizes.tokens, sizes.key_width));
    for &(square, side) in sides {
        keys.dot_rows(b, square, side, sizes.tokens);
        b.mul(square, square, decays);
    }
}

/// The first diagonals, on the vector unit. Each takes the keys through one more token's decay.
fn near_diagonal(b: &mut Builder, sizes: Sizes, piece: Head, sides: &[Side]) {
    let rows = piece.keys.rows;
    let (decays, aged) = (
        b.floats(sizes.tokens + BAND, sizes.key_width).with_rows(rows),
        b.floats(sizes.tokens, sizes.key_width),
    );
    b.special(SpecialFn::Exp, decays, piece.decay);
    b.copy(aged.with_rows(rows), piece.keys);
    let diagonals = b.compute(ScalarFn::Min, rows, BAND);
    b.repeat(diagonals, |b, distance| {
        let length = b.compute(ScalarFn::Sub, rows, distance);
        for &(square, side) in sides {
            let (diagonal, later) = (b.down(square, distance), b.down(side, distance));
            b.reduce(
                ReduceFn::Sum,
                Block { stride: square.stride + 4, ..diagonal },
                aged.with_rows(length),
                later,
            );
        }
        let next = b.down(decays.down(1), distance);
        b.mul(aged.with_rows(length + -1), aged, next);
    })
}

/// Each sub-block against all earlier ones, on the matrix unit. The decay is split at the sub-block's start.
fn between_sub_blocks(b: &mut Builder, sizes: Sizes, piece: Head, sums: Block, sides: &[Side]) {
    let (earlier, decay, later) = (
        b.floats(sizes.tokens, sizes.key_width),
        b.floats(BAND, sizes.key_width),
        b.floats(BAND, sizes.key_width),
    );
    let count = b.divide(sums.rows + -1, BAND);
    let count = b.compute(ScalarFn::Max, count, 0);
    b.repeat(count, |b, index| {
        let start = b.index(BAND, index, BAND);
        let left = b.compute(ScalarFn::Sub, sums.rows, start);
        let rows = b.compute(ScalarFn::Min, left, BAND);
        let (own_sums, earlier) = (b.down(sums, start), earlier.with_rows(start));
        let boundary = Block { address: own_sums.address + -i64::from(sums.stride), ..sums }.shared_row();
        b.sub(earlier, boundary, sums);
        b.special(SpecialFn::Exp, earlier, earlier);
        b.mul(earlier, earlier, piece.keys);
        let keys = Packed::new(b, earlier, (sizes.tokens, sizes.key_width));
        let (decay, later) = (decay.with_rows(rows), later.with_rows(rows));
        b.sub(decay, own_sums, boundary);
        b.special(SpecialFn::Exp, decay, decay);
        for &(square, side) in sides {
            let (dst, side) = (b.down(square, start), b.down(side, start));
            b.mul(later, side, decay);
            keys.dot_rows(b, dst.with_rows(rows).with_cols(start), later, BAND);
        }
    })
}
