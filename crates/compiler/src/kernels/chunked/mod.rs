//! A recurrence on the matrix unit, up to 64 tokens at a time, with the state chained on chip between pieces.
//!
//! With `G[t]` the sum of the log decays up to token `t` of a piece and `S` the state before it:
//!
//! ```text
//! A[t][j] = Σ k[t] k[j] exp(G[t] − G[j])  for j < t        B: the same with q[t], for j ≤ t
//! U       = (I + βA)⁻¹ β (V − (K exp G) Sᵀ)                 the UT transform; βV for a state-space model
//! output  = (Q exp G) Sᵀ + B U
//! S'      = S exp G[last] + Uᵀ (K exp(G[last] − G))
//! ```
//!
//! Every exponent is a sum of log decays, so none is positive and nothing can overflow.

mod pairs;
mod product;
#[cfg(test)]
mod tests;

use millstream_isa::op::{BinaryFn, SpecialFn};
use millstream_isa::operand::VectorSource;

use self::pairs::Pairs;
use self::product::{Identity, Packed};
use super::recurrence::{Head, Stream};
use crate::build::{Block, Builder, Num};
use crate::ir::Rule;

/// Tokens in a piece.
pub(crate) const CHUNKED_ROWS: usize = 64;
/// A stronger decay leaves nothing that f32 can see, and would cost the running sums their precision.
const STRONGEST_LOG_DECAY: f32 = -30.0;

/// The sizes of a head's piece.
#[derive(Clone, Copy)]
struct Sizes {
    /// The most tokens.
    tokens: usize,
    key_width: usize,
    value_width: usize,
    /// 1, or the key width.
    decay_width: usize,
}

impl Sizes {
    /// A block of decays as a source for rows of keys.
    fn across_keys(self, decays: Block) -> VectorSource {
        if self.decay_width == 1 { decays.column() } else { decays.into() }
    }
}

pub(super) fn chunked(b: &mut Builder, stream: &Stream) {
    let (tokens, key_width, value_width) =
        (stream.values.tokens, stream.keys.shape.width, stream.values.shape.width);
    let decay_width = if stream.decays_by_channel() { key_width } else { 1 };
    let sizes = Sizes { tokens: tokens.most.min(CHUNKED_ROWS), key_width, value_width, decay_width };
    let (state, identity) = (stream.state(b), Identity::new(b, value_width));
    b.repeat(stream.heads(), |b, number| {
        let transfer = |b: &mut Builder, slot, store: bool| {
            b.scope(|b| {
                let slot = stream.slot(b, slot);
                if store {
                    stream.store(b, state, slot, number)
                } else {
                    stream.load(b, state, slot, number, value_width.into())
                }
            })
        };
        transfer(b, stream.slots.from, false);
        let pieces = b.pieces(tokens.count, CHUNKED_ROWS);
        b.repeat(pieces, |b, index| {
            let first = b.times(index, CHUNKED_ROWS);
            let rows = b.piece(tokens.count, first, sizes.tokens);
            let piece =
                stage(b, sizes, rows, |b| stream.head(b, number, stream.log_decay).tokens(b, first, rows));
            state.open(b);
            advance(b, stream.kernel.rule, sizes, state.floats, piece, identity);
            state.close(b);
            let dst = stream.result.head(b, number);
            let dst = b.down(dst, first).with_rows(rows);
            b.copy(dst, piece.result);
        });
        if let Some(to) = stream.slots.to {
            transfer(b, to, true);
        }
    })
}

/// Copies a piece's operands to temporaries. Fixed addresses free the registers, and let the race checker see that
/// the later stages stay within their own rows.
fn stage(b: &mut Builder, sizes: Sizes, rows: Num, locate: impl FnOnce(&mut Builder) -> Head) -> Head {
    // Walking the diagonals reads from a later row on, so the race checker sees that many more rows.
    let mut room = |cols: usize| b.floats(sizes.tokens + pairs::BAND, cols).with_rows(rows);
    let (queries, keys, decay) = (room(sizes.key_width), room(sizes.key_width), room(sizes.decay_width));
    let mut room = |cols: usize| b.floats(sizes.tokens, cols).with_rows(rows);
    let (result, values) = (room(sizes.value_width), room(sizes.value_width));
    let piece =
        Head { result, queries, keys, values, decay, strength: b.column(sizes.tokens).with_rows(rows) };
    b.scope(|b| {
        let head = locate(b);
        for (dst, src) in [
            (queries, head.queries),
            (keys, head.keys),
            (values, head.values),
            (decay, head.decay),
            (piece.strength, head.strength),
        ] {
            b.copy(dst, src);
        }
        piece
    })
}

/// Takes the state through a piece, and writes the piece's results.
fn advance(b: &mut Builder, rule: Rule, sizes: Sizes, state: Block, piece: Head, identity: Identity) {
    let rows = piece.keys.rows;
    let (sums, total) = cumulative_decay(b, sizes, piece.decay);
    let pairs = Pairs::new(b, rule, sizes, piece, sums);
    let (decay, scaled) = (
        b.floats(sizes.tokens, sizes.decay_width).with_rows(rows),
        b.floats(sizes.tokens, sizes.key_width).with_rows(rows),
    );
    let (updates, spare) = (piece.values, b.floats(sizes.tokens, sizes.value_width).with_rows(rows));

    // What the state before the piece contributes.
    b.special(SpecialFn::Exp, decay, sums);
    b.scope(|b| {
        let before = Packed::new(b, state, (sizes.value_width, sizes.key_width));
        b.mul(scaled, piece.queries, sizes.across_keys(decay));
        before.dot_rows(b, piece.result, scaled, sizes.tokens);
        if rule == Rule::Delta {
            b.mul(scaled, piece.keys, sizes.across_keys(decay));
            before.dot_rows(b, spare, scaled, sizes.tokens);
            b.sub(updates, updates, spare);
        }
    });
    b.mul(updates, updates, piece.strength.column());
    if let Some(keys_by_keys) = pairs.keys {
        b.scope(|b| {
            let inverse = ut_transform(b, sizes.tokens, keys_by_keys, piece.strength);
            Packed::new(b, updates, (sizes.tokens, sizes.value_width)).mix_rows(
                b,
                updates,
                inverse,
                sizes.tokens,
            )
        });
    }

    // What the piece's own updates contribute, to its results and to the state after it.
    let by_value = b.floats(sizes.value_width, sizes.tokens).with_cols(rows);
    b.scope(|b| {
        let updates = Packed::new(b, updates, (sizes.tokens, sizes.value_width));
        updates.transpose(b, by_value, identity);
        updates.mix_rows(b, spare, pairs.queries, sizes.tokens)
    });
    b.add(piece.result, piece.result, spare);
    b.sub(decay, total.shared_row(), sums);
    b.special(SpecialFn::Exp, decay, decay);
    b.mul(scaled, piece.keys, sizes.across_keys(decay));
    let added = b.floats(sizes.value_width, sizes.key_width);
    Packed::new(b, scaled, (sizes.tokens, sizes.key_width)).mix_rows(b, added, by_value, sizes.value_width);
    b.special(SpecialFn::Exp, total, total);
    b.mul_add(state, state, sizes.across_keys(Block { stride: 0, ..total }), added);
}

/// The running sums of the log decays, which are limited in place, and the last of those sums.
fn cumulative_decay(b: &mut Builder, sizes: Sizes, logs: Block) -> (Block, Block) {
    let (sums, total) =
        (b.floats(sizes.tokens, sizes.decay_width).with_rows(logs.rows), b.floats(1, sizes.decay_width));
    b.binary(BinaryFn::Max, logs, logs, STRONGEST_LOG_DECAY);
    b.copy(total, 0.0);
    b.repeat(logs.rows, |b, token| {
        let (log, sum) = (b.row(logs, token), b.row(sums, token));
        b.add(total, total, log);
        b.copy(sum, total);
    });
    (sums, total)
}

/// `(I + strength × lower)⁻¹` by forward substitution. `lower` is strictly lower triangular, and is overwritten.
fn ut_transform(b: &mut Builder, most: usize, lower: Block, strength: Block) -> Block {
    let rows = lower.rows;
    let (inverse, pivot) =
        (b.floats(most, most).with_rows(rows).with_cols(rows), b.floats(1, most).with_cols(rows));
    b.mul(lower, lower, strength.column());
    product::set_identity(b, inverse);
    b.repeat(rows, |b, token| {
        // This row is final. Rows up to it have zeros in its column, and so stay as they are.
        let (row, column) = (b.row(inverse, token), b.along(lower, token));
        b.mul(pivot, row, -1.0);
        b.mul_add(inverse, column.column(), pivot.shared_row(), inverse);
    });
    inverse
}
