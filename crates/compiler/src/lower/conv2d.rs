//! The convolution of a feature map, as a product with the patches that its window covers.
//!
//! The feature map is first copied between its borders of zeros, with no gaps between pixels. One line of a window is then
//! a run of words, so one strided copy moves it for a whole line of the result. Each patch is quantized by itself,
//! so no bit depends on how many are multiplied at once.

use millstream_graph::Conv2d;
use millstream_isa::MAX_COUNT;
use millstream_isa::op::Orientation;

use super::tensor::Tensor;
use crate::build::{Block, Builder, Matrix, Num, Quantized, Result};

pub(super) fn conv2d(b: &mut Builder, result: Tensor, x: Tensor, weights: Matrix, op: &Conv2d) -> Result {
    let ([height, width], [lines, places]) = (op.padded(), op.places());
    b.limit("lines with their padding", height, MAX_COUNT)?;
    b.limit("elements in a line with its padding", width * x.shape.width, MAX_COUNT)?;
    let (padded, patches) = (b.floats(height, width * x.shape.width)?, b.floats(places, weights.cols)?);
    let fits = |band: usize| Quantized::bytes(band * places, weights.cols) <= b.room();
    let band = (2..=lines).rfind(|&band| lines.is_multiple_of(band) && fits(band)).unwrap_or(1);
    let codes = b.quantized(band * places, weights.cols)?;
    let map = FeatureMap { op, channels: x.shape.width, padded };

    b.copy(padded, 0.0);
    b.repeat(x.tokens.count, |b, token| {
        let (input, output) = (pixels(b, x, token), pixels(b, result, token));
        b.scope(|b| map.fill(b, input))?;
        b.repeat(lines / band, |b, number| {
            let first = b.times(number, band);
            b.repeat(band, |b, line| {
                let (top, start) = (b.index(first, line, 1), b.times(line, places));
                map.gather(b, patches, top)?;
                let room = Quantized { codes: b.down(codes.codes, start), steps: b.down(codes.steps, start) };
                b.quantize(room, patches);
                Ok(())
            })?;
            let start = b.times(first, places);
            let dst = b.down(output, start).with_rows(band * places);
            b.matmul(dst, codes, weights, Orientation::Plain);
            Ok(())
        })
    })
}

/// A row for each pixel of one token's feature map.
fn pixels(b: &mut Builder, x: Tensor, token: Num) -> Block {
    Block::new(b.row(x.flat(), token).address, x.head_stride(), x.shape.heads, x.shape.width)
}

struct FeatureMap<'a> {
    op: &'a Conv2d,
    channels: usize,
    /// A row for each line.
    padded: Block,
}

impl FeatureMap<'_> {
    fn fill(&self, b: &mut Builder, pixels: Block) -> Result {
        let ([height, width], [top, left]) = (self.op.size, self.op.padding);
        let inside = self.padded.down(top).along(left * self.channels);
        b.repeat(height, |b, line| {
            let first = b.times(line, width);
            let (dst, src) = (b.down(inside, line).address, b.down(pixels, first));
            b.copy(Block::new(dst, 4 * self.channels as u32, width, self.channels), src.with_rows(width));
            Ok(())
        })
    }

    /// Writes a row of `patches` for each place in one line of the result.
    fn gather(&self, b: &mut Builder, patches: Block, line: Num) -> Result {
        let ([height, width], [down, across]) = (self.op.window, self.op.stride);
        let (run, top) = (width * self.channels, b.times(line, down));
        let top = b.down(self.padded, top);
        b.repeat(height, |b, within| {
            let dst = Block { address: b.index(patches.address, within, 4 * run), ..patches }.with_cols(run);
            let src = b.down(top, within).address;
            b.copy(dst, Block::new(src, (4 * across * self.channels) as u32, patches.rows, run));
            Ok(())
        })
    }
}
