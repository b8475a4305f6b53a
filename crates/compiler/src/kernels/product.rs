//! Products with the model's weights, and the int16 rows that they take.

use millstream_isa::Format;
use millstream_isa::format::TILE_ROWS;
use millstream_isa::op::{BinaryFn, Orientation, ReduceFn};

use super::site::Site;
use crate::build::{Block, Builder, Matrix};

pub(super) fn quantize(b: &mut Builder, site: &Site) {
    let rows = site.input(0).tensor().rows(b);
    b.quantize(site.output(0).quantized(), rows);
}

/// A step grows with its row's peak, so a row's is the greatest of its pieces'.
pub(super) fn step(b: &mut Builder, site: &Site) {
    let piece = site.input(0).tensor();
    let steps = site.output(0).steps();
    if site.op.inputs.len() == 1 {
        return b.reduce(ReduceFn::Step, steps, piece.flat(), 1.0);
    }
    let own = b.column(piece.tokens.most).with_rows(steps.rows);
    b.reduce(ReduceFn::Step, own, piece.flat(), 1.0);
    b.binary(BinaryFn::Max, steps.turned(), steps.turned(), own.turned());
}

pub(super) fn round(b: &mut Builder, site: &Site) {
    let whole = site.output(0).quantized();
    let steps = site.input(1).steps();
    let first = site.op.piece.first;
    if first == 0 {
        b.copy(whole.steps.with_rows(steps.rows).turned(), steps.turned());
    }
    let codes = Block { address: whole.codes.address + 2 * first, ..whole.codes };
    b.round(codes, site.input(0).tensor().flat(), steps.column());
}

/// Each head of the input times the matrix of the same number.
pub(super) fn matmul(b: &mut Builder, site: &Site, format: Format) {
    let result = site.output(0).tensor();
    let x = site.input(0);
    let cols = x.view.shape.width;
    let address = match site.op.inputs.len() {
        1 => site.symbols[0] + (site.op.piece.first / TILE_ROWS * format.tile_bytes(cols)) as u64,
        _ => site.input(1).address,
    };
    let weights = Matrix { format, address, rows: result.shape.width, cols };
    let heads = result.shape.heads;
    b.repeat(heads, |b, head| {
        let x = b.down_quantized(x.quantized(), head).every(heads);
        let (dst, matrix) = (result.head(b, head), b.nth(weights, head));
        b.matmul(dst, x, matrix, Orientation::Plain);
    });
}
