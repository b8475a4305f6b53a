//! The convolution of a feature map, as a product with the patches that its window covers.
//!
//! The feature map is first copied between its borders of zeros, with no gaps between pixels. One line of a window is then
//! a run of words, so one strided copy moves it for a whole line of the result. Each patch is quantized by itself,
//! so no bit depends on how many are multiplied at once.

use millstream_isa::op::Orientation;

use super::site::Site;
use super::tensor::Tensor;
use crate::build::{Block, Builder, Matrix, Num};
use crate::ir::Conv2d;

pub(super) fn conv2d(b: &mut Builder, site: &Site, op: &Conv2d) {
    let (result, x) = (site.output(0).tensor(), site.input(0).tensor());
    let Conv2d { format, padded: [height, width], places: [lines, places], band, .. } = *op;
    let cols = op.window[0] * op.window[1] * x.shape.width;
    let weights = Matrix { format, address: site.symbols[0], rows: result.shape.width, cols };
    let padded = b.floats(height, width * x.shape.width);
    let patches = b.floats(places, cols);
    let codes = b.quantized(band * places, cols);
    let map = FeatureMap { op, channels: x.shape.width, padded };

    b.copy(padded, 0.0);
    b.repeat(x.tokens.count, |b, token| {
        let (input, output) = (pixels(b, x, token), pixels(b, result, token));
        b.scope(|b| map.fill(b, input));
        b.repeat(lines / band, |b, number| {
            let first = b.times(number, band);
            b.repeat(band, |b, line| {
                let (top, start) = (b.index(first, line, 1), b.times(line, places));
                map.gather(b, patches, top);
                let room = b.down_quantized(codes, start);
                b.quantize(room, patches);
            });
            let start = b.times(first, places);
            let dst = b.down(output, start).with_rows(band * places);
            b.matmul(dst, codes, weights, Orientation::Plain);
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
    fn fill(&self, b: &mut Builder, pixels: Block) {
        let ([height, width], [top, left]) = (self.op.size, self.op.padding);
        let inside = self.padded.down(top).along(left * self.channels);
        b.repeat(height, |b, line| {
            let first = b.times(line, width);
            let (dst, src) = (b.down(inside, line).address, b.down(pixels, first));
            b.copy(Block::new(dst, 4 * self.channels as u32, width, self.channels), src.with_rows(width));
        })
    }

    /// Writes a row of `patches` for each place in one line of the result.
    fn gather(&self, b: &mut Builder, patches: Block, line: Num) {
        let ([height, width], [down, across]) = (self.op.window, self.op.stride);
        let (run, top) = (width * self.channels, b.times(line, down));
        let top = b.down(self.padded, top);
        b.repeat(height, |b, within| {
            let dst = Block { address: b.index(patches.address, within, 4 * run), ..patches }.with_cols(run);
            let src = b.down(top, within).address;
            b.copy(dst, Block::new(src, (4 * across * self.channels) as u32, patches.rows, run));
        })
    }
}
