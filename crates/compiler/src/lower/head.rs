//! The output head. Logits leave for DRAM in parts, so the vocabulary need not fit the scratchpad.

use millstream_image::Buffer;
use millstream_isa::GROUP;
use millstream_isa::op::{Orientation, ScalarFn};

use super::elementwise::soft_cap;
use super::tensor::Tokens;
use crate::build::{Builder, Matrix, Num, Quantized, Result};

/// The last part's store overlaps nothing, so parts are kept short.
const MOST_LOGITS_IN_PART: usize = 8192;

/// The last `wanted` of the rows of `x`, which are `width` wide.
pub(super) fn last_rows(
    b: &mut Builder,
    x: Quantized,
    tokens: Tokens,
    wanted: Tokens,
    width: usize,
) -> Result<Quantized> {
    if tokens.single() {
        return Ok(x);
    }
    let (rows, first) =
        (b.quantized(wanted.most, width)?, b.compute(ScalarFn::Sub, tokens.count, wanted.count));
    b.repeat(wanted.count, |b, row| {
        let from = b.compute(ScalarFn::Add, first, row);
        let from = b.bounded(from, tokens.most - 1);
        b.copy_quantized((rows, row), (x, from), width);
        Ok(())
    })?;
    Ok(rows)
}

/// The product with the `centre`, which calibration took out of every row of the `bands`, is added to every logit.
pub(super) fn logits(
    b: &mut Builder,
    x: Quantized,
    rows: Tokens,
    centre: Option<Matrix>,
    bands: &[Matrix],
    cap: Option<f32>,
    out: Buffer,
) -> Result {
    let mut shift = None;
    if let Some(centre) = centre {
        let products = b.floats(rows.most, 1)?.with_rows(rows.count);
        b.matmul(products, x, centre, Orientation::Plain);
        shift = Some(products.column());
    }
    let fitting = (b.room() as usize / (2 * 4 * rows.most)).min(MOST_LOGITS_IN_PART);
    let width = (fitting / GROUP).max(1) * GROUP;
    let buffers = [b.floats(rows.most, width)?, b.floats(rows.most, width)?];
    let (mut band_address, mut parts_before) = (out.address, 0);
    for &weights in bands {
        let part = |b: &mut Builder, number: Num, buffer: usize, cols: usize| {
            let dst = buffers[(parts_before + buffer) % 2].with_rows(rows.count).with_cols(cols);
            let matrix = b.part(weights, width, number);
            b.matmul(dst, x, matrix, Orientation::Plain);
            if let Some(shift) = shift {
                b.add(dst, dst, shift);
            }
            soft_cap(b, dst, cap);
            let address = b.index(band_address, number, 4 * width);
            b.store(address, out.stride, dst);
            Ok(())
        };
        let (whole, rest) = (weights.rows / width, weights.rows % width);
        b.alternate(whole, |b, number, buffer| part(b, number, buffer, width))?;
        if rest > 0 {
            part(b, whole.into(), whole % 2, rest)?;
        }
        band_address += 4 * weights.rows as u64;
        parts_before += weights.rows.div_ceil(width);
    }
    Ok(())
}
