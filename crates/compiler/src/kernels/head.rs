//! The output head. Logits leave for DRAM in parts, so the vocabulary need not fit the scratchpad.

use millstream_isa::op::{Orientation, ScalarFn};
use millstream_isa::{Format, GROUP};

use super::elementwise::soft_cap;
use super::site::{Operand, Site, Tile};
use super::tensor::Tokens;
use crate::build::{Builder, Matrix, Num, Quantized, row_bytes};
use crate::ir::{Float, Head};

/// The last part's store overlaps nothing, so parts are kept short.
const MOST_LOGITS_IN_PART: usize = 8192;

/// The logits in a part, if two parts of so many rows may take `room` bytes.
pub(crate) fn head_part(head: &Head, rows: usize, room: u64) -> usize {
    let longest_band = head.bands.iter().map(|&(rows, _)| rows).max().unwrap_or(0).next_multiple_of(GROUP);
    let fitting = (room as usize / (2 * 4 * rows)).min(MOST_LOGITS_IN_PART).min(longest_band);
    (fitting / GROUP).max(1) * GROUP
}

/// How many of a tile's tokens get logits. A call of several tiles gives them to its last token at most.
fn wanted(b: &mut Builder, tile: Tile) -> Tokens {
    if tile.tokens.count == tile.call.count {
        return tile.logits;
    }
    let count = b.chain(
        tile.first_row,
        [
            (ScalarFn::Add, tile.tokens.count),
            (ScalarFn::Sub, tile.call.count),
            (ScalarFn::Add, tile.logits.count),
            (ScalarFn::Min, tile.tokens.count),
            (ScalarFn::Min, tile.logits.count),
            (ScalarFn::Max, 0.into()),
        ],
    );
    Tokens { count, ..tile.logits }
}

/// The last `wanted` of the rows of `x`.
fn last_rows(b: &mut Builder, x: Operand, wanted: Tokens) -> Quantized {
    if x.tokens.most == 1 {
        return x.quantized();
    }
    let width = x.view.shape.width;
    let rows = b.quantized(wanted.most, width);
    let first = b.compute(ScalarFn::Sub, x.tokens.count, wanted.count);
    b.repeat(wanted.count, |b, row| {
        let from = b.compute(ScalarFn::Add, first, row);
        let from = b.bounded(from, x.tokens.most - 1);
        b.copy_quantized((rows, row), (x.quantized(), from), width);
    });
    rows
}

/// The product with the centre, which calibration took out of every row of the bands, is added to every logit.
pub(super) fn head(b: &mut Builder, site: &Site, head: &Head) {
    let rows = wanted(b, site.tile);
    let x = last_rows(b, site.input(0), rows);
    let cols = site.input(0).view.shape.width;
    let shift = head.centred.then(|| {
        let centre =
            Matrix { format: Format::W16, address: site.symbols[1 + head.bands.len()], rows: 1, cols };
        let products = b.floats(rows.most, 1).with_rows(rows.count);
        b.matmul(products, x, centre, Orientation::Plain);
        products.column()
    });
    let stride = row_bytes(head.bands.iter().map(|&(rows, _)| rows).sum());
    let buffers = [(); 2].map(|()| b.floats(rows.most, head.part));
    let mut band_address = site.symbols[0];
    let mut parts_before = 0;
    for (&(outputs, format), &address) in head.bands.iter().zip(&site.symbols[1..]) {
        let weights = Matrix { format, address, rows: outputs, cols };
        let part = |b: &mut Builder, number: Num, buffer: usize, cols: usize| {
            let dst = buffers[(parts_before + buffer) % 2].with_rows(rows.count).with_cols(cols);
            let matrix = b.part(weights, head.part, number);
            b.matmul(dst, x, matrix, Orientation::Plain);
            if let Some(shift) = shift {
                b.add(dst, dst, shift);
            }
            soft_cap(b, dst, head.soft_cap.map(Float::get));
            let address = b.advance(band_address, number, 4 * head.part);
            b.in_background(|b| b.store(address, stride, dst));
        };
        let (whole, rest) = (outputs / head.part, outputs % head.part);
        b.alternate(whole, |b, number, buffer| part(b, number, buffer, head.part));
        if rest > 0 {
            part(b, whole.into(), whole % 2, rest);
        }
        band_address = band_address + 4 * outputs as u64;
        parts_before += outputs.div_ceil(head.part);
    }
}
